"""The chain of evidence between a Pod and IMEX: each broken link is named, and a slow one raises no alarm."""

import random

import pytest

from nvlink_webhook.fabric._inquiry import (
    Daemon,
    Daemons,
    DaemonsOf,
    Failure,
    FailuresIn,
    Inquiry,
    IsHostManaged,
    WarningsIn,
)
from nvlink_webhook.fabric._missing import OVERDUE
from nvlink_webhook.fabric._verdict import STALLED, judge, judge_alone
from nvlink_webhook.model._timing import SETTLE
from nvlink_webhook.model.domains import Group
from nvlink_webhook.policy.settings import Policy
from tests.harness import objects
from tests.harness.fabrics import NAMESPACE, START, World, key

EARLY, SETTLED = 1, SETTLE + 1
DRIVER_MANAGED = {IsHostManaged(): False}
SECOND_DOMAIN = (Group("group", ("b",)).domain().name,) * 2


def look(world, after=SETTLED, answers=DRIVER_MANAGED):
    inquiry = Inquiry(START + after, answers=answers)
    return judge(key("j"), world.fabric, world.sizes, inquiry), inquiry


def summary(world, after=SETTLED, answers=DRIVER_MANAGED):
    verdict, _ = look(world, after, answers)
    return verdict.health, [each.code for each in verdict.findings]


def message(world, answers=DRIVER_MANAGED):
    return str(look(world, answers=answers)[0].findings[0])


@pytest.fixture
def running():
    world = World(a=3)
    world.running("j", "a-0", "a-1")
    return world


@pytest.fixture
def starting():
    """One Pod runs, and the other is bound to a-1 and has not started."""
    world = World(a=3)
    world.bound("j", "a-0", "a-1")
    world.start("j-0")
    return world


def not_started(world, pod, _node):
    world.change(pod, "status", phase="Pending")


def no_channel(world, pod, _node):
    world.change(pod, "spec", resourceClaims=[], containers=[objects.container(gpus=4)])


def other_clique(world, _pod, node):
    world.node(node, "b")


LINKS = {
    "not started": not_started,
    "no channel": no_channel,
    "no node": lambda world, pod, _: world.change(pod, "spec", nodeName=None),
    "no Pod": lambda world, pod, _: world.remove(pod),
    "terminating": lambda world, pod, _: world.terminate(pod, by=START + 30),
    "node not ready": lambda world, _, node: world.set_ready(node, False),
    "node deleted": lambda world, _, node: world.fabric.put_node(node, None),
    "no label": lambda world, _, node: world.label(node, None),
    "another label": lambda world, _, node: world.label(node, "uid-2"),
    "no entry": lambda world, _, node: world.list_node(node, None),
    "entry not ready": lambda world, _, node: world.list_node(node, "NotReady"),
    "domain not ready": lambda world, *_: world.domain(not_ready=True),
    "domain replaced": lambda world, *_: world.domain("uid-2"),
    "domain deleted": lambda world, *_: world.fabric.put_domain(NAMESPACE, objects.DOMAIN, None),
    "another domain of ours": lambda world, pod, _: world.move_to_domain(pod, *SECOND_DOMAIN),
    "a domain of its own": lambda world, pod, _: world.move_to_domain(pod, "own", "own-channel"),
    "another clique": other_clique,
}


@pytest.mark.parametrize("link", LINKS)
def test_a_gang_with_any_one_link_broken_is_never_whole(link):
    for seed in range(10):
        chance, world = random.Random(f"{link} {seed}"), World(a=18, b=2)
        nodes = chance.sample([f"a-{number}" for number in range(18)], chance.randint(2, 18))
        world.running("j", *nodes, intent=chance.choice([None, "required", "any"]))
        answers = chance.choice([{}, DRIVER_MANAGED, {IsHostManaged(): True}, {DaemonsOf("uid-1"): Daemons(None)}])
        times = [0, SETTLE, OVERDUE, STALLED, *(chance.expovariate(1 / 300) for _ in range(4))]
        assert {summary(world, after, answers)[0] for after in times} == {"Whole"}, seed

        number = chance.randrange(len(nodes))
        LINKS[link](world, f"j-{number}", nodes[number])
        assert "Whole" not in {summary(world, after, answers)[0] for after in times}, seed


@pytest.mark.parametrize(
    ("link", "code", "cause"),
    [
        ("no label", "ImexMissing", "its node a-1 has lost the label of ComputeDomain nvcf-cd-index-0"),
        ("another label", "ImexMissing", "resource.nvidia.com/computeDomain of another ComputeDomain"),
        ("no entry", "ImexMissing", "no IMEX daemon of ComputeDomain nvcf-cd-index-0 is at work on a-1"),
        ("entry not ready", "DomainNotReady", "is not ready on a-1"),
        ("node not ready", "NodeNotReady", "node a-1 is not ready"),
    ],
)
def test_a_broken_link_is_named_once_it_has_lasted_for_a_gang_and_a_lone_pod_alike(running, link, code, cause):
    LINKS[link](running, "j-1", "a-1")
    assert (summary(running, EARLY), summary(running)) == (("Starting", []), ("NoNVLink", [code]))
    assert cause in message(running)

    world = World(a=2)
    world.lone_pod("alone", "a-1")
    LINKS[link](world, "alone", "a-1")
    early, settled = (
        judge_alone(world.fabric.member(NAMESPACE, "alone"), world.fabric, Inquiry(START + after))
        for after in (EARLY, SETTLED)
    )
    assert (early, [(each.finding.code, cause in each.finding.message) for each in settled]) == ([], [(code, True)])


@pytest.mark.parametrize(
    ("daemons", "cause"),
    [
        (Daemons(None), "NVIDIA's controller has made no DaemonSet for it"),
        (
            Daemons("dra/daemon", failure=Failure("DaemonSet", "daemon", "exceeded quota", START)),
            "DaemonSet dra/daemon has no Pod there, and says: exceeded quota",
        ),
        (
            Daemons("dra/daemon", {"a-1": Daemon("dra/daemon-x", "in ImagePullBackOff", START)}),
            "the daemon's Pod dra/daemon-x is in ImagePullBackOff",
        ),
    ],
)
def test_a_pod_that_waits_for_its_daemon_is_told_why_there_is_none(starting, daemons, cause):
    starting.label("a-1", "uid-1")
    answers = {DaemonsOf("uid-1"): daemons}
    assert summary(starting, answers=answers) == ("NoNVLink", ["ImexMissing"])
    assert message(starting, answers).startswith("Pod j-1 cannot start")
    assert cause in message(starting, answers)


def test_a_report_dates_a_daemons_restart_by_its_pod(running):
    running.list_node("a-1", "NotReady")
    answers = {DaemonsOf("uid-1"): Daemons("dra/daemon", {"a-1": Daemon("dra/daemon-x", "not ready", START + 1000)})}
    assert summary(running, 1000 + EARLY, answers) == ("Starting", [])
    assert summary(running, 1000 + SETTLED, answers) == ("NoNVLink", ["DomainNotReady"])


def test_a_pod_that_waits_for_a_volume_or_an_image_is_not_blamed_on_nvlink(starting):
    assert summary(starting, 10 * OVERDUE) == ("Starting", [])
    starting.start("j-1")
    not_started(starting, "j-1", "a-1")
    assert summary(starting, 10 * OVERDUE) == ("Starting", [])


def test_a_gang_whose_pods_all_hang_in_terminating_keeps_its_verdict(running):
    for pod in ("j-0", "j-1"):
        running.terminate(pod, by=START + 100)
    assert summary(running, 100 + EARLY) == ("Stopping", [])
    assert summary(running, 100 + SETTLED) == ("Incomplete", ["StuckTerminating"])
    running.set_ready("a-0", False)
    assert summary(running, 100 + SETTLED)[1][0] == "NodeNotReady"
    assert "node a-0 is not ready, and Pod j-0 hangs in Terminating there" in message(running)


@pytest.mark.parametrize(
    ("answer", "note"), [(True, "HostManagedImex"), (None, "CheckSkipped")], ids=["host-managed", "not readable"]
)
def test_where_no_label_or_entry_need_exist_the_verdict_says_what_it_cannot_know(answer, note):
    world = World(a=2)
    world.bound("j", "a-0", "a-1")
    for pod in ("j-0", "j-1"):
        world.change(pod, "status", phase="Running")
    verdict, inquiry = look(world, answers={IsHostManaged(): answer})
    assert (verdict.health, verdict.faults, list(inquiry.notes)) == ("Unknown", (), [note])


@pytest.mark.parametrize(
    ("failure", "is_quoted"),
    [
        (Failure("Job", "j", "exceeded quota", START), True),
        (Failure("Job", "j-2", "exceeded quota", START), False),
        (Failure("Job", "j", "exceeded quota", START - 60), False),
    ],
    ids=["its owner", "another Job", "before its last Pod"],
)
def test_missing_pods_are_a_fault_if_their_owner_fails_and_are_not_awaited_for_ever(failure, is_quoted):
    world = World(a=4)
    world.running("j", "a-0", "a-1", size=4)
    answers = {FailuresIn(NAMESPACE): (failure,)}
    assert summary(world, EARLY, answers) == ("Starting", [])
    verdict, _ = look(world, SETTLED, answers)
    assert (verdict.health, verdict.idle_gpus) == (("Incomplete", 8) if is_quoted else ("Starting", 0))
    verdict, inquiry = look(world, OVERDUE, answers)
    (said,) = [*verdict.findings, *(note.finding for note in inquiry.notes.values())]
    assert (verdict.health, said.code, "exceeded quota" in said.message) == ("Incomplete", "GangIncomplete", is_quoted)
    assert verdict.idle_gpus == 8


def test_a_gang_of_unknown_size_is_incomplete_while_its_controller_fails():
    world = World(a=4)
    world.policy = Policy(gang_labels=("run",))
    world.running("j", "a-0", "a-1", size=4, labels={"run": "1"})
    (gang,) = world.fabric.gangs

    def health(*failures, after=SETTLED):
        inquiry = Inquiry(START + after, answers={FailuresIn(NAMESPACE): failures})
        return judge(gang, world.fabric, world.sizes, inquiry).health

    failure = Failure("Job", "j", "exceeded quota", START)
    assert (health(), health(failure), health(failure, after=3600)) == ("Whole", "Incomplete", "Whole")


def test_the_reconciler_dates_a_lost_pod_by_when_it_saw_it_go(running):
    running.remove("j-1")
    first = Inquiry(START + 86400, first_seen={})
    assert judge(key("j"), running.fabric, running.sizes, first).health == "Starting"
    later = Inquiry(first.now + OVERDUE, first_seen=first.doubts)
    assert judge(key("j"), running.fabric, running.sizes, later).health == "Incomplete"


def test_a_plugin_that_sets_no_label_is_known_by_the_kubelets_event(starting):
    event = Failure("Pod", "j-1", "no such driver", START + 5)
    answers = {WarningsIn(NAMESPACE, "FailedPrepareDynamicResources"): (event,)}
    assert summary(starting, 61, answers) == ("NoNVLink", ["ClaimNotPrepared"])
    assert summary(starting, 61, dict.fromkeys(answers, (event._replace(name="j-0"),))) == ("Starting", [])


def test_a_running_pod_is_told_to_restart_only_where_that_can_bring_its_daemon_back(running):
    running.list_node("a-1", None)
    (fault,) = look(running)[0].faults
    assert (fault.restart, fault.command[:2]) == (False, ("kubectl", "describe"))
    running.label("a-1", None)
    assert look(running)[0].faults[0].restart


@pytest.mark.parametrize(
    ("answers", "health"),
    [
        ({}, "Starting"),
        ({DaemonsOf("uid-1"): Daemons("dra/d", {"a-1": Daemon("dra/d-x", "ready", START)})}, "Starting"),
        ({DaemonsOf("uid-1"): Daemons("dra/d", failure=Failure("DaemonSet", "d", "quota", START))}, "NoNVLink"),
        ({WarningsIn(NAMESPACE, "ImexMissing"): (Failure("Job", "j", "no IMEX", START + 60),)}, "NoNVLink"),
    ],
    ids=["no sign", "a daemon that is still ready", "its DaemonSet fails", "the reconciler has said so"],
)
def test_a_report_dates_a_lost_entry_in_a_domain_that_was_just_written_by_other_signs(running, answers, health):
    running.list_node("a-1", None)
    domain = running.fabric.domains_by_uid["uid-1"]
    running.fabric.put_domain(NAMESPACE, domain.name, domain._replace(written_at=START + 1000))
    assert summary(running, 1000 + EARLY, answers)[0] == health


@pytest.mark.parametrize(
    ("domain", "annotations", "cause"),
    [
        (SECOND_DOMAIN, {}, "--domain-scope, --gang-labels or --extra-gangs changed"),
        (SECOND_DOMAIN, {"nvlink-webhook.io/channels": "all"}, "differ (none, nvlink-webhook.io/channels: all)"),
        (("own", "own-channel"), {}, "some bring a channel of their own"),
    ],
)
def test_the_remedy_for_two_domains_names_the_cause(running, domain, annotations, cause):
    running.move_to_domain("j-1", *domain)
    running.change("j-1", "metadata", annotations=running.pods["j-1"]["metadata"]["annotations"] | annotations)
    assert (summary(running), cause in message(running)) == (("NoNVLink", ["DomainSplit"]), True)


def test_a_heartbeat_changes_no_record_of_a_node(running):
    before = running.fabric.hosts["a-0"]
    running.set_ready("a-0", True, at=START + 10)
    assert running.fabric.hosts["a-0"] == before
