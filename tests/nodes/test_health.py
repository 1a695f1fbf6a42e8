"""Faults between a Pod and IMEX, provoked on real nodes, and what we say of each. Some things must raise no alarm."""

import contextlib

import pytest

from tests.harness import objects, sharing
from tests.harness.nodes import driver
from tests.harness.nodes.cluster import CLIQUES, STEADY
from tests.harness.nodes.driver import CLIQUE_LABEL, DOMAIN_LABEL, is_ready
from tests.harness.nodes.release import ADDITIONS, SETTLE
from tests.harness.nodes.reports import Reports
from tests.harness.racks import indexed_job
from tests.harness.waiting import stays, until

VALUES = ADDITIONS
GANG = "job/train"
IN_FIRST_CLIQUE = {"nodeSelector": {CLIQUE_LABEL: CLIQUES[0]}}


@pytest.fixture
def reports(cluster, team):
    return Reports(cluster, team)


@pytest.fixture
def node(cluster):
    """The node of the first clique on which none of our own Pods run."""
    (found,) = cluster.kube.list("nodes", labelSelector=f"{CLIQUE_LABEL}={CLIQUES[0]},!{next(iter(STEADY))}")
    return cluster.nodes[found["metadata"]["name"]]


@contextlib.contextmanager
def pod_quota(kube, namespace, pods):
    kube.create("resourcequotas", namespace, {"metadata": {"name": "few"}, "spec": {"hard": {"pods": str(pods)}}})
    try:
        until(lambda: kube.get("resourcequotas", namespace, "few")["status"].get("used"), "the quota to be counted")
        yield
    finally:
        kube.delete("resourcequotas", namespace, "few")


def pod_on(team, node):
    return until(lambda: next((pod for pod in team.bound() if pod["spec"]["nodeName"] == node.name), None), "its Pod")


def waiting_for(pod):
    return [each["state"].get("waiting", {}).get("reason") for each in pod["status"].get("containerStatuses", [])]


def test_a_running_pod_that_loses_imex_to_an_undone_rollout_is_reported_and_the_remedy_works(cluster, team, reports):
    """The kubelet unprepares a shared claim when a Pod that never started leaves, if just one other Pod uses it."""
    team.create(objects.workload("Deployment", "serve", 1, gpus=1))
    (first,) = cluster.with_imex(team, 1)
    uid, node = team.domain_uid(), cluster.node_of(first)

    main = {"volumeMounts": [{"name": "settings", "mountPath": "/settings"}]}
    volumes = [{"name": "settings", "configMap": {"name": "missing"}}]
    spec = {"containers": [objects.container(gpus=1, **main)], "volumes": volumes}
    cluster.kube.patch("deployments", team.name, "serve", {"spec": {"template": {"spec": spec}}})
    second = team.pod(team.event("FailedMount")["involvedObject"]["name"])
    assert sharing.share_of(second) == sharing.share_of(first)
    cluster.run("kubectl", "rollout", "undo", "deployment/serve", "-n", team.name)

    until(lambda: DOMAIN_LABEL not in node.labels() and not cluster.driver.daemons(uid), "the node to lose its daemon")
    assert is_ready(team.pod(first["metadata"]["name"]))
    assert (node.plugin.channel, cluster.entries(uid), team.domain()["status"]["status"]) == ({}, {}, "Ready")

    finding = reports.finding("ImexMissing")
    assert first["metadata"]["name"] in finding["message"]
    assert "ImexMissing" in reports.doctor(first)["codes"]
    assert team.event("ImexMissing")["type"] == "Warning"

    cluster.shell(finding["command"])
    (replacement,) = cluster.with_imex(team, 1)
    assert replacement["metadata"]["uid"] != first["metadata"]["uid"]
    reports.healthy()


def test_a_gang_whose_daemons_cannot_be_created_is_told_of_the_daemon_set(cluster, team, reports, node):
    with pod_quota(cluster.kube, driver.NAMESPACE, 0):
        team.create(indexed_job("train", 2, **IN_FIRST_CLIQUE))
        pod, uid = pod_on(team, node), until(lambda: node.labels().get(DOMAIN_LABEL), "the domain's label")
        until(lambda: node.plugin.obstacle == "the node is not ready in the domain", "the plugin to wait")
        assert (cluster.driver.daemons(uid), cluster.entries(uid)) == ([], {})

        finding = reports.finding("ImexMissing")
        assert driver.daemon_set_name(uid) in finding["message"]
        assert "exceeded quota" in finding["message"]
        assert team.event("ImexMissing")["type"] == "Warning"

        said = until(lambda: team.events("FailedPrepareDynamicResources"), "the kubelet to give up", 90)
        assert all("DeadlineExceeded" in each["message"] for each in said)
        assert [each["status"]["phase"] for each in team.pods()] == ["Pending"] * 2
        assert "ImexMissing" in reports.doctor(pod)["codes"]

    # After many failures the DaemonSet controller would wait long, unless the DaemonSet changes.
    cluster.run("kubectl", "annotate", "daemonset", driver.daemon_set_name(uid), "test/retry=1", "-n", driver.NAMESPACE)
    cluster.with_imex(team, 2)
    reports.healthy(GANG)


def test_a_gang_on_a_node_with_another_domains_label_is_told_of_it_and_the_remedy_works(cluster, team, reports, node):
    other = team.create(objects.domain("other", "other"))["metadata"]["uid"]
    node.label({DOMAIN_LABEL: other})
    team.create(indexed_job("train", 2, **IN_FIRST_CLIQUE))
    pod = pod_on(team, node)
    until(lambda: node.plugin.obstacle == "the node has another domain's label", "the plugin to refuse")
    until(lambda: sum(map(is_ready, team.pods())) == 1, "the other Pod to start")

    finding = reports.finding("ImexMissing")
    assert node.name in finding["message"]
    assert f"{DOMAIN_LABEL}={other}" in finding["message"]
    assert "ImexMissing" in reports.doctor(pod)["codes"]
    assert team.event("ImexMissing", node.name)["type"] == "Warning"

    cluster.shell(finding["command"])
    cluster.with_imex(team, 2)
    reports.healthy(GANG)


def test_a_gang_on_a_node_that_is_not_ready_stays_listed_while_its_pod_hangs(cluster, team, reports, node):
    team.create(indexed_job("train", 2, terminationGracePeriodSeconds=1, **IN_FIRST_CLIQUE))
    cluster.with_imex(team, 2)
    reports.healthy(GANG)
    name = pod_on(team, node)["metadata"]["name"]

    with node.kubelet_stopped():
        assert node.name in reports.finding("NodeNotReady")["message"]
        assert "NodeNotReady" in reports.doctor(team.pod(name))["codes"]

        # The Job then makes no replacement until the Pod has ended, as a StatefulSet would not.
        cluster.kube.patch("jobs", team.name, "train", {"spec": {"podReplacementPolicy": "Failed"}})
        cluster.kube.delete("pods", team.name, name)

        def is_reported():
            report = reports.status()
            return "NodeNotReady" in report["codes"] and report["health"][GANG] != "Whole"

        stays(is_reported, "the gang is listed, with its fault", SETTLE + 3)
        assert "deletionTimestamp" in team.pod(name)["metadata"]

    cluster.with_imex(team, 2)
    reports.healthy(GANG)


def test_a_gang_whose_pods_have_imex_in_two_domains_is_split(cluster, team, reports):
    for name in ("prefill", "decode"):
        team.create(indexed_job(name, 1, annotations={objects.INDEX: "0", objects.GROUP: name}))
    assert len(set(map(cluster.imex_of, cluster.with_imex(team, 2)))) == 2

    assert "2 ComputeDomains" in reports.finding("DomainSplit")["message"]
    assert list(reports.status()["health"]) == ["index/0"]


def test_a_gang_of_which_a_quota_admits_a_part_is_incomplete(cluster, team, reports):
    with pod_quota(cluster.kube, team.name, 1):
        team.create(indexed_job("train", 2))
        cluster.with_imex(team, 1)
        team.event("FailedCreate", "exceeded quota")

        assert "exceeded quota: few" in reports.finding("GangIncomplete")["message"]
        assert [gang["idle_gpus"] for gang in reports.status()["namespaces"][0]["gangs"]] == [4]
        assert team.event("GangIncomplete", "exceeded quota")["type"] == "Warning"


def test_an_image_that_cannot_be_had_is_not_blamed_on_nvlink(team, reports):
    container = objects.container(gpus=4, image="registry.example/missing:1", imagePullPolicy="Never")
    team.create(indexed_job("train", 2, containers=[container]))
    until(lambda: list(map(waiting_for, team.pods())) == [["ErrImageNeverPull"]] * 2, "both Pods to lack their image")

    stays(lambda: not reports.alarms(), "no alarm", SETTLE + 3)
    assert reports.status()["health"][GANG] != "Whole"
    assert "ImexMissing" not in reports.doctor(team.pods()[0])["codes"]


def test_a_daemon_that_is_replaced_raises_no_alarm(cluster, team, reports):
    team.create(indexed_job("train", 2))
    uid = cluster.imex_of(cluster.with_imex(team, 2)[0])
    stays(lambda: not reports.alarms(), "no alarm while the gang settles", SETTLE)

    daemon = cluster.driver.daemons(uid)[0]
    cluster.kube.delete("pods", driver.NAMESPACE, daemon["metadata"]["name"])
    until(lambda: daemon["spec"]["nodeName"] not in cluster.entries(uid), "the node to leave the domain")
    stays(lambda: not reports.alarms(), "no alarm", SETTLE + 3)
    cluster.with_imex(team, 2)
    reports.healthy(GANG)


def test_a_rollout_raises_no_alarm(cluster, team, reports):
    team.create(sharing.stateful_set("shards", 2, gpus=4))
    before = {pod["metadata"]["uid"] for pod in cluster.with_imex(team, 2)}

    def is_replaced():
        assert not reports.alarms()
        return sum(pod["metadata"]["uid"] not in before and is_ready(pod) for pod in team.pods()) == 2

    cluster.run("kubectl", "rollout", "restart", "statefulset/shards", "-n", team.name)
    until(is_replaced, "both Pods to be replaced", 120)
    cluster.with_imex(team, 2)
    stays(lambda: not reports.alarms(), "no alarm", SETTLE + 3)


def test_with_host_managed_imex_a_gang_is_unknown_and_doctor_says_why(cluster, team, reports):
    with cluster.driver.managed_by_the_host():
        team.create(indexed_job("train", 2))
        until(lambda: sum(map(is_ready, team.pods())) == 2, "both Pods to run")
        (uid,) = set(map(cluster.prepared_domain, team.pods()))
        assert (cluster.driver.daemons(uid), cluster.entries(uid)) == ([], {})
        assert not cluster.kube.list("nodes", labelSelector=DOMAIN_LABEL)

        stays(lambda: "ImexMissing" not in reports.status()["codes"], "no alarm", SETTLE + 3)
        assert not team.events("ImexMissing")
        assert reports.status()["health"] == {GANG: "Unknown"}
        assert "HostManagedImex" in cluster.report("doctor")["codes"]
