from datetime import UTC, datetime, timedelta

import pytest

from nvlink_webhook.tls import issue
from nvlink_webhook.tls.rotation import next_step

HOSTS = ["webhook.example.svc"]
START = datetime(2030, 1, 1, tzinfo=UTC)


def is_trusted(certificate_pem, bundle, now):
    (certificate,) = issue.certificates(certificate_pem)
    authorities = [each for each in issue.certificates(bundle) if issue.is_issued_by(certificate, each)]
    return bool(authorities) and now + timedelta(days=100) < min(
        each.not_valid_after_utc for each in (certificate, *authorities)
    )


def converge(data, published, served, now):
    """Play the keeper until it rests, checking at each turn that what is served is trusted."""
    settled, before = True, published
    for _ in range(10):
        step = next_step(data, published, settled, HOSTS, now)
        if step.data != data:
            data = step.data
            if data["tls.crt"] not in (b"", served):
                assert not published or settled or is_trusted(data["tls.crt"], before, now)
                served = data["tls.crt"]
        elif published != data["ca.crt"]:
            before, published, settled = published, data["ca.crt"], False
        elif not settled:
            settled = True
        else:
            assert served == data["tls.crt"]
            return data, step.due
        assert not published or is_trusted(served, published, now)
    raise AssertionError("it never rests")


def test_over_twelve_years_what_is_served_is_always_trusted_and_far_from_expiry():
    data, due = converge({}, b"", None, START)
    keys, bundle_sizes = set(), set()
    while due < START + timedelta(days=12 * 365):
        now = due
        data, due = converge(data, data["ca.crt"], data["tls.crt"], now)
        assert due > now
        keys.add(data["ca.key"])
        bundle_sizes.add(len(issue.certificates(data["ca.crt"])))
    assert (len(keys), bundle_sizes) == (4, {1, 2})


@pytest.mark.parametrize(
    "damage", [dict.fromkeys(["tls.crt", "tls.key", "ca.crt", "ca.key"], b""), {"ca.key": b"x"}, {"tls.key": b"x"}]
)
def test_a_lost_or_damaged_secret_is_replaced_without_a_gap(damage):
    old, _ = converge({}, b"", None, START)
    new, _ = converge(old | damage, old["ca.crt"], old["tls.crt"], START)
    assert issue.Pair.load(new["tls.crt"], new["tls.key"])
    assert new["tls.crt"] != old["tls.crt"]
    assert is_trusted(old["tls.crt"], new["ca.crt"], START)


def test_a_renamed_service_gets_a_new_certificate():
    data, _ = converge({}, b"", None, START)
    step = next_step(data, data["ca.crt"], True, ["other.example.svc"], START)
    assert issue.hosts_of(issue.certificates(step.data["tls.crt"])[0]) == {"other.example.svc"}
