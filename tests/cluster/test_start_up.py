import pytest

from tests.harness import daemon
from tests.harness.cluster import running_cluster
from tests.harness.daemon import Daemon
from tests.harness.proxy import Proxy
from tests.harness.waiting import stays


@pytest.fixture(scope="module")
def bare(control_plane_programs):
    with running_cluster(nodes=0, nvidia=False, scheduler=False, controllers=None) as cluster:
        yield cluster


def test_without_the_crd_the_reconciler_exits_saying_what_to_install(bare):
    result = daemon.run("reconcile", "--kubeconfig", bare.plane.kubeconfig, "--health-port=0")
    assert result.returncode != 0
    assert "Install the NVIDIA DRA driver" in result.stderr
    assert "Traceback" not in result.stderr


def test_the_webhook_is_not_ready_until_its_cache_has_synced(bare, tmp_path):
    with Proxy() as link:
        kubeconfig = bare.plane.write_kubeconfig("cut", {"token": bare.plane.token}, f"https://127.0.0.1:{link.port}")
        webhook = Daemon(tmp_path, "serve", f"--kubeconfig={kubeconfig}", f"--tls-dir={tmp_path}/tls")
        try:
            webhook.started()
            stays(lambda: webhook.health("/readyz").status_code == 503, "unready", 1)
            assert webhook.health("/healthz").is_success
            link.backends = [bare.plane.port]
            webhook.ready()
        finally:
            webhook.kill()
