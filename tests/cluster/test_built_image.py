"""The image from `make image`, against a real control plane. `make test-image` runs this; it needs Linux."""

import contextlib
import os
import shutil
from pathlib import Path

import pytest

from hack.image import default_image, find_engine
from tests.harness import objects
from tests.harness.chart import NAME
from tests.harness.containers import container
from tests.harness.daemon import Daemon
from tests.harness.product import installed, variables_of
from tests.harness.waiting import until

pytestmark = pytest.mark.skipif(os.environ.get("TEST_IMAGE") != "true", reason="it is opt-in: make image test-image")

ACCOUNT = "/run/secrets/kubernetes.io/serviceaccount"
"""In the image, /var/run is a link to /run. With chroot isolation, buildah would follow it out of the container."""


@contextlib.contextmanager
def as_its_pod(product, component, folder):
    """Run a Deployment's container with what a kubelet would give it, and no kubeconfig."""
    plane = product.cluster.plane
    account = folder / component
    account.mkdir()
    (account / "token").write_text(product.token(component))
    (account / "namespace").write_text(NAME)
    shutil.copy(plane.ca, account / "ca.crt")
    for path in (account, *account.iterdir()):
        path.chmod(0o755)

    deployment = product.kube.get("deployments", NAME, f"{NAME}-{component}")
    arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
    api = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(plane.port)}
    engine, image = find_engine(os.environ.get("ENGINE")), os.environ.get("IMAGE") or default_image()
    with container(engine, image, {account: ACCOUNT}, variables_of(deployment) | api) as command:
        daemon = Daemon(folder, *arguments, command=command)
        try:
            yield daemon
        finally:
            daemon.stop()
        assert "Traceback" not in daemon.output()


def user_listening_on(port):
    """The uid that owns a listening socket on 127.0.0.1, as the kernel has it."""
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    return next(int(each[7]) for each in sockets if each[1] == f"0100007F:{port:04X}" and each[3] == "0A")


def test_both_processes_run_from_the_image_as_its_user_and_give_a_pod_its_channel(cluster, new_namespace, tmp_path):
    with (
        installed(cluster, {"webhook": {"shutdownDelay": 0}}, start=False) as product,
        as_its_pod(product, "reconciler", tmp_path) as reconciler,
        as_its_pod(product, "webhook", tmp_path) as webhook,
    ):
        reconciler.ready()
        product.route_to(webhook.ready())
        product.wait_for_admissions()
        # An engine that runs without root maps the image's user to one of this machine's choosing.
        assert user_listening_on(webhook.port) not in (0, os.getuid())

        team = new_namespace()
        team.create(objects.pod("worker"))
        assert objects.templates_of(team.running("worker")) == [objects.TEMPLATE]
        until(lambda: cluster.report("doctor")["codes"] == [], "doctor to find nothing")
