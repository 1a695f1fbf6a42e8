"""Priorities, promises, and that one team's held gangs cost the others nothing."""

import random
from dataclasses import replace

import pytest

from nvlink_webhook.fabric._gangs import Gang
from nvlink_webhook.fabric._room import Room, When
from nvlink_webhook.placement._planner import FREED_WAIT, plan_releases
from nvlink_webhook.placement._timers import PROMISE
from nvlink_webhook.policy._gangs import GangId
from tests.harness import objects
from tests.harness.fabrics import START, World, key
from tests.harness.planning import WAIT, Leader

URGENT = {"priority": 1000, "intent": "required"}


def full(**cliques):
    world = World(**cliques)
    world.fill(*world.fabric.hosts)
    return world


def free(world, *nodes):
    for node in nodes:
        world.remove(f"filler-{node}")


def test_a_freed_rack_goes_to_the_gang_of_higher_priority_although_another_is_older_and_larger():
    world = full(a=4)
    leader = Leader(world)
    world.job("older", 4, intent="required")
    assert leader.step() == {}
    world.job("urgent", 3, **URGENT)
    assert leader.step() == {}
    free(world, *world.fabric.hosts)
    assert leader.step() == {"urgent": "a"}


@pytest.mark.parametrize(("priority", "winner"), [(1000, "late"), (0, "older")])
def test_a_rack_that_is_freed_just_before_an_urgent_gangs_pods_are_made_goes_to_that_gang(priority, winner):
    world = full(a=4)
    leader = Leader(world)
    world.job("older", 4, intent="required")
    leader.step()
    free(world, *world.fabric.hosts)
    assert leader.step(FREED_WAIT / 2) == {}
    world.job("late", 4, intent="required", priority=priority)
    assert leader.step() == {winner: "a"}


@pytest.mark.parametrize(("size", "intent"), [(1, None), (2, None), (2, "required")])
def test_small_gangs_do_not_starve_an_urgent_one_of_a_whole_rack(size, intent):
    world = full(a=4, b=4)
    leader = Leader(world)
    world.job("urgent", 4, **URGENT)
    free(world, "a-0", "a-1")
    world.job("small", size, intent=intent)
    assert (leader.step(), leader.step(10 * WAIT)) == ({}, {})
    said = leader.verdict(key("small")).findings[0]
    assert "a has 0 (and 2 kept for job/urgent, of higher priority)" in said.message
    assert said.remedy.startswith("wait:")
    free(world, "a-2", "a-3")
    assert leader.step() == {"urgent": "a"}
    world.bind()
    assert leader.step() == ({} if intent else {"small": None})


@pytest.mark.parametrize(("priority", "clique"), [(999, "b"), (1000, "a")])
def test_only_the_nearest_clique_is_reserved_and_only_against_lower_priorities(priority, clique):
    world = World(a=4, b=6)
    world.fill("a-0", "b-0")
    world.node("b-1", "b", taints=[{"key": "x", "effect": "NoSchedule"}])
    for node in ("b-2", "b-3"):
        world.node(node, "b", {"pool": "other"})
    avoids = {"matchExpressions": [{"key": "pool", "operator": "DoesNotExist"}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [avoids]}}}
    world.job("urgent", 4, affinity=affinity, **URGENT)
    world.job("other", 2, priority=priority)
    assert Leader(world).step() == {"other": clique}


def test_a_gang_that_goes_to_any_nodes_is_pinned_outside_the_reserved_clique():
    world = full(a=4, b=4, c=4)
    free(world, "a-0", "a-1", "a-2", "b-0", "b-1", "c-0")
    world.job("urgent", 4, **URGENT)
    world.job("low", 3)
    leader = Leader(world)
    leader.settle(WAIT)
    assert sorted(world.pins("low")) == ["b", "b", "c"]


@pytest.mark.parametrize("hopeless", [{"size": 5}, {"size": 2, "nodeSelector": {"pool": "typo"}}])
def test_a_gang_that_could_never_fit_reserves_nothing(hopeless):
    world = World(a=4)
    world.job("urgent", **hopeless, **URGENT)
    world.job("low", 2)
    assert Leader(world).step() == {"low": "a"}


HUNGRY = [objects.container(resources={"limits": {"nvidia.com/gpu": "4", "cpu": "144"}})]
DAEMON = [objects.container(resources={"requests": {"cpu": "100m"}})]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda world: world.set_ready("a-3", False),
        lambda world: world.node("a-3", "a", unschedulable=True),
        lambda world: world.label("a-3", "uid-2"),
        lambda world: world.put(objects.pod("daemon", containers=DAEMON, nodeName="a-3")),
    ],
    ids=["not ready", "cordoned", "a stuck label", "too little CPU beside a daemon"],
)
def test_a_rack_that_waiting_cannot_make_large_enough_is_not_reserved(spoil):
    world = World(a=4, b=4)
    world.fill("b-2", "b-3")
    spoil(world)
    world.job("urgent", 4, containers=HUNGRY, **URGENT)
    world.job("low", 2)
    assert Leader(world).step() == {"low": "a"}


def test_a_gang_of_middle_priority_reserves_the_nearest_clique_that_it_may_use():
    world = World(a=4, b=4)
    world.fill("a-0", "b-0", "b-1")
    world.job("urgent", 4, **URGENT)
    world.job("middle", 3, priority=500, intent="required")
    world.job("low", 2, intent="required")
    assert Leader(world).step() == {}


def test_a_gang_that_cannot_be_pinned_is_held_while_only_reserved_nodes_are_free_and_is_told_why():
    world = World(a=4)
    world.fill("a-0", "a-1", "a-2")
    world.job("urgent", 4, **URGENT)
    world.job("low", 2, volumes=[{"name": "scratch", "ephemeral": {}}])
    leader = Leader(world)
    assert leader.step(10 * WAIT) == {}
    assert leader.verdict(key("low")).findings[0].remedy.startswith("wait for a gang of higher priority")


def test_the_pods_of_a_gang_that_has_begun_keep_no_new_gang_waiting():
    world = World(a=30, b=2)
    leader = Leader(world)
    world.job("stream", 30, made=1)
    leader.step()
    world.job("new", 2)
    for number in range(1, 10):
        world.member("stream", number)
        world.apply(leader.plan(0.3))
    assert world.pins("new") == ["b", "b"]


def test_a_running_gang_gets_its_replacement_in_a_reserved_clique():
    world = World(a=4)
    world.bound("low", "a-0", size=2, at=START - 3600)
    world.job("urgent", 4, **URGENT)
    world.member("low", 1)
    assert Leader(world).step() == {"low": "a"}


def stuck_at_its_first_pod(leader, **fields):
    leader.world.job("stuck", 4, made=1, at=leader.now, **fields)
    placed = leader.step()
    leader.world.bind()
    return placed


def test_a_replaced_pod_renews_no_promise():
    world = World(a=4)
    leader = Leader(world)
    assert stuck_at_its_first_pod(leader) == {"stuck": "a"}
    world.job("other", 2, intent="required")
    assert leader.step(PROMISE / 2) == {}
    world.remove("stuck-0")
    assert stuck_at_its_first_pod(leader) == {"stuck": "a"}
    assert (leader.step(PROMISE / 2), leader.step()) == ({}, {"other": "a"})


def test_a_gang_that_has_lost_its_promise_gets_none_by_vanishing_for_a_moment():
    world = World(a=4)
    leader = Leader(world)
    stuck_at_its_first_pod(leader)
    for _ in range(5):
        world.remove("stuck-0")
        leader.step(PROMISE / 2)
        stuck_at_its_first_pod(leader)
    world.job("other", 2, intent="required")
    assert leader.step() == {"other": "a"}


def test_each_further_pod_renews_the_promise():
    world = World(a=4)
    leader = Leader(world)
    stuck_at_its_first_pod(leader)
    world.job("other", 2, intent="required")
    assert leader.step(PROMISE - 10) == {}
    world.member("stuck", 1)
    assert (leader.step(), leader.step(PROMISE - 10), leader.step(20)) == ({"stuck": "a"}, {}, {})
    assert leader.step() == {"other": "a"}


def test_a_gang_that_was_complete_gets_a_new_promise_when_it_starts_again():
    world = World(a=4)
    leader = Leader(world)
    world.job("stuck", 4)
    leader.step(), world.bind(), leader.step(2 * PROMISE)
    for number in range(4):
        world.remove(f"stuck-{number}")
    stuck_at_its_first_pod(leader)
    world.job("other", 2, intent="required")
    assert leader.step() == {}


@pytest.mark.parametrize(("names_others", "holder"), [(True, "rival/job/x"), (False, "a gang of another namespace")])
def test_who_waits_for_promised_room_is_told_so_and_only_a_report_names_another_namespace(names_others, holder):
    world = World(a=5)
    world.job("j", 2)
    leader = Leader(world)
    world.fabric.kept.promise(GangId("rival", "job", "x"), {"a": [world.fabric.member("team", "j-0").needs] * 5})
    (fault,) = leader.verdict(key("j"), names_others=names_others).faults
    assert f"a has 0 (and 5 promised to {holder})" in fault.finding.message
    assert (fault.topic, "rival" in str(fault.finding)) == ("kept", names_others)


def test_a_report_names_the_nearest_clique_and_what_is_in_the_way():
    world = World(a=5, b=5)
    world.running("train", "a-0", "a-1")
    world.node("a-2", "a", unschedulable=True)
    world.fill("b-0", "b-1", "b-2", "b-3")
    world.job("j", 4, intent="required")
    (nearest,) = Leader(world).verdict(key("j"), names_others=True).nearest
    assert (nearest.name, nearest.wanted, nearest.free) == ("a", 4, 2)
    assert nearest.in_the_way == {"team/job/train": 2, "a cordon": 1}


def test_a_gang_that_only_a_stuck_label_holds_gets_the_command_that_removes_it():
    world = World(a=2)
    world.label("a-1", "uid-2")
    world.job("j", 2, intent="required")
    (fault,) = Leader(world).verdict(key("j")).faults
    assert fault.command == ("kubectl", "label", "node", "a-1", "resource.nvidia.com/computeDomain-")


def mistyped(world):
    for number in range(50):
        world.job(f"typo{number}", 2, intent="required", nodeSelector={"pool": str(number)})


def huge(world):
    world.job("huge", 200, intent="required")


def queued(world):
    for number in range(50):
        world.job(f"queued{number}", 6, intent="required")


@pytest.mark.parametrize("load", [mistyped, huge, queued])
def test_held_gangs_add_no_work_to_the_plans_for_another(monkeypatch, load):
    def work(add):
        world, counted = World(a=6, b=6), []
        world.fill("a-0", "b-0")
        add(world)
        leader = Leader(world)
        assert leader.step() == {}
        with monkeypatch.context() as patch:
            make, takes = Gang.__init__, Room.takes
            patch.setattr(Gang, "__init__", lambda *args: counted.append("gang") or make(*args))
            patch.setattr(Room, "takes", lambda *args: counted.append("node") or takes(*args))
            world.job("mine", 2, priority=1)
            assert leader.step() == {"mine": "a"}
            world.put(objects.pod("unrelated", 0, nodeName="b-1"))
            leader.step()
        return counted.count("gang"), counted.count("node")

    (gangs, nodes), (quiet_gangs, quiet_nodes) = work(load), work(lambda _: None)
    assert gangs == quiet_gangs
    assert nodes <= quiet_nodes + 2, "the one node that has changed is looked at once for each kind of Pod that waits"


def test_a_huge_held_gang_is_not_looked_at_for_each_new_pod_but_soon_after():
    world = World(a=4)
    world.job("huge", 300, made=200, intent="required")
    leader = Leader(world)
    leader.step()
    parked = leader.timers.parked[key("huge")]
    world.member("huge", 200, intent="required")
    leader.plan(0.01)
    assert (leader.timers.parked[key("huge")], leader.last.revisit_at) == (parked, parked.rests_until)
    leader.plan(1)
    assert leader.timers.parked[key("huge")].basis != parked.basis


@pytest.mark.parametrize("seed", range(8))
def test_what_is_remembered_never_changes_a_plan(seed):
    """Each plan is made twice: as the last one left things, and with each parked gang looked at afresh."""
    chance, world = random.Random(seed), World(a=5, b=5, c=3)
    leader, nodes = Leader(world), list(world.fabric.hosts)
    for step in range(120):
        node, gangs = chance.choice(nodes), sorted(world.fabric.gangs)
        match chance.choice(
            ["job", "job", "end", "bind", "bind", "taint", "pool", "cordon", "ready", "label", "scale"]
        ):
            case "job":
                size, fields = chance.randint(1, 8), chance.choice([{}, {}, {"nodeSelector": {"pool": "x"}}])
                fields |= chance.choice([{}, {"annotations": {"nvlink-webhook.io/segment-size": "3"}}])
                fields |= {"intent": chance.choice([None, "required"]), "priority": chance.choice([0, 0, 5])}
                world.job(f"j{step}", size, chance.choice([size, size, 1]), at=leader.now, **fields)
            case "end" if gangs:
                for name in list(world.fabric.gangs[chance.choice(gangs)]):
                    world.remove(name)
            case "bind":
                world.bind()
            case "taint":
                world.node(node, node[0], taints=[{"key": "x", "effect": "NoSchedule"}])
            case "pool":
                world.node(node, chance.choice("abc"), {"pool": "x"})
            case "cordon":
                world.node(node, node[0], unschedulable=chance.random() < 0.5)
            case "ready":
                world.set_ready(node, chance.random() < 0.7)
            case "label":
                world.label(node, chance.choice([None, None, "uid-2"]))
            case "scale" if world.sizes:
                world.sizes[chance.choice(sorted(world.sizes))] = chance.randint(1, 6)
        for needs in {member.needs for member in world.fabric.members()}:
            for room in (Room(world.fabric), Room(world.fabric, When.EMPTY)):
                by_scan = {name for name, host in world.fabric.hosts.items() if room.takes(host, needs)}
                assert {name for each in room.by_clique(needs).values() for name in each} == by_scan
        timers, after = leader.timers, chance.choice([1, 1, 20])
        stale = {gang: each._replace(basis=each.basis._replace(pods=0)) for gang, each in timers.parked.items()}
        bare = replace(timers, parked=stale)
        afresh = plan_releases(world.fabric, world.sizes, bare, leader.now + after, WAIT).releases
        assert sorted((pod.name, pin) for pod, pin in leader.plan(after)) == sorted(
            (pod.name, pin) for pod, pin in afresh
        )
        world.apply(leader.last.releases)
