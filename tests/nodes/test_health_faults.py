"""Faults between a Pod and IMEX, provoked on real nodes, and what we say of each."""

import contextlib

from tests.harness import objects, sharing
from tests.harness.nodes import driver
from tests.harness.nodes.cluster import CLIQUES
from tests.harness.nodes.driver import CLIQUE_LABEL, DOMAIN_LABEL, is_ready
from tests.harness.nodes.release import ADDITIONS, SETTLE
from tests.harness.nodes.reports import GANGS, IDLE_GPUS, WITHOUT_IMEX
from tests.harness.racks import indexed_job
from tests.harness.waiting import stays, until

VALUES = ADDITIONS
GANG, SHARDS = "job/train", "sts/shards"
IN_FIRST_CLIQUE = {"nodeSelector": {CLIQUE_LABEL: CLIQUES[0]}}


@contextlib.contextmanager
def pod_quota(kube, namespace, pods):
    kube.create("resourcequotas", namespace, {"metadata": {"name": "few"}, "spec": {"hard": {"pods": str(pods)}}})
    try:
        until(lambda: kube.get("resourcequotas", namespace, "few")["status"].get("used"), "the quota to be counted")
        yield
    finally:
        kube.delete("resourcequotas", namespace, "few")


def shards():
    """A gang whose owner replaces a Pod only once it has gone."""
    manifest = sharing.stateful_set("shards", 2, gpus=4)
    manifest["spec"]["template"]["spec"] |= {"terminationGracePeriodSeconds": 1, **IN_FIRST_CLIQUE}
    return manifest


def pod_on(team, node):
    return until(lambda: next((pod for pod in team.bound() if pod["spec"]["nodeName"] == node.name), None), "its Pod")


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
    assert team.event("ImexMissing", first["metadata"]["name"])["type"] == "Warning"
    reports.gauge_reaches(WITHOUT_IMEX, 1)

    cluster.shell(finding["command"])
    (replacement,) = cluster.with_imex(team, 1)
    assert replacement["metadata"]["uid"] != first["metadata"]["uid"]
    reports.healthy()


def test_a_newcomer_that_brings_the_label_back_does_not_make_a_damaged_share_healthy(cluster, team, reports):
    """Both later Pods are seated before the damage. The kubelet never counts the first Pod again."""
    team.create(objects.pod("serving", 1))
    (first,) = cluster.with_imex(team, 1)
    node, main = cluster.node_of(first), objects.container(gpus=1, volumeMounts=[{"name": "v", "mountPath": "/v"}])
    for name in ("typo", "newcomer"):
        pod = team.create(objects.pod(name, containers=[main], volumes=[{"name": "v", "configMap": {"name": name}}]))
        assert sharing.share_of(pod) == sharing.share_of(first)
        team.event("FailedMount", name)

    team.delete_pod("typo")
    until(lambda: DOMAIN_LABEL not in node.labels(), "the node to lose its label")
    team.create(objects.config_map("newcomer", {}))
    cluster.with_imex(team, 2)

    assert "only for as long as a newer Pod" in reports.finding("ImexMissing")["message"]
    assert "ImexMissing" in reports.doctor(first)["codes"]
    assert reports.doctor(team.pod("newcomer"))["codes"] == ["NotWaiting"]
    reports.gauge_reaches(WITHOUT_IMEX, 1)
    assert "KubeletLacksFix" in cluster.report("doctor")["codes"]

    team.delete_pod("newcomer")
    until(lambda: DOMAIN_LABEL not in node.labels(), "the label to go with the newcomer")


def test_a_gang_whose_daemons_cannot_be_created_is_told_of_the_daemon_set(cluster, team, reports, node):
    with pod_quota(cluster.kube, driver.NAMESPACE, 0):
        team.create(indexed_job("train", 2, **IN_FIRST_CLIQUE))
        pod, uid = pod_on(team, node), until(lambda: node.labels().get(DOMAIN_LABEL), "the domain's label")
        until(lambda: node.plugin.obstacle == "the node is not ready in the domain", "the plugin to wait")
        assert (cluster.driver.daemons(uid), cluster.entries(uid)) == ([], {})

        finding = reports.finding("ImexMissing")
        assert driver.daemon_set_name(uid) in finding["message"]
        assert "exceeded quota" in finding["message"]
        assert team.event("ImexMissing", driver.daemon_set_name(uid))["type"] == "Warning"
        reports.gauge_reaches(WITHOUT_IMEX, 2)
        cluster.shell(finding["command"])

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
    reports.gauge_reaches(WITHOUT_IMEX, 1)

    cluster.shell(finding["command"])
    cluster.with_imex(team, 2)
    reports.healthy(GANG)


def test_a_gang_on_a_node_that_is_not_ready_stays_listed_while_its_pod_hangs(cluster, team, reports, node):
    team.create(shards())
    cluster.with_imex(team, 2)
    reports.healthy(SHARDS)
    name = pod_on(team, node)["metadata"]["name"]

    with node.kubelet_stopped():
        finding = reports.finding("NodeNotReady")
        assert node.name in finding["message"]
        assert "NodeNotReady" in reports.doctor(team.pod(name))["codes"]
        assert team.event("NodeNotReady", f"node {node.name}")["type"] == "Warning"
        reports.gauge_reaches(WITHOUT_IMEX, 1)
        cluster.shell(finding["command"])

        cluster.kube.delete("pods", team.name, name)
        assert f"Pod {name} hangs in Terminating" in reports.finding("NodeNotReady")["message"]
        stays(lambda: reports.status()["health"] == {SHARDS: "NoNVLink"}, "the gang is listed", SETTLE + 3)
        reports.gauge_reaches(GANGS, 1, state="NoNVLink")
        assert "deletionTimestamp" in team.pod(name)["metadata"]

    cluster.with_imex(team, 2)
    reports.healthy(SHARDS)


def test_a_gang_whose_pod_cannot_give_back_its_channel_is_told_of_the_node(cluster, team, reports, node):
    team.create(shards())
    cluster.with_imex(team, 2)
    pod = pod_on(team, node)

    with node.plugin.failing_to_unprepare():
        cluster.kube.delete("pods", team.name, pod["metadata"]["name"])
        finding = reports.finding("StuckTerminating")
        assert f"Pod {pod['metadata']['name']} is still terminating on {node.name}" in finding["message"]
        assert "StuckTerminating" in reports.doctor(pod)["codes"]
        assert team.event("StuckTerminating", node.name)["type"] == "Warning"
        cluster.shell(finding["command"])

    cluster.with_imex(team, 2)
    reports.healthy(SHARDS)


def test_a_gang_whose_pods_have_imex_in_two_domains_is_split(cluster, team, reports):
    for name in ("prefill", "decode"):
        team.create(indexed_job(name, 1, annotations={objects.INDEX: "0", objects.GROUP: name}))
    assert len(set(map(cluster.imex_of, cluster.with_imex(team, 2)))) == 2

    assert "2 ComputeDomains" in reports.finding("DomainSplit")["message"]
    assert list(reports.status()["health"]) == ["index/0"]
    assert "DomainSplit" in reports.doctor(team.pods()[0])["codes"]
    assert team.event("DomainSplit", "2 ComputeDomains")["type"] == "Warning"


def test_a_gang_of_which_a_quota_admits_a_part_is_incomplete(cluster, team, reports):
    with pod_quota(cluster.kube, team.name, 1):
        team.create(indexed_job("train", 2))
        cluster.with_imex(team, 1)
        team.event("FailedCreate", "exceeded quota")

        assert "exceeded quota: few" in reports.finding("GangIncomplete")["message"]
        assert [gang["idleGpus"] for gang in reports.status()["namespaces"][0]["gangs"]] == [4]
        assert team.event("GangIncomplete", "exceeded quota")["type"] == "Warning"
        assert "GangIncomplete" in reports.doctor(team.pods()[0])["codes"]
        reports.gauge_reaches(IDLE_GPUS, 4)
        reports.gauge_reaches(GANGS, 1, state="Incomplete")


def test_with_host_managed_imex_a_gang_is_unknown_and_doctor_says_why(cluster, team, reports):
    with cluster.driver.managed_by_the_host():
        team.create(indexed_job("train", 2))
        until(lambda: sum(map(is_ready, team.pods())) == 2, "both Pods to run")
        (uid,) = set(map(cluster.prepared_domain, team.pods()))
        assert (cluster.driver.daemons(uid), cluster.entries(uid)) == ([], {})
        assert not cluster.kube.list("nodes", labelSelector=DOMAIN_LABEL)

        stays(lambda: "ImexMissing" not in reports.status()["codes"], "no alarm", SETTLE + 3)
        assert not team.events("ImexMissing")
        reports.gauge_reaches(GANGS, 1, state="Unknown")
        reports.gauge_reaches(WITHOUT_IMEX, 0)
        assert "HostManagedImex" in reports.doctor(team.pods()[0])["codes"]
        assert reports.status()["health"] == {GANG: "Unknown"}
        assert "HostManagedImex" in cluster.report("doctor")["codes"]
