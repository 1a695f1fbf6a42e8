"""The chart's default install, with both processes running as Pods."""

from hack.nodes.namespaces import FIRST_ID
from tests.harness import objects, story
from tests.harness.diagnosing import diagnosis
from tests.harness.nodes.driver import is_ready
from tests.harness.waiting import until

VALUES = {}


def status_of(process):
    lines = (process / "status").read_text().splitlines()
    return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}


def test_both_processes_run_confined_and_doctor_finds_nothing(cluster, release):
    pods = [*release.pods("webhook"), *release.pods("reconciler")]
    assert [is_ready(pod) for pod in pods] == [True] * 4
    for pod in pods:
        process = cluster.node_of(pod).process_of(pod)
        assert b"nvlink-webhook" in (process / "cmdline").read_bytes()
        status = status_of(process)
        assert status["Uid"] == [str(FIRST_ID + 65532)] * 4
        assert (int(status["CapBnd"][0], 16), status["NoNewPrivs"], status["Seccomp"]) == (0, ["1"], ["2"])
        mounts = [line.split() for line in (process / "mounts").read_text().splitlines()]
        assert [options.split(",")[0] for _, target, _, options, *_ in mounts if target == "/"] == ["ro"]
    until(lambda: cluster.report("doctor")["codes"] == [], "doctor to find nothing")


def test_an_opt_out_turns_4_running_pods_into_16_and_back(cluster, new_namespace):
    team, seen = new_namespace(labels={}), []

    def look(line):
        """The story itself waits only until Pods are bound."""
        if "the scheduler binds 4" in line:
            until(lambda: [cluster.imex_of(pod) for pod in team.bound()] == [team.domain_uid()] * 4, "4 with IMEX")
            seen.append(4)
        elif "The scheduler binds 16" in line:
            until(lambda: sum(map(is_ready, team.bound())) == 16, "16 running Pods")
            cluster.wait_until_idle()
            seen.append(16)
        elif "The domain returns" in line:
            assert cluster.imex_of(team.pod("trainer")) == team.domain_uid()
            seen.append(1)

    story.play(cluster, team, look)
    assert seen == [4, 16, 1]


def test_a_kubelet_starts_a_pod_whose_claim_was_withdrawn(cluster, release, team):
    until(team.template, "the default domain's template")
    pod = team.create(objects.pod("independent", templates={"own": "handmade-channel"}))
    assert objects.templates_of(pod) == ["handmade-channel", objects.TEMPLATE]
    team.create(objects.domain("handmade", "handmade-channel"))

    (pod,) = cluster.with_imex(team, 1)
    assert cluster.imex_of(pod) == team.domain_uid("handmade")
    assert team.event("ChannelWithdrawn")["involvedObject"]["name"] == "independent"
    assert diagnosis(release, team, "independent")[0] == "NotWaiting"
