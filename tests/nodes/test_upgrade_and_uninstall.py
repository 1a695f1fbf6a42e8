"""Upgrading and uninstalling, where kubelets stop and start our Pods and run the hook."""

from tests.harness import objects
from tests.harness.chart import NAME
from tests.harness.nodes.cluster import CLIQUES
from tests.harness.nodes.driver import CLIQUE_LABEL
from tests.harness.nodes.release import ADDITIONS
from tests.harness.racks import GATE, indexed_job
from tests.harness.stream import Stream

VALUES = ADDITIONS


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}


def test_an_upgrade_under_load_fails_no_admission_and_leaves_a_gang_its_imex(cluster, release, team):
    team.create(indexed_job("train", 2))
    gang, before = cluster.with_imex(team, 2), uids(release.home.pods())
    with Stream(team) as stream:
        release.ensure(VALUES | {"logLevel": "debug"})
        stream.flows()
    assert stream.failures == []
    assert uids(release.home.pods()).isdisjoint(before)
    assert uids(cluster.with_imex(team, 2)) == uids(gang)


def test_the_uninstall_hook_runs_as_a_pod_and_releases_a_held_gang(cluster, release, team, new_namespace):
    others = new_namespace(labels={})
    for number, clique in enumerate(CLIQUES):
        others.create(objects.pod(f"busy-{number}", nodeSelector={CLIQUE_LABEL: clique}))
        others.running(f"busy-{number}")
    team.create(indexed_job("train", 2, annotations={"nvlink-webhook.io/clique": "required"}))
    team.event("GangWaiting")
    assert [pod["spec"]["schedulingGates"] for pod in team.pods()] == [[GATE]] * 2

    release.uninstall()
    assert [pod["spec"].get("schedulingGates") for pod in team.pods()] == [None] * 2
    started = [each["involvedObject"]["name"] for each in release.home.events("Started")]
    assert any(name.startswith(f"{NAME}-ungate-") for name in started)
    assert not cluster.kube.get("clusterroles", None, f"{NAME}-ungate")

    cluster.kube.delete("pods", others.name)
    assert len({cluster.node_of(pod).labels()[CLIQUE_LABEL] for pod in cluster.with_imex(team, 2)}) == 1
