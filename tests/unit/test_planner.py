import itertools
import random
from collections import Counter

import pytest

from nvlink_webhook.fabric._inquiry import Inquiry
from nvlink_webhook.fabric._needs import CHANNEL
from nvlink_webhook.fabric._room import Room
from nvlink_webhook.fabric._verdict import judge
from nvlink_webhook.placement._planner import GATHERING
from nvlink_webhook.placement._timers import PROMISE, Timers, timers_of_a_new_leader
from tests.harness import objects
from tests.harness.fabrics import START, World, key
from tests.harness.planning import WAIT, Leader
from tests.harness.racks import CLIQUE, GATE

TAINT = {"key": "reserved", "effect": "NoSchedule"}
TOLERANT = {"tolerations": [TAINT | {"operator": "Exists"}]}


def test_the_fullest_clique_with_room_wins():
    world = World(a=2, b=5, c=4)
    world.job("j", 3)
    assert Leader(world).step() == {"j": "c"}


def test_of_gangs_made_at_one_moment_the_largest_chooses_first():
    """In the order of their arrival, the first small one would take b and leave the large one no room."""
    world = World(a=4, b=3)
    leader = Leader(world)
    for name, size in [("one", 2), ("two", 2), ("large", 3)]:
        world.job(name, size)
        assert leader.plan(GATHERING / 4) == []
    assert leader.step() == {"large": "b", "one": "a", "two": "a"}


def with_a_tainted_node(**cliques):
    world = World(**cliques)
    world.node("a-0", "a", taints=[TAINT])
    return world


@pytest.mark.parametrize(("first", "second"), [(TOLERANT, {}), ({}, TOLERANT)])
@pytest.mark.parametrize(("nodes", "expected"), [(4, "b"), (5, "a")])
def test_two_unbound_gangs_share_a_clique_only_if_any_choice_of_nodes_suits_both(first, second, nodes, expected):
    """The scheduler chooses the nodes, so the tolerant gang may take those that the other one needs."""
    world = with_a_tainted_node(a=nodes, b=6)
    leader = Leader(world)
    world.job("first", 2, **first)
    assert leader.step() == {"first": "a"}
    world.job("second", 2, **second)
    assert leader.step() == {"second": expected}


def test_of_two_gangs_of_one_size_the_one_with_fewer_nodes_to_choose_from_goes_first():
    world = with_a_tainted_node(a=4)
    world.job("easy", 2, **TOLERANT)
    world.job("strict", 2)
    assert Leader(world).step() == {"strict": "a"}


def test_a_steady_stream_of_gangs_delays_none_for_long():
    world = World(a=200)
    leader = Leader(world)
    for number in range(40):
        world.job(f"j{number}", 2)
        world.apply(leader.plan(GATHERING / 4))
        assert len(world.fabric.gated) <= 2 * 6


def test_the_declared_size_counts_from_the_first_pod_and_its_room_is_kept():
    world = World(a=2, b=3, c=4)
    leader = Leader(world)
    world.job("ordered", 3, made=1)
    assert leader.step() == {"ordered": "b"}
    world.job("other", 3)
    assert leader.step() == {"other": "c"}
    world.member("ordered", 1)
    assert leader.step(after=0) == {"ordered": "b"}


@pytest.mark.parametrize(("later", "clique"), [(PROMISE - 5, "b"), (PROMISE + 5, "a")])
@pytest.mark.parametrize("new_leader", [False, True])
def test_a_promise_expires_and_a_new_leader_rebuilds_it(later, clique, new_leader):
    world = World(a=3, b=4)
    leader = Leader(world)
    world.job("ordered", 3, made=1)
    assert leader.step() == {"ordered": "a"}
    world.change("ordered-0", "spec", nodeName="a-0")
    leader = Leader(world) if new_leader else leader
    leader.now = START + later
    world.job("other", 2)
    assert leader.step() == {"other": clique}


def test_a_finished_member_of_a_complete_gang_leaves_no_promise_behind():
    world = World(a=3, b=4)
    leader = Leader(world)
    world.job("done", 3)
    leader.step()
    for number in range(3):
        world.change(f"done-{number}", "spec", nodeName=f"a-{number}")
    leader.step()
    world.remove("done-0"), world.remove("done-1")
    world.job("next", 2)
    assert leader.step() == {"next": "a"}


def test_a_huge_declared_size_keeps_no_room_from_others():
    world = World(a=3)
    leader = Leader(world)
    world.bound("huge", "a-0", size=10**9, intent="required", nodeSelector={CLIQUE: "a"})
    leader.timers = timers_of_a_new_leader(world.fabric, START)
    world.job("other", 2)
    assert leader.step() == {"other": "a"}


def test_releases_that_the_cache_does_not_show_yet_are_not_repeated_and_take_room():
    world = World(a=2, b=3)
    leader = Leader(world)
    world.job("first", 2)
    leader.plan()
    made = {pod.uid: clique for pod, clique in leader.plan(1)}
    world.job("second", 2)
    leader.plan(made=made)
    assert {(pod.name, clique) for pod, clique in leader.plan(1, made=made)} == {("second-0", "b"), ("second-1", "b")}


def test_a_gang_that_fits_nowhere_waits_and_then_goes_without_a_pin():
    world = World(a=3, b=3)
    world.fill("a-0", "b-0")
    world.job("j", 3, made=2)
    leader = Leader(world)
    assert (leader.step(WAIT - 1), leader.last.revisit_at) == ({}, START + WAIT)
    assert leader.step() == {"j": None}
    world.member("j", 2)
    assert leader.step() == {"j": None}, "the later Pods do not wait again"


def test_a_gang_that_no_clique_could_ever_hold_does_not_wait():
    world = World(a=3, b=3)
    world.job("j", 4)
    assert Leader(world).step() == {"j": None}


@pytest.mark.parametrize("passing", [{"unschedulable": True}, {"clique": None}], ids=["cordon", "label"])
def test_a_node_that_is_away_for_the_moment_is_waited_for(passing):
    world = World(a=2)
    world.node("a-0", **{"clique": "a", **passing})
    world.job("j", 2)
    leader = Leader(world)
    assert leader.step() == {}
    world.node("a-0", "a")
    assert leader.step() == {"j": "a"}


def test_a_required_gang_waits_whole_for_ever():
    world = World(a=3, b=3)
    world.job("j", 4, intent="required")
    assert Leader(world).step(after=10**6) == {}


@pytest.mark.parametrize(
    ("intent", "at_once", "after_the_wait"), [(None, {}, {"j": None}), ("required", {"j": "a"}, {})]
)
def test_a_replacement_whose_clique_is_full(intent, at_once, after_the_wait):
    world = World(a=2, b=4)
    world.bound("j", "a-0", size=2, intent=intent, nodeSelector={CLIQUE: "a"})
    world.fill("a-1")
    world.member("j", 1, intent=intent)
    leader = Leader(world)
    assert (leader.step(), leader.step(WAIT)) == (at_once, after_the_wait)


def test_a_gang_that_was_released_without_a_pin_does_not_wait_again_while_it_holds_gpus():
    world = World(a=2, b=4)
    world.bound("j", "a-0", size=2)
    world.fill("a-1")
    world.member("j", 1)
    assert Leader(world).step() == {"j": None}


def test_a_gang_that_restarts_as_a_whole_is_not_tied_to_its_terminating_pods():
    world = World(a=2, b=2)
    world.bound("j", "a-0", "a-1")
    for number in (0, 1):
        world.change(f"j-{number}", "metadata", deletionTimestamp="2027-01-01T00:00:00Z")
        world.member("j", number + 2)
    assert Leader(world).step() == {"j": "b"}


@pytest.mark.parametrize(
    ("intent", "full", "clique"),
    [(None, [], "b"), (None, ["a-0", "b-0", "b-1"], None), ("required", ["a-0", "a-1", "b-0", "b-1"], "b")],
)
def test_a_gang_of_unknown_size_is_never_held(intent, full, clique):
    world = World(a=2, b=3)
    world.fill(*full)
    world.job("j", 2, intent=intent)
    world.sizes.clear()
    assert Leader(world).step() == {"j": clique}


def test_a_single_pod_is_not_held_from_preemption_and_autoscalers():
    world = World(a=1)
    world.fill("a-0")
    world.job("j", 1)
    assert Leader(world).step() == {"j": None}


def test_with_placement_off_every_gate_goes_at_once_and_a_required_gang_is_still_pinned():
    world = World(a=3, b=2)
    world.fill("a-0", "b-0")
    world.job("required", 3, intent="required")
    world.job("preferred", 3, schedulingGates=[{"name": "another"}, GATE])
    assert Leader(world, wait=None).step(after=0) == {"required": "a", "preferred": None}


@pytest.mark.parametrize("fields", [{"nodeSelector": {CLIQUE: "b"}}, {"intent": "any"}, {"schedulerName": "kai"}])
def test_a_gated_pod_that_is_not_ours_to_place_only_loses_the_gate(fields):
    world = World(a=2, b=2)
    world.job("j", 2, **fields)
    assert Leader(world).step(after=0) == {"j": None}


def test_a_gated_pod_in_no_gang_is_released():
    world = World(a=2)
    world.put(objects.pod("stray-0", 0, schedulingGates=[GATE]))
    assert Leader(world).step(after=0) == {"stray": None}


def test_a_gang_whose_size_is_still_to_be_read_is_left_for_later():
    world = World(a=2)
    world.job("j", 2)
    leader = Leader(world)
    leader.plan()
    assert leader.plan(1, unsized={key("j")}) == []
    assert leader.step() == {"j": "a"}


def test_pods_with_different_selectors_fit_exactly_when_some_assignment_exists():
    for seed in range(200):
        chance, world = random.Random(seed), World()
        has = {f"a-{n}": set(chance.sample("xyz", chance.randrange(4))) for n in range(4)}
        for node, labels in has.items():
            world.node(node, "a", dict.fromkeys(labels, "true"))
        wants = chance.choices("xyz", k=chance.randint(1, 4))
        for number, label in enumerate(wants):
            world.member("j", number, nodeSelector={label: "true"})
        exists = any(
            all(map(set.__contains__, nodes, wants)) for nodes in itertools.permutations(has.values(), len(wants))
        )
        assert Room(world.fabric).fits("a", [each.needs for each in world.fabric.gated.values()]) is exists, seed


@pytest.mark.parametrize("seed", range(10))
def test_through_random_arrivals_and_leaders_no_clique_is_overbooked_and_the_index_empties(seed):
    chance, world = random.Random(seed), World(a=6, b=6, c=6)
    leader, jobs = Leader(world), {}
    for step in range(150):
        action = chance.choice(["job", "member", "member", "bind", "bind", "end", "leader"])
        if action == "job":
            jobs[f"j{step}"] = chance.randint(2, 6)
            world.job(f"j{step}", jobs[f"j{step}"], made=1, intent="required", at=leader.now)
        elif action == "member" and (short := [j for j, size in jobs.items() if f"{j}-{size - 1}" not in world.pods]):
            job = chance.choice(short)
            world.member(job, len(world.fabric.gangs[key(job)]), intent="required", at=leader.now)
        elif action == "bind":
            for member in [m for gang in world.fabric.gangs.values() for m in gang.values() if m.pin and not m.node]:
                free = Room(world.fabric).nodes(member.pin, member.needs)
                world.change(member.name, "spec", nodeName=chance.choice(free))
        elif action == "end" and jobs:
            for name in list(world.fabric.gangs[key(job := chance.choice(list(jobs)))]):
                world.remove(name)
            del jobs[job]
        elif action == "leader":
            leader = Leader(world, now=leader.now)
        leader.step()
        booked = Counter()
        for job, size in jobs.items():
            (pin, *others) = {member.pin for member in world.fabric.gangs[key(job)].values()}
            assert others == []
            booked[pin] += size
        assert all(booked[clique] <= 6 for clique in "abc")
    for name in list(world.pods):
        world.remove(name)
    assert (world.fabric.gangs, world.fabric.gated, leader.step(PROMISE), leader.timers) == ({}, {}, {}, Timers())
    assert not any(
        world.fabric.resources.used(host, each)
        for host in world.fabric.hosts.values()
        for each in (CHANNEL, "nvidia.com/gpu")
    )


def near(app):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": CLIQUE}
    return {
        "labels": {"app": "j"},
        "affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
    }


@pytest.mark.parametrize(("app", "clique"), [("cache", None), ("j", "a")], ids=["to other Pods", "to its own"])
def test_a_pin_never_contradicts_a_preferred_gangs_required_affinity(app, clique):
    world = World(a=2, b=3)
    world.job("j", 2, **near(app))
    assert Leader(world).step() == {"j": clique}


def test_a_required_gang_with_affinity_to_other_pods_follows_its_first_pod():
    world = World(a=3, b=4)
    world.job("j", 3, intent="required", **near("cache"))
    leader = Leader(world)
    assert (leader.step(), leader.step(), len(world.fabric.gated)) == ({"j": None}, {}, 2)
    world.change("j-0", "spec", nodeName="b-0")
    assert leader.step() == {"j": "b"}


def test_an_index_whose_pod_without_gpus_is_bound_waits_whole_for_room_beside_it():
    world, index = World(a=2, b=3), {objects.INDEX: "0"}
    world.fill("a-1")
    world.put(objects.pod("head", 0, annotations=index, labels={objects.PARTITION: "p"}, nodeName="a-0"))
    world.job("j", 2)
    for number in (0, 1):
        world.change(f"j-{number}", "metadata", annotations=index)
    leader = Leader(world)
    assert leader.step(WAIT) == {}
    world.remove("filler-a-1")
    assert leader.step() == {"j": "a"}


def test_the_work_for_a_gang_does_not_grow_with_a_size_that_no_clique_could_hold(monkeypatch):
    def pods_considered(size):
        world, counts, fits = World(a=3, b=3), [], Room.cliques_for
        world.job("j", size, made=1, intent="required")
        with monkeypatch.context() as patch:
            patch.setattr(Room, "cliques_for", lambda *args: counts.append(len(args[1])) or fits(*args))
            assert Leader(world).step() == {}
        return sum(counts)

    assert pods_considered(10**9) == pods_considered(10)


@pytest.mark.parametrize("topology", [CLIQUE, "topology.kubernetes.io/zone", "kubernetes.io/hostname"])
def test_a_pin_never_contradicts_anti_affinity(topology):
    world = World(a=2, b=3)
    term = {"labelSelector": {"matchLabels": {"app": "j"}}, "topologyKey": topology}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    world.job("j", 2, labels={"app": "j"}, affinity=affinity)
    assert Leader(world).step() == {"j": None}


def test_planning_and_judging_a_huge_gang_of_unlike_pods_does_not_try_each_on_every_clique(monkeypatch):
    world, tried, nodes = World(a=3, b=3), set(), Room.by_clique
    world.bound("j", "a-0", *[None] * 299, intent="required")
    world.job("held", 300, intent="required")
    for number in range(1, 300):
        for job in ("j", "held"):
            world.change(f"{job}-{number}", "spec", nodeSelector={"shape": str(number)})
    monkeypatch.setattr(Room, "by_clique", lambda *args: tried.add(args[1]) or nodes(*args))
    assert Leader(world).step() == {}
    assert {judge(key(job), world.fabric, world.sizes, Inquiry(START)).health for job in ("j", "held")} == {"TooLarge"}
    assert len(tried) < 10
