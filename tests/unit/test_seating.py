"""Which seat a small Pod gets, where its share is steered, and when it is reseated."""

import itertools
from dataclasses import replace

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from nvlink_webhook.cli.main import main
from nvlink_webhook.fabric._claims import ClaimRecord
from nvlink_webhook.fabric._devices import Device
from nvlink_webhook.fabric._needs import CLAIMED_GPUS
from nvlink_webhook.sharing._reseating import LONGEST_PAUSE, MOST_IN_VAIN, MOST_PER_ROUND, PATIENCE, Reseater
from nvlink_webhook.sharing._shares import HELD_AFTER
from tests.harness import objects
from tests.harness.explaining import explain
from tests.harness.fabrics import CHANNEL_0, NAMESPACE
from tests.harness.offline import admit
from tests.harness.racks import indexed_job
from tests.harness.seating import HOSTNAME, REFUSED, Nodes

SHARE = ["--sub-node-pods=share", "--placement=clique"]


@given(free=st.lists(st.integers(0, 4), min_size=1, max_size=6), data=st.data())
def test_a_pod_that_is_promised_room_is_bound_whatever_the_order_and_the_schedulers_choice(free, data):
    world, gated, released, promised = Nodes(n=free), [], [], 0
    to_come = data.draw(st.lists(st.sampled_from([1, 1, 2, 3]), max_size=12))
    all_ones = set(to_come) == {1} and len(to_come)
    while steps := [step for step, pods in (("admit", to_come), ("release", gated), ("bind", released)) if pods]:
        step = data.draw(st.sampled_from(steps))
        if step == "admit":
            name, choice = world.admit(to_come.pop())
            if choice.at_once:
                gated.append(name)
                promised += 1
            else:
                world.remove(name)
        elif step == "release":
            released.append(gated.pop(data.draw(st.integers(0, len(gated) - 1))))
            world.release(released[-1])
        else:
            name = released.pop(data.draw(st.integers(0, len(released) - 1)))
            assert world.schedule(name, lambda nodes: data.draw(st.sampled_from(nodes)))
    if all_ones:
        assert promised == min(all_ones, sum(free))


def test_a_share_is_filled_only_as_far_as_its_nodes_cpu_allows():
    world = Nodes(n=[4, 4])
    shares = [world.admit(cpu=60)[1].share for _ in range(4)]
    assert shares[0] == shares[1] != shares[2] == shares[3]


def test_a_share_keeps_its_node_while_the_scheduler_refuses_only_some_of_its_pods():
    world = Nodes(n=[4, 4])
    (_, first), (second, _) = world.admit(), world.admit()
    world.change(second, "status", **REFUSED)
    assert world.admit()[1] == first


def test_a_steer_lists_the_nodes_to_avoid_or_if_they_are_many_some_to_take():
    for free, steer in [((4, 4), None), ((4, 1, 0), ("NotIn", ["n1"])), ((4, *[1] * 70), ("In", ["n0"]))]:
        world = Nodes(n=free)
        found = world.release(world.admit()[0])
        assert (found and (found.operator, list(found.values[1:]))) == steer


def test_a_terminating_pods_seat_is_given_only_when_there_is_no_other_room():
    world = Nodes(n=[4])
    pods = [world.admit() for _ in range(4)]
    for name, _ in pods:
        world.release(name)
        world.schedule(name)
    world.change(pods[0][0], "metadata", deletionTimestamp="2026-01-01T00:00:00Z")
    assert world.admit()[1] == (pods[0][1].share, False, None)
    assert world.admit()[1].share != pods[0][1].share


@pytest.mark.parametrize("obstacle", [{"gpus": 2}, {"nodeSelector": {HOSTNAME: "another"}}])
def test_a_refused_pod_keeps_no_seat_that_it_cannot_use(obstacle):
    world = Nodes(n=[2])
    name, first = world.admit()
    world.schedule(name)
    assert not world.schedule(world.sharer(first.share, schedulingGates=[], **obstacle))
    assert world.admit()[1] == first


def test_a_pod_that_dra_has_given_its_gpu_before_it_is_bound_counts_once():
    world = Nodes(n=[4, 4])
    world.fabric.put_node("n0", replace(world.fabric.hosts["n0"], allocatable={"pods": 110_000}, plugin_gpus=()))
    name, first = world.admit()
    gpu = Device("gpu.nvidia.com", "gpu-0", CLAIMED_GPUS)
    world.fabric.put_claim(NAMESPACE, first.share, ClaimRecord((("n0", CHANNEL_0),), "uid-1", users=(name,)))
    world.fabric.put_claim(NAMESPACE, f"{name}-gpu", ClaimRecord((("n0", gpu),), users=(name,)))
    assert [world.admit()[1].share == first.share for _ in range(4)] == [True, True, True, False]


def test_a_share_whose_claim_is_of_another_domain_is_not_handed_out():
    world = Nodes(n=[4, 4])
    name, first = world.admit()
    world.schedule(name)
    world.fabric.put_claim(NAMESPACE, first.share, ClaimRecord((("n0", CHANNEL_0),), "uid-1"))
    assert world.admit()[1].share == first.share
    world.domain("uid-2")
    assert world.admit()[1].share != first.share


def test_a_share_whose_claim_is_being_deleted_is_not_handed_out():
    world = Nodes(n=[4, 4])
    name, first = world.admit()
    world.schedule(name)
    world.fabric.put_claim(NAMESPACE, first.share, ClaimRecord((("n0", CHANNEL_0),), "uid-1", terminating=True))
    assert world.admit()[1].share != first.share


def stranded(owner):
    """The share's node n0 is full, and n1 is free."""
    world = Nodes(n=[1, 4])
    share = world.new_share()
    world.sharer(share, owner=owner, nodeName="n0", schedulingGates=[])

    def another():
        name = world.sharer(share, owner=owner, schedulingGates=[])
        world.change(name, "status", **REFUSED)

    another()
    return world, another


@pytest.mark.parametrize(
    ("owner", "deleted"),
    [(("apps/v1", "ReplicaSet"), 1), (("apps/v1", "StatefulSet"), 1), (("batch/v1", "Job"), 0), (None, 0)],
)
def test_only_a_pod_that_is_replaced_at_no_cost_is_reseated_and_only_after_a_wait(owner, deleted):
    reseater = Reseater(stranded(owner)[0].fabric, NAMESPACE, 10)
    assert [len(reseater.due(now)) for now in (0, PATIENCE / 2, PATIENCE)] == [0, 0, deleted]


def test_a_leader_worker_sets_pod_is_not_reseated_although_a_stateful_set_owns_it():
    world, _ = stranded(("apps/v1", "StatefulSet"))
    for name in [each for each in world.pods if each.startswith("pod-")]:
        world.change(name, "metadata", labels={"leaderworkerset.sigs.k8s.io/name": "llama"})
    reseater = Reseater(world.fabric, NAMESPACE, 10)
    assert reseater.due(0) == reseater.due(PATIENCE) == []


def test_reseating_that_does_not_help_slows_down_and_never_gives_up():
    world, another = stranded(("apps/v1", "ReplicaSet"))
    reseater, times = Reseater(world.fabric, NAMESPACE, 10), []
    for now in range(0, 600, 2):
        for pod in reseater.due(now):
            world.remove(pod.name)
            another()
            times.append(now)
    pauses = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert (pauses[:6], set(pauses[6:])) == ([4, 4, 4, 8, 16, 32], {LONGEST_PAUSE})


@pytest.mark.parametrize("state", ["gated", "not yet seen by the scheduler"])
def test_a_pod_that_waits_in_a_share_whose_claim_is_being_deleted_is_reseated(state):
    world = Nodes(n=[4])
    share = world.new_share()
    world.sharer(share, nodeName="n0", schedulingGates=[])
    waiting = world.sharer(
        share, owner=("apps/v1", "ReplicaSet"), **({} if state == "gated" else {"schedulingGates": []})
    )
    world.fabric.put_claim(NAMESPACE, share, ClaimRecord((("n0", CHANNEL_0),), "uid-1", terminating=True))
    reseater = Reseater(world.fabric, NAMESPACE, 10)
    assert [pod.name for now in (0, PATIENCE) for pod in reseater.due(now)] == [waiting]


def test_shares_whose_claims_cannot_be_made_keep_the_free_nodes_from_reseating_only_for_a_moment():
    world, _ = stranded(("apps/v1", "ReplicaSet"))
    world.sharer(world.new_share(), gpus=4, schedulingGates=[])
    reseater = Reseater(world.fabric, NAMESPACE, 10)
    assert [len(reseater.due(world.now + passed)) for passed in (0, PATIENCE, HELD_AFTER)] == [0, 0, 1]


def test_no_more_pods_are_reseated_than_there_is_room_for():
    world, another = stranded(("apps/v1", "ReplicaSet"))
    for _ in range(6):
        another()
    reseater = Reseater(world.fabric, NAMESPACE, 10)
    assert [len(reseater.due(now)) for now in (0, PATIENCE)] == [0, 4]


def test_an_owner_whose_pods_are_behind_many_rounds_of_others_is_not_given_up():
    many = MOST_IN_VAIN * MOST_PER_ROUND
    world = Nodes(n=[4] * (many // 4 + 2))
    full = world.new_share()
    world.sharer(full, gpus=4, nodeName="n0", schedulingGates=[])
    for _ in range(many + 1):
        world.now += 1
        name = world.sharer(full, owner=("apps/v1", "ReplicaSet"), schedulingGates=[])
        world.change(name, "status", **REFUSED)
    last = world.pods[name]["metadata"]["ownerReferences"][0] | {"uid": "another"}
    world.change(name, "metadata", ownerReferences=[last])
    reseater, rounds = Reseater(world.fabric, NAMESPACE, 1000), []
    for turn in range(MOST_IN_VAIN + 2):
        rounds.append(reseater.due(world.now + turn * PATIENCE))
        for pod in rounds[-1]:
            world.remove(pod.name)
    assert list(map(len, rounds)) == [0, *[MOST_PER_ROUND] * MOST_IN_VAIN, 1]


APART = {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOSTNAME}]}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"labels": {"kueue.x-k8s.io/managed": "true"}}, "Kueue"),
        ({"containers": [objects.container(resources={"limits": {"nvidia.com/mig-1g.23gb": 1}})]}, "other GPUs"),
        ({"containers": [objects.container(resources={"limits": {"nvidia.com/gpu.shared": 1}})]}, "other GPUs"),
        ({"restartPolicy": "OnFailure"}, "runs to completion"),
        ({"schedulerName": "volcano"}, "another scheduler"),
        ({"affinity": {"podAntiAffinity": APART}}, "anti-affinity"),
        ({"topologySpreadConstraints": [{"whenUnsatisfiable": "DoNotSchedule"}]}, "spread"),
        ({"containers": [objects.container(gpus=1, ports=[{"containerPort": 80, "hostPort": 80}])]}, "ports"),
        ({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}, "volume claim"),
    ],
)
def test_explain_says_why_a_small_pod_does_not_share(fields, cause):
    report = explain(objects.pod("pod", 1, **fields), options=SHARE)
    assert (report["workloads"][0]["shared"], report["codes"]) == (False, ["SubNodeClaim"])
    assert cause in report["findings"][0]["message"]
    assert "--sub-node-pods" not in report["findings"][0]["remedy"], "sharing is on already"


@pytest.mark.parametrize(
    ("mode", "shared"), [("ReadWriteOnce", False), ("ReadWriteMany", True), ("ReadOnlyMany", True)]
)
def test_explain_reads_the_volume_claims_among_its_input(mode, shared):
    pod = objects.pod("pod", 1, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "models"}}])
    assert explain(objects.volume_claim("models", mode), pod, options=SHARE)["workloads"][0]["shared"] == shared


def test_explain_knows_that_sharers_need_fewer_nodes_and_that_the_opt_out_wins():
    report = explain(indexed_job("train", 72, gpus=1), options=SHARE)
    assert (report["workloads"][0]["shared"], report["codes"]) == (True, [])
    assert "need 19 nodes" in explain(indexed_job("train", 73, gpus=1), options=SHARE)["findings"][0]["message"]
    assert not explain(objects.pod(), options=SHARE)["workloads"][0]["shared"]
    assert explain(objects.workload_config(True), objects.pod(gpus=1), options=SHARE)["workloads"][0]["patch"] == []


def test_with_sharing_off_a_restored_pod_loses_its_seat_and_its_steer():
    world = Nodes(n=[4, 1])
    name, _ = world.admit()
    assert world.release(name)
    pod = admit(world.pods[name]).pod
    assert objects.templates_of(pod) == [objects.TEMPLATE]
    assert HOSTNAME not in str(pod["spec"]["affinity"])


def test_serve_says_that_sharing_needs_placement():
    result = CliRunner().invoke(main, ["serve", "--sub-node-pods=share"])
    assert (result.exit_code, "needs --placement clique" in result.output) == (2, True)
