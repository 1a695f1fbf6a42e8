"""Placement and sharing, with Pods that really start."""

import uuid
from collections import Counter

from tests.harness import objects, sharing
from tests.harness.nodes.cluster import CLIQUES
from tests.harness.nodes.driver import CLIQUE_LABEL, DOMAIN_LABEL
from tests.harness.nodes.release import ADDITIONS
from tests.harness.racks import GATE, indexed_job
from tests.harness.waiting import until

VALUES = ADDITIONS


def test_a_gang_runs_in_the_clique_that_has_room_with_a_daemon_on_each_node(cluster, team, reports, new_namespace):
    others = new_namespace(labels={})
    others.create(objects.pod("busy", nodeSelector={CLIQUE_LABEL: CLIQUES[0]}))
    others.running("busy")

    team.create(indexed_job("train", 2))
    pods = cluster.with_imex(team, 2)
    assert [pod["spec"]["nodeSelector"] for pod in pods] == [{CLIQUE_LABEL: CLIQUES[1]}] * 2
    (name,) = [each for each in team.domains() if each.startswith("nvl-job-train")]
    assert {cluster.imex_of(pod) for pod in pods} == {team.domain_uid(name)}
    entries = team.domain(name)["status"]["nodes"]
    assert sorted((each["cliqueID"], each["index"]) for each in entries) == [(CLIQUES[1], 0), (CLIQUES[1], 1)]
    reports.healthy("job/train")

    cluster.kube.delete("jobs", team.name, "train", propagationPolicy="Background")
    cluster.wait_until_idle()
    until(lambda: not team.domain(name), "the gang's domain to go")


def test_a_node_with_another_domains_label_is_not_room(cluster, team, reports, new_namespace, node):
    node.label({DOMAIN_LABEL: str(uuid.uuid4())})
    others = new_namespace(labels={})
    others.create(objects.pod("busy", nodeSelector={CLIQUE_LABEL: CLIQUES[1]}))
    others.running("busy")

    team.create(indexed_job("train", 2, annotations={"nvlink-webhook.io/clique": "required"}))
    assert f"{DOMAIN_LABEL} keeps Pods from {node.name}" in reports.finding("GangWaiting")["message"]
    team.event("GangWaiting", node.name)
    assert [pod["spec"]["schedulingGates"] for pod in team.pods()] == [[GATE]] * 2

    node.label({DOMAIN_LABEL: None})
    assert node in map(cluster.node_of, cluster.with_imex(team, 2))


def test_16_small_pods_run_on_4_channels_and_keep_them_when_others_leave(cluster, team, reports):
    team.create(objects.workload("Deployment", "embedder", 16, gpus=1))
    pods = cluster.with_imex(team, 16)
    assert {cluster.imex_of(pod) for pod in pods} == {team.domain_uid()}
    assert sorted(Counter(map(sharing.share_of, pods)).values()) == [4] * 4
    reports.healthy()

    sharing.scale(team, "embedder", 3)
    kept = cluster.with_imex(team, 3)
    assert {pod["metadata"]["uid"] for pod in kept} < {pod["metadata"]["uid"] for pod in pods}
