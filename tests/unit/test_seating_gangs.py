"""Gangs of small Pods that have no ordinals, from their seats through the planner to their nodes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nvlink_webhook.fabric._inquiry import Inquiry
from nvlink_webhook.fabric._verdict import judge
from nvlink_webhook.sharing._reseating import PATIENCE, Reseater
from nvlink_webhook.sharing._shares import HELD_AFTER
from tests.harness import objects
from tests.harness.fabrics import NAMESPACE, key
from tests.harness.racks import GATE
from tests.harness.seating import WAIT, Nodes

INTENTS = ["preferred", "required"]
FREE = st.lists(st.integers(0, 4), min_size=1, max_size=4)


def any_node(data):
    return lambda nodes: data.draw(st.sampled_from(nodes))


@settings(max_examples=60)
@given(a=FREE, b=FREE, intent=st.sampled_from(INTENTS), data=st.data())
def test_a_gang_that_some_clique_has_seats_for_is_bound_whole_without_a_wait(a, b, intent, data):
    world, size = Nodes(a=[*a, 2], b=b), data.draw(st.integers(2, max(sum(a) + 2, sum(b))))
    world.admit_of("job", size, intent=intent)
    world.settle(choose=any_node(data))
    assert list(world.spread("job").values()) == [size]


@settings(max_examples=60)
@given(free=FREE, sizes=st.lists(st.integers(1, 5), max_size=8), data=st.data())
def test_gangs_that_come_together_are_all_bound_while_their_clique_has_gpus(free, sizes, data):
    world, left = Nodes(a=free), sum(free)
    for number, size in enumerate(sizes):
        if size <= left:
            world.admit_of(f"job-{number}", size)
            left -= size
    world.settle(choose=any_node(data))
    assert world.unbound() == []


@settings(max_examples=60)
@given(a=FREE, b=FREE, sizes=st.lists(st.integers(2, 5), max_size=8), data=st.data())
def test_gangs_that_come_together_to_two_cliques_are_each_whole_if_one_had_room_at_their_turn(a, b, sizes, data):
    world, taken, jobs = Nodes(a=a, b=b), 0, {}
    for number, size in enumerate(sizes):
        if 2 * size - 1 <= sum(a) + sum(b) - taken:  # so one of the two has room, however the others were spread
            world.admit_of(f"job-{number}", size)
            jobs[f"job-{number}"], taken = [size], taken + size
    world.settle(choose=any_node(data))
    assert {job: list(world.spread(job).values()) for job in jobs} == jobs


@settings(max_examples=60, deadline=None)
@given(order=st.permutations([*range(8)] * 2))
def test_pairs_that_just_fill_two_cliques_are_all_bound_in_whatever_order_their_pods_come(order):
    world = Nodes(a=[4, 4], b=[4, 4])
    for pair in order:
        world.admit_of(f"pair-{pair}", 2, 1)
    world.settle()
    assert [list(world.spread(f"pair-{pair}").values()) for pair in range(8)] == [[2]] * 8


def test_a_share_is_kept_off_the_nodes_that_a_gang_is_planned_onto_in_another_clique():
    world = Nodes(a=(4,), b=(4, 4))
    world.admit()
    world.admit_of("job", 8)
    world.settle(choose=max)
    assert world.spread("job") == {"b": 8}


def test_a_gang_that_must_let_another_be_bound_first_takes_no_node_from_a_third():
    world = Nodes(a=(1, 2, 3), b=(2,))
    for job, size in [("first", 2), ("second", 3), ("third", 2)]:
        world.admit_of(job, size)
    world.settle()
    assert world.unbound() == []


def test_a_gang_keeps_the_clique_that_it_was_seated_in_when_a_later_share_is_bound_first():
    world = Nodes(a=(3, 3, 1), b=(4, 0, 2))
    for job, size in [("first", 2), ("second", 2), ("third", 4)]:
        world.admit_of(job, size)
    world.admit()
    world.admit()
    world.settle()
    assert world.unbound() == []


def test_a_gang_of_small_pods_gets_the_fullest_clique_that_has_room():
    world = Nodes(a=(4, 4, 4), b=(4, 4), c=(4,))
    world.admit_of("job", 8)
    world.settle()
    assert world.spread("job") == {"b": 8}


def test_with_no_free_node_a_gang_starts_in_the_clique_with_the_most_free_seats():
    world = Nodes(a=(2,), b=(4,))
    for clique in "ab":
        world.admit(nodeSelector={"nvidia.com/gpu.clique": clique})
    world.settle()
    world.admit_of("job", 3)
    world.settle()
    assert world.spread("job") == {"b": 3}


def test_pods_with_other_tolerations_take_the_seats_of_a_planned_share_and_keep_it_off_nodes_that_they_cannot_use():
    world, taint = Nodes(a=(4,)), {"key": "reserved", "effect": "NoSchedule"}
    world.node("a1", "a", {"kubernetes.io/hostname": "a1"}, taints=[taint])
    world.admit(tolerations=[taint])
    assert [world.admit()[1].at_once for _ in range(4)] == [True, True, True, False]
    world.settle(choose=max)
    assert len(world.unbound()) == 1


@pytest.mark.parametrize("made", [1, 6])
def test_a_required_gang_that_waits_for_whole_nodes_is_counted_by_its_cpu_too(made):
    """Two such Pods fit a node, and one does beside a DaemonSet."""
    world = Nodes(a=(0, 0, 0, 0))
    daemon = objects.container(resources={"requests": {"cpu": 30}})
    world.put(objects.pod("daemon", containers=[daemon], nodeName="a0"))
    world.admit_of("job", 6, made, intent="required", cpu=60)
    world.settle()
    assert judge(key("job"), world.fabric, world.sizes, Inquiry(world.now)).health == "Held"
    for number in range(4):
        world.remove(f"other-a{number}")
    world.settle()
    world.admit_of("job", 6, 6 - made, intent="required", cpu=60)
    world.settle()
    assert world.spread("job") == {"a": 6}


def test_a_required_gang_seated_beside_nearly_full_nodes_fits_the_clique_once_that_is_empty():
    world = Nodes(a=(1, 1, 1, 1))
    world.admit_of("job", 16, intent="required")
    world.settle()
    assert world.spread("job") == {}
    for number in range(4):
        world.remove(f"other-a{number}")
    world.settle()
    assert world.spread("job") == {"a": 16}


def test_a_preferred_gang_that_fits_no_clique_is_split_after_its_wait_and_leaves_no_pod_beside_room():
    world = Nodes(a=(4, 0), b=(2, 2))
    world.admit_of("job", 8)
    world.settle(WAIT)
    assert world.spread("job") == {"a": 4, "b": 4}


@pytest.mark.parametrize("held", ["by another gate", "as a whole"])
def test_held_pods_keep_no_node_from_others(held):
    world = Nodes(a=(4, 1))
    if held == "as a whole":
        world.admit_of("job", 8, 1, intent="required")
    else:
        world.admit_of("job", 4, schedulingGates=[{"name": "example.com/hold"}, GATE])
    world.settle(HELD_AFTER)
    pods = [world.admit() for _ in range(5)]
    assert [choice.at_once for _, choice in pods] == [True] * 5
    world.settle()
    assert not {name for name, _ in pods} & set(world.unbound())


@pytest.mark.parametrize("in_a_gang", [False, True])
def test_held_pods_that_come_slowly_still_fill_one_share(in_a_gang):
    world, gates = Nodes(a=(4, 4)), [{"name": "example.com/hold"}, GATE]
    for _ in range(4):
        if in_a_gang:
            world.admit_of("job", 4, 1, schedulingGates=gates)
        else:
            world.admit(schedulingGates=gates)
        world.settle(2 * HELD_AFTER)
    assert [len(shares) for shares in world.fabric.sharers.by_namespace.values()] == [1]


def test_a_gang_opens_a_share_of_its_own_and_then_takes_seats_beside_another():
    world = Nodes(a=(4, 4))
    for job, size in [("first", 2), ("second", 6)]:
        world.admit_of(job, size)
        world.settle()
    assert world.unbound() == []


def test_a_held_gang_whose_seats_went_to_pods_that_never_came_is_packed_by_reseating():
    world, fields = Nodes(a=(4, 4)), {"intent": "required", "owner": ("apps/v1", "ReplicaSet")}
    world.admit_of("job", 8, 12, **fields)
    for refused in list(world.pods)[2:6]:
        world.remove(refused)
    world.settle(HELD_AFTER + 1)
    assert len(world.unbound()) == 8
    reseater = Reseater(world.fabric, NAMESPACE, 10)
    due = reseater.due(world.now) + reseater.due(world.now + PATIENCE)
    for pod in due:
        world.remove(pod.name)
    world.admit_of("job", 8, len(due), **fields)
    world.settle(2)
    assert (len(due), world.spread("job")) == (2, {"a": 8})


def test_a_job_without_ordinals_that_has_too_many_shares_is_told_to_be_indexed():
    world = Nodes(a=[4, 4])
    world.admit_of("job", 8, 10, intent="required", restartPolicy="Never")
    for refused in ("pod-1", "pod-4"):
        world.remove(refused)
    finding = judge(key("job"), world.fabric, world.sizes, Inquiry(world.now)).findings[0]
    assert (finding.code, "as an Indexed Job" in finding.remedy) == ("GangTooLarge", True)


def test_pods_that_run_to_completion_share_only_with_their_own_gang():
    world = Nodes(a=[4] * 3)
    serving = world.admit()[1].share
    for job in ("first", "second", "first"):
        world.admit_of(job, 2, 1, restartPolicy="Never")
        world.settle()
    assert {world.admit()[1].share for _ in range(3)} == {serving}
    assert not world.admit()[1].at_once
    assert sorted(map(len, world.fabric.sharers.in_namespace(NAMESPACE).values())) == [1, 1, 2, 4]


def test_a_gang_takes_no_seat_in_another_cliques_share_since_that_would_split_it_before_its_wait():
    world = Nodes(a=(4, 0), b=(4,))
    for clique in "ab":
        world.admit(nodeSelector={"nvidia.com/gpu.clique": clique})
    world.settle()
    world.admit_of("job", 5)
    world.settle()
    world.remove("other-a1")
    world.settle()
    assert world.spread("job") == {"a": 5}
