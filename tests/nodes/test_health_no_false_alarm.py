"""Things that take a link between a Pod and IMEX away for a while, or delay it, and are no fault of NVLink."""

from tests.harness import objects, sharing
from tests.harness.nodes import driver
from tests.harness.nodes.registry import SLOW_IMAGE, slow_registry
from tests.harness.nodes.release import ADDITIONS
from tests.harness.racks import indexed_job
from tests.harness.waiting import until

VALUES = ADDITIONS
GANG = "job/train"


def test_a_gang_that_waits_for_its_image_is_starting(cluster, team, reports):
    with slow_registry() as registry:
        team.create(indexed_job("train", 2, containers=[objects.container(gpus=4, image=SLOW_IMAGE)]))
        until(lambda: len(registry.callers) == 2, "both nodes to begin to pull")

        reports.stays_quiet()
        assert reports.status()["health"] == {GANG: "Starting"}
        assert "ImexMissing" not in reports.doctor(team.pods()[0])["codes"]

        registry.opened.set()
        cluster.with_imex(team, 2)
    reports.healthy(GANG)
    assert reports.alarms() == []


def test_a_daemon_that_is_replaced_raises_no_alarm(cluster, team, reports):
    """The gang is older than --gang-settle by then, so that its own age cannot be what excuses it."""
    team.create(indexed_job("train", 2))
    uid = cluster.imex_of(cluster.with_imex(team, 2)[0])
    reports.stays_quiet()

    daemon = cluster.driver.daemons(uid)[0]
    with cluster.plane.paused("kube-controller-manager"):  # or the replacement could come before anyone has looked
        cluster.kube.delete("pods", driver.NAMESPACE, daemon["metadata"]["name"])
        until(lambda: daemon["spec"]["nodeName"] not in cluster.entries(uid), "the node to leave the domain")
        report = reports.status()
    assert report["codes"] == []
    assert report["health"][GANG] != "Whole"

    reports.stays_quiet()
    reports.healthy(GANG)


def test_a_rollout_raises_no_alarm(cluster, team, reports):
    team.create(sharing.stateful_set("shards", 2, gpus=4))
    before = {pod["metadata"]["uid"] for pod in cluster.with_imex(team, 2)}

    def is_replaced():
        assert reports.alarms() == []
        return sum(pod["metadata"]["uid"] not in before and driver.is_ready(pod) for pod in team.pods()) == 2

    cluster.run("kubectl", "rollout", "restart", "statefulset/shards", "-n", team.name)
    until(is_replaced, "both Pods to be replaced", 120)
    cluster.with_imex(team, 2)
    reports.stays_quiet()
