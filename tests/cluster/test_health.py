"""With default settings, `status`, `doctor`, the Events and the gauges all see each way of having no IMEX.

The node's side is played by doubles here. tests/nodes brings the same faults about under real kubelets.
"""

import pytest

from tests.harness import objects
from tests.harness.cluster import running_cluster
from tests.harness.diagnosing import SETTLED, STARTING, doctor, on, post_event, status, waiting
from tests.harness.doubles import DOMAIN_KEY, DRIVER_NAMESPACE, label_node
from tests.harness.racks import CLIQUE, Racks, indexed_job
from tests.harness.waiting import stays, until

VALUES = {"reconciler": {"gangSettle": 5}}
IN_A = {"nodeSelector": {CLIQUE: "a"}}


@pytest.fixture(scope="module")
def cluster(control_plane_programs):
    with running_cluster(nodes=0) as running:
        running.racks = Racks(running, a=2, b=2)
        yield running


@pytest.fixture(autouse=True)
def racks(cluster, product):
    yield cluster.racks
    cluster.racks.reset()


def gauges(product, *, without_imex, **gangs):
    """Wait until the reconciler counts these."""
    metric = product.reconciler.metric

    def agree():
        counted = {state: metric("nvlink_webhook_gangs", state=state) for state in gangs}
        return (counted, metric("nvlink_webhook_pods_without_imex")) == (gangs, without_imex)

    return until(agree, f"{without_imex} Pods without IMEX, and the gangs {gangs}")


def name_of(pod):
    return pod["metadata"]["name"]


@pytest.mark.parametrize(
    ("workload", "count"),
    [(objects.workload("Deployment", "w", 1, **IN_A), 1), (indexed_job("w", 2, **IN_A), 2)],
    ids=["a lone Pod", "a gang"],
)
def test_a_running_pod_that_loses_its_label_is_reported_and_the_remedy_mends_it(
    cluster, product, team, workload, count
):
    team.create(workload)
    pod, *_ = before = team.all_running(count)
    assert doctor(cluster, team, name_of(pod), SETTLED)["codes"] == ["NotWaiting"]
    label_node(cluster.kube, pod["spec"]["nodeName"], None)

    event = team.event("ImexMissing", "has lost the label")
    assert event["message"].endswith(f"nvlink-webhook status -n {team.name}")
    assert gauges(product, without_imex=1, Whole=0, NoNVLink=count - 1)
    report, diagnosis = status(cluster, team), doctor(cluster, team, name_of(pod))
    assert (report["codes"], diagnosis["codes"], diagnosis["healthy"]) == (["ImexMissing"], ["ImexMissing"], False)
    assert report["findings"][0]["command"] == diagnosis["command"]

    cluster.shell(diagnosis["command"])
    team.all_running(count, instead_of=before)
    assert status(cluster, team, SETTLED)["codes"] == []
    assert gauges(product, without_imex=0, Whole=count - 1)


def test_a_gang_whose_daemons_cannot_be_created_is_told_what_their_daemon_set_says(cluster, product, team):
    cluster.driver.set_daemons(team.name, objects.DOMAIN, None)
    daemon_set = cluster.kube.get("daemonsets", DRIVER_NAMESPACE, f"computedomain-daemon-{team.domain_uid()}")
    about = {"kind": "DaemonSet", **{key: daemon_set["metadata"][key] for key in ("namespace", "name", "uid")}}
    failure = {"metadata": {"generateName": "daemon."}, "involvedObject": about, "type": "Warning"}
    cluster.kube.create("events", DRIVER_NAMESPACE, failure | {"reason": "FailedCreate", "message": "exceeded quota"})
    team.create(indexed_job("train", 2, **IN_A))

    cause = f"DaemonSet {DRIVER_NAMESPACE}/{name_of(daemon_set)} has no Pod there, and says: exceeded quota"
    team.event("ImexMissing", cause)
    assert gauges(product, without_imex=2, Whole=0, NoNVLink=1)
    pod = name_of(team.pods()[1])
    post_event(team, pod, "FailedPrepareDynamicResources", "DeadlineExceeded")
    report = doctor(cluster, team, pod)
    assert (report["codes"], f"Pod {pod} cannot start" in report["message"]) == (["ImexMissing"], True)
    assert cause in report["message"]
    assert name_of(daemon_set) in cluster.shell(report["command"])
    assert status(cluster, team)["rows"] == [("NoNVLink", 2, 0)]

    cluster.driver.set_daemons(team.name, objects.DOMAIN, "Ready")
    assert gauges(product, without_imex=0, Whole=1)


def test_a_gang_on_a_node_with_another_domains_label_starts_once_the_remedy_has_run(cluster, product, team):
    label_node(cluster.kube, "a-1", "left-behind")
    nodes = cluster.report("status", "-A")["nodes"]
    assert [each["name"] for each in nodes if each["stuckLabel"]] == ["a-1"]
    team.create(indexed_job("train", 2, **IN_A))
    team.event("ImexMissing", f"a-1 carries the label {DOMAIN_KEY} of another ComputeDomain")
    report = status(cluster, team)
    assert (report["rows"], report["codes"]) == ([("NoNVLink", 2, 0)], ["ImexMissing"])
    cluster.shell(report["findings"][0]["command"])
    assert gauges(product, without_imex=0, Whole=1)


def test_a_gang_on_a_node_that_is_not_ready_stays_in_the_table_while_its_pods_hang(cluster, product, racks, team):
    lingering = {"annotations": {objects.LINGER: ""}, "terminationGracePeriodSeconds": 1}
    team.create(indexed_job("train", 2, **IN_A, **lingering))
    team.all_running(2)
    racks.obstruct("a-1", "not ready", {}, team)
    team.event("NodeNotReady", "node a-1 is not ready")
    assert gauges(product, without_imex=1, Whole=0, NoNVLink=1)
    report = status(cluster, team)
    assert (report["rows"], report["codes"]) == ([("NoNVLink", 2, 0)], ["NodeNotReady"])
    assert "a-1" in cluster.shell(report["findings"][0]["command"])

    team.kube.delete("jobs", team.name, "train", propagationPolicy="Background")
    team.event("StuckTerminating", "is still terminating on a-0")
    report = status(cluster, team)
    said = {each["code"]: each for each in report["findings"]}
    assert (len(report["rows"]), set(said)) == (1, {"NodeNotReady", "StuckTerminating"})
    assert "hangs in Terminating there" in said["NodeNotReady"]["message"]
    assert "Terminating" in cluster.shell(said["StuckTerminating"]["command"])


def test_an_index_whose_pods_are_in_two_domains(cluster, product, team):
    for name, group in (("rank0", "left"), ("rank1", "right")):
        team.create(objects.pod(name, annotations={objects.INDEX: "0", objects.GROUP: group}))
    team.all_running(2)
    team.event("DomainSplit", f"annotations differ ({objects.GROUP}: left, {objects.GROUP}: right)")
    assert gauges(product, without_imex=0, Whole=0, NoNVLink=1)
    assert status(cluster, team)["rows"] == [("NoNVLink", 2, 0)]
    assert doctor(cluster, team, "rank0")["codes"] == ["DomainSplit"]


def test_a_gang_of_which_a_quota_admits_a_part(cluster, product, team):
    def allow(pods):
        hard = {"pods": str(pods)}
        team.kube.patch("resourcequotas", team.name, "pods", {"spec": {"hard": hard}})
        team.kube.patch("resourcequotas", team.name, "pods/status", {"status": {"hard": hard, "used": {"pods": "0"}}})

    team.kube.create("resourcequotas", team.name, {"metadata": {"name": "pods"}})
    allow(1)
    team.create(indexed_job("half", 2, **IN_A))
    (pod,) = team.all_running(1)
    assert status(cluster, team, STARTING)["rows"] == [("Starting", 1, 0)]

    team.event("GangIncomplete", "exceeded quota: pods")
    assert gauges(product, without_imex=0, Whole=0, Starting=0, Incomplete=1)
    assert product.reconciler.metric("nvlink_webhook_held_idle_gpus") == 4
    report = status(cluster, team)
    assert (report["rows"], report["gangs"][0]["idleGpus"]) == ([("Incomplete", 1, 0)], 4)
    assert "Job half says: Error creating" in doctor(cluster, team, name_of(pod))["message"]

    allow(2)
    team.kube.patch("jobs", team.name, "half", {"metadata": {"labels": {"retry": "now"}}})
    assert gauges(product, without_imex=0, Whole=1, Incomplete=0)


def test_under_host_managed_imex_nothing_is_called_whole_or_broken(cluster, product, team, request):
    settings = {"IMEX_MODE": "hostManaged", "FEATURE_GATES": "IMEXDaemonsWithDNSNames=false"}
    variables = [{"name": name, "value": value} for name, value in settings.items()]
    program = objects.container(command=["compute-domain-controller"], env=variables)
    team.create(objects.workload("Deployment", "driver", 0, containers=[program | {"image": "example/dra:v0.5.0"}]))
    request.addfinalizer(lambda: team.kube.delete("deployments", team.name, "driver"))
    request.addfinalizer(lambda: setattr(cluster.driver, "host_managed", False))
    cluster.driver.host_managed = True
    team.create(indexed_job("train", 2, **IN_A))
    pod, _ = team.all_running(2)

    report = status(cluster, team, SETTLED)
    assert (report["rows"], report["codes"]) == ([("Unknown", 2, 0)], ["HostManagedImex"])
    assert "every domain gets channel 0" in report["findings"][0]["message"]
    assert doctor(cluster, team, name_of(pod), SETTLED)["codes"] == ["HostManagedImex"]
    codes = cluster.report("doctor")["codes"]
    assert ("HostManagedImex" in codes, "DriverUnsuitable" in codes) == (True, False)
    assert gauges(product, without_imex=0, Whole=0, Unknown=1)
    assert team.events("ImexMissing") == []


def test_a_pod_that_waits_for_a_volume_is_not_blamed_on_nvlink(cluster, product, team):
    team.create(indexed_job("train", 2, **IN_A, volumes=[{"name": "typo", "configMap": {"name": "typo"}}]))
    pod = name_of(until(lambda: len(pods := team.bound()) == 2 and pods, "its Pods to be bound")[0])
    post_event(team, pod, "FailedMount", 'configmap "typo" not found')
    stays(lambda: not team.events("ImexMissing"), "no alarm", VALUES["reconciler"]["gangSettle"] + 1)
    report = status(cluster, team)
    assert (report["rows"], report["codes"]) == ([("Starting", 2, 0)], [])
    report = doctor(cluster, team, pod)
    assert (report["codes"], "typo" in cluster.shell(report["command"])) == (["NotNVLink"], True)


def test_a_follower_whose_leaders_clique_is_full_is_told_so(cluster, racks, team):
    racks.leave_free(a=1)
    team.create(objects.pod("leader", labels={"role": "leader"}, **on("a-0")))
    team.running("leader")
    term = {"labelSelector": {"matchLabels": {"role": "leader"}}, "topologyKey": CLIQUE}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    team.create(objects.pod("follower", affinity=affinity))
    report = doctor(cluster, team, waiting(team))
    assert (report["code"], "clique a, where its affinity to another" in report["message"]) == ("CliqueFull", True)
