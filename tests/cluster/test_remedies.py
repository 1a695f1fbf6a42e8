"""The remedies that are given with placement on. Each command is run as it is printed, and must mend the fault."""

import pytest

from tests.harness import objects
from tests.harness.cluster import running_cluster
from tests.harness.diagnosing import SETTLED, doctor, status, waiting
from tests.harness.doubles import DOMAIN_KEY, label_node
from tests.harness.racks import Racks, indexed_job
from tests.harness.sharing import stateful_set
from tests.harness.waiting import until

VALUES = {"placement": "clique", "reconciler": {"cliqueWait": 1}}
REQUIRED = {"nvlink-webhook.io/clique": "required"}


@pytest.fixture(scope="module")
def cluster(control_plane_programs):
    with running_cluster(nodes=0) as running:
        running.racks = Racks(running, a=3, b=4)
        yield running


@pytest.fixture
def racks(cluster):
    yield cluster.racks
    cluster.racks.reset()


def cliques_of(pods):
    return {pod["spec"]["nodeName"][0] for pod in pods}


@pytest.mark.parametrize(
    "workload",
    [indexed_job("w", 2), stateful_set("w", 2, 4), stateful_set("w", 2, 4, "OrderedReady")],
    ids=["Job", "StatefulSet", "ordered StatefulSet"],
)
def test_a_split_gang_is_whole_after_its_remedy(cluster, racks, team, workload):
    racks.leave_free(a=1, b=1)
    team.create(workload)
    before = team.all_running(2)
    (finding,) = status(cluster, team, SETTLED)["findings"]
    assert (finding["code"], finding["command"]) == ("GangSplit", None)
    assert "no clique has room for all 2 now" in finding["remedy"]

    racks.leave_free(b=3)
    (finding,) = status(cluster, team, SETTLED)["findings"]
    assert "placement on" not in finding["remedy"]
    cluster.shell(finding["command"])
    assert cliques_of(team.all_running(2, instead_of=before)) == {"b"}
    assert status(cluster, team, SETTLED)["rows"] == [("Whole", 2, 0)]


def test_a_split_stateful_set_that_is_owed_its_channels_is_not_rolled(cluster, racks, team):
    team.set_flag(True)
    racks.leave_free(a=1, b=1)
    team.create(stateful_set("db", 2, 4))
    before = team.all_running(2)
    team.set_flag(False)
    racks.leave_free(b=3)
    cluster.shell(status(cluster, team, SETTLED)["outdated"][0]["command"])
    assert cliques_of(team.all_running(2, instead_of=before)) == {"b"}


def test_a_gang_that_is_too_large_is_not_told_to_free_nodes(cluster, team):
    team.create(indexed_job("huge", 5, annotations=REQUIRED))
    pod = waiting(team, "SchedulingGated")
    for report in (status(cluster, team, SETTLED), doctor(cluster, team, pod, SETTLED)):
        assert "GangTooLarge" in report["codes"]
        assert {each["remedy"].partition(",")[0] for each in report["findings"]} == {"make it smaller"}


def test_a_node_with_a_stuck_label_is_no_room_and_gets_no_pod(cluster, racks, team, request):
    stuck = ["a-0", "b-0"]
    for node in stuck:
        label_node(cluster.kube, node, "left-behind")
        request.addfinalizer(lambda node=node: label_node(cluster.kube, node, None))
    team.create(indexed_job("held", 4, annotations=REQUIRED))
    report = doctor(cluster, team, waiting(team, "SchedulingGated"), SETTLED)
    assert f"b has 3, a has 2; a stuck label {DOMAIN_KEY} keeps Pods from a-0, b-0" in report["message"]
    team.kube.delete("jobs", team.name, "held", propagationPolicy="Background")
    until(lambda: not team.pods(), "its Pods to go")

    # Every other node of b is partly used, so the scheduler would choose b-0 first.
    for node in ("b-1", "b-2", "b-3"):
        busy = objects.container(resources={"requests": {"cpu": "100"}})
        racks.others.create(objects.pod(f"busy-{node}", containers=[busy], nodeName=node))
    team.create(indexed_job("train", 3))
    assert {pod["spec"]["nodeName"] for pod in team.all_running(3)} == {"b-1", "b-2", "b-3"}


def test_the_printed_ungate_finds_the_pods_that_no_reconciler_releases(cluster, product, team, new_namespace):
    teams = [team, new_namespace(), new_namespace()]
    for each in teams:
        until(each.template, "the default domain's template")
    product.reconciler.stop()
    for each in teams:
        each.create(indexed_job("train", 2))
        until(lambda each=each: len(each.pods()) == 2, "its Pods")

    cluster.shell(doctor(cluster, team, waiting(team, "SchedulingGated"))["command"])
    team.all_running(2)
    (finding,) = [each for each in cluster.report("doctor")["findings"] if each["code"] == "LeftGated"]
    cluster.shell(finding["command"])
    assert [len(cliques_of(each.all_running(2))) for each in teams] == [1, 1, 1]
