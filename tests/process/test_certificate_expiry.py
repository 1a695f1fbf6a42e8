from datetime import UTC, datetime, timedelta

from nvlink_webhook.tls import issue
from tests.harness.waiting import stays, until


def offer(local, server, left):
    """Write a pair that has this long left to live. Return whether the server loaded it before that ran out."""
    now = datetime.now(UTC)
    authority = issue.new_authority(now)
    pair = issue.new_serving_pair(authority, ["127.0.0.1"], now - issue.SERVING_LIFETIME + left)
    (local.tls / "ca.crt").write_bytes(authority.certificate_pem)
    (local.tls / "tls.key").write_bytes(pair.key_pem)
    (local.tls / "tls.crt").write_bytes(pair.certificate_pem)

    def loaded():
        return f"{pair.certificate.serial_number:x}" in [
            line["serial"] for line in server.lines("serving a certificate")
        ]

    until(lambda: loaded() or datetime.now(UTC) > now + left, "the pair to be loaded, or to expire")
    return loaded()


def test_a_certificate_that_expires_in_use_fails_readiness_until_a_good_pair_comes(local):
    with local.serve() as server:
        # A busy machine may miss the shortest life, and then gets a longer one.
        assert any(offer(local, server, timedelta(seconds=seconds)) for seconds in (3, 10, 30))
        until(lambda: server.health("/readyz").status_code == 503, "the replica to turn unready")
        assert "has expired" in server.health("/readyz").text
        assert server.metric("nvlink_webhook_ready") == 0
        assert server.health("/healthz").is_success, "a restart would not help"
        until(lambda: server.lines("certificate expired"), "the log to say so")
        stays(lambda: len(server.lines("certificate expired")) == 1, "it is logged once", 2.5)

        assert offer(local, server, timedelta(days=300))
        assert server.health("/readyz").is_success
        assert local.reason(server) == "Claimed"
