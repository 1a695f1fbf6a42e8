import shutil
import signal
import socket
import ssl
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from nvlink_webhook.cli.serve import KEEP_ALIVE
from nvlink_webhook.tls import issue
from tests.harness import daemon, objects
from tests.harness.waiting import stays, until


def presented(server):
    return ssl.get_server_certificate(("127.0.0.1", server.port))


def test_a_new_pair_is_served_with_no_restart_and_half_of_one_is_not(local):
    new = local.folder / "new"
    assert daemon.run("certs", "--tls-dir", new).returncode == 0
    with local.serve() as server:
        old = presented(server)
        for content, cause in [((new / "tls.crt").read_bytes(), "not the key of"), (b"-----BEGIN CERT", "cut short")]:
            (local.tls / "tls.crt").write_bytes(content)
            until(lambda cause=cause: any(cause in line["error"] for line in server.lines("certificate rejected")))
            assert server.metric("nvlink_webhook_certificate_rejected") == 1
            assert presented(server) == old
        shutil.copytree(new, local.tls, dirs_exist_ok=True)
        until(lambda: presented(server) == (new / "tls.crt").read_text(), "the new pair")
        assert local.reason(server) == "Claimed"
        assert server.metric("nvlink_webhook_certificate_rejected") == 0


def test_a_certificate_from_a_clock_ahead_of_ours_is_served_once_valid(local):
    with local.serve() as server:
        soon = datetime.now(UTC) + issue.BACKDATE + timedelta(seconds=3)
        pair = issue.new_serving_pair(issue.new_authority(soon), ["localhost"], soon)
        (local.tls / "tls.key").write_bytes(pair.key_pem)
        (local.tls / "tls.crt").write_bytes(pair.certificate_pem)
        until(lambda: presented(server) == pair.certificate_pem.decode(), "the new pair")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tls_1_1_is_refused(local):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_ciphers("DEFAULT:@SECLEVEL=0")
    context.minimum_version = ssl.TLSVersion.TLSv1
    with local.serve() as server:
        context.load_verify_locations(local.tls / "ca.crt")
        context.maximum_version = ssl.TLSVersion.TLSv1_1
        with pytest.raises(httpx.TransportError):
            local.reason(server, context=context)
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        assert local.reason(server, context=context) == "Claimed"


def test_with_a_client_ca_only_its_clients_are_served(local):
    now = datetime.now(UTC)
    trusted, stranger = issue.new_authority(now), issue.new_authority(now)
    (local.folder / "clients.crt").write_bytes(trusted.certificate_pem)

    def as_client(pair):
        context = ssl.create_default_context(cafile=local.tls / "ca.crt")
        if pair:
            (local.folder / "client.pem").write_bytes(pair.certificate_pem + pair.key_pem)
            context.load_cert_chain(local.folder / "client.pem")
        return context

    with local.serve(f"--client-ca={local.folder}/clients.crt") as server:
        assert local.reason(server, context=as_client(trusted)) == "Claimed"
        for pair in (None, stranger):
            with pytest.raises(httpx.TransportError):
                local.reason(server, context=as_client(pair))


def test_certs_keeps_the_key_private_and_overwrites_nothing_unasked(tmp_path):
    assert daemon.run("certs", "--hosts", "a.example,10.1.2.3", cwd=tmp_path).returncode == 0
    first = (tmp_path / "certs/tls.crt").read_bytes()
    assert issue.hosts_of(issue.certificates(first)[0]) >= {"a.example", "10.1.2.3", "localhost"}
    assert (tmp_path / "certs/tls.key").stat().st_mode & 0o777 == 0o600
    assert "--force" in daemon.run("certs", cwd=tmp_path).stderr
    assert (tmp_path / "certs/tls.crt").read_bytes() == first
    daemon.run("certs", "--force", cwd=tmp_path)
    assert (tmp_path / "certs/tls.crt").read_bytes() != first


def test_an_idle_connection_is_kept_and_sigterm_retires_it_while_still_serving(local):
    assert KEEP_ALIVE > 90, "the API server reuses a connection for that long"
    review = objects.review(objects.pod())
    with local.serve() as server, local.client(server) as client:
        connection = client.post("/mutate", json=review).extensions["network_stream"].get_extra_info("socket")
        with socket.socket(fileno=socket.dup(connection.fileno())) as raw:
            raw.settimeout(6)  # uvicorn would close after 5 s
            with pytest.raises(TimeoutError):
                raw.recv(1, socket.MSG_PEEK)
        client.post("/mutate", json=review)
        server.process.send_signal(signal.SIGTERM)
        until(lambda: server.health("/readyz").status_code == 503, "unready")
        until(lambda: client.post("/mutate", json=review).headers.get("connection") == "close", "retirement")
        stays(lambda: local.reason(server) == "Claimed" and server.health("/healthz").is_success, "still serving", 1.5)
        assert server.process.wait(60) == 0


@pytest.mark.parametrize("style", ["json", "console"])
def test_logs_show_denials_by_default_and_never_a_pods_environment(local, style):
    secret = objects.container(gpus=4, env=[{"name": "TOKEN", "value": "hunter2"}])
    with local.serve("--log-level=debug") as verbose:
        local.reason(verbose, objects.pod(containers=[secret]))
        assert {"uid", "namespace", "domain", "reason"} <= set(verbose.lines("allowed")[0])
    quiet = local.serve(f"--log-format={style}", last=[f"--port={verbose.port}"])
    try:
        until(lambda: local.reason(verbose, objects.pod(containers=[secret])))
        local.reason(verbose, objects.pod("\x1b[2J", containers=[secret], annotations={objects.GROUP: "\x1b[2J"}))
    finally:
        quiet.kill()
    assert "denied" in quiet.output()
    assert not any(each in quiet.output() for each in ("allowed", "\x1b"))
    assert "hunter2" not in quiet.output() + verbose.output()
