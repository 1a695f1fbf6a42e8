from dataclasses import replace

import pytest

from nvlink_webhook.config.flags import ConfigFile
from nvlink_webhook.config.resolution import resolve
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.model._events import Subject
from nvlink_webhook.model.claims import Devices
from nvlink_webhook.model.domains import Group
from nvlink_webhook.model.objects import ComputeDomain, Owner
from nvlink_webhook.offline import manifests
from nvlink_webhook.reconciler.domains._plan import plan_from_scratch
from nvlink_webhook.reconciler.domains._plan_types import DomainOptions
from nvlink_webhook.reconciler.domains.actions import Create, Delete, Evict, Mark, Wake
from nvlink_webhook.reconciler.domains.controller import most_urgent
from nvlink_webhook.reconciler.domains.observed import Observed
from tests.harness import objects

NAME = "nvcf-workload-config"
OPTED_OUT = resolve({NAME: ConfigFile(NAME, flags={"DisableNVLinkComputeDomain": True})})
OPTED_IN = resolve({NAME: ConfigFile(NAME, flags={"DisableNVLinkComputeDomain": False})})
INVALID = resolve({NAME: ConfigFile(NAME, error="broken")})
USER = PodRecord("worker", "pod-1", templates=(objects.TEMPLATE,))
BYSTANDER = PodRecord("other", "pod-2", templates=("rdma",))


def domain(name=objects.DOMAIN, template=objects.TEMPLATE, **metadata):
    return manifests.view(objects.domain(name, template, uid="uid-1", **metadata), ComputeDomain)


OURS = domain(labels=objects.OURS)
NVCAS = domain(annotations=objects.FROM_NVCA)
GOING = domain(labels=objects.OURS, deletionTimestamp="2026-01-01T00:00:00Z")
IN_USE = domain(labels=objects.OURS | {"nvlink-webhook.io/in-use": "true"})
LABELLED = {"uid-1": ["gb200-1"]}


def plan_after(seconds, observed, rules=None):
    """The plan for a state that has lasted this long."""
    rules = rules or DomainOptions()
    return plan_from_scratch(observed, plan_from_scratch(observed, {}, 1000, rules).timers, 1000 + seconds, rules)


def seen(*domains, enrolled=True, **fields):
    return Observed(enrolled, domains=domains, **fields)


# name: observed, for how long, then: actions, states, reports, revisit in
TABLE = {
    "enrolled": (seen(), 0, [Create], ["Missing"], [], None),
    "NVCA's turn": (seen(from_nvca=True), 9, [], ["Missing"], [], 1),
    "NVCA's turn is over": (seen(from_nvca=True), 10, [Create], ["Missing"], [], None),
    "a Pod ends NVCA's turn": (seen(from_nvca=True, pods=[USER]), 0, [Create], ["Missing"], [], None),
    "at rest": (seen(OURS), 999, [], ["Ready"], [], None),
    "in use": (seen(OURS, pods=[USER]), 999, [], ["Ready"], [], None),
    "not enrolled": (seen(enrolled=False, pods=[USER], config=INVALID), 0, [], [], [], None),
    "opted out from the start": (seen(config=OPTED_OUT), 0, [], [], [], None),
    "a late Pod after the opt-out": (seen(config=OPTED_OUT, pods=[USER]), 0, [Create], ["Missing"], [], None),
    "held": (seen(OURS, config=OPTED_OUT, pods=[USER]), 999, [], ["Draining"], ["DomainDraining"], None),
    "within the grace": (seen(OURS, config=OPTED_OUT), 29, [], ["Draining"], ["DomainDraining"], 1),
    "past the grace": (seen(OURS, config=OPTED_OUT), 30, [Delete], ["Draining"], ["DomainDraining"], None),
    "another claim": (
        seen(OURS, config=OPTED_OUT, pods=[BYSTANDER]),
        30,
        [Delete],
        ["Draining"],
        ["DomainDraining"],
        None,
    ),
    "a labelled Node": (seen(OURS, config=OPTED_OUT, nodes=LABELLED), 30, [], ["Draining"], ["DomainDraining"], 300),
    "a dead Node": (
        seen(OURS, config=OPTED_OUT, nodes=LABELLED),
        330,
        [Delete],
        ["Draining"],
        ["DomainDraining", "NodeLabelStuck"],
        None,
    ),
    "being deleted, and wanted": (seen(GOING), 0, [], ["Missing"], [], None),
    "being deleted, and unwanted": (seen(GOING, config=OPTED_OUT), 99, [], ["Draining"], [], None),
    "invalid config is no opt-out": (seen(config=INVALID), 0, [Create], ["Missing"], ["InvalidConfig"], None),
    "invalid config deletes nothing": (
        seen(OURS, enrolled=False, config=INVALID),
        999,
        [],
        ["Draining"],
        ["InvalidConfig"],
        None,
    ),
    "NVCA's, wanted": (seen(NVCAS), 999, [], ["Ready"], [], None),
    "NVCA's, opted out": (seen(NVCAS, config=OPTED_OUT), 30, [Delete], ["Draining"], ["DomainDraining"], None),
    "NVCA's, not enrolled": (seen(NVCAS, enrolled=False), 999, [], [], [], None),
    "NVCA's under another name": (
        seen(domain("x", "y", annotations=objects.FROM_NVCA), config=OPTED_OUT),
        99,
        [],
        [],
        [],
        None,
    ),
    "ours, no longer enrolled": (seen(OURS, enrolled=False), 30, [Delete], ["Draining"], ["DomainDraining"], None),
    "foreign, with our name": (seen(domain(template="x")), 0, [], ["Foreign"], ["ForeignDomain"], None),
    "foreign, with our template": (seen(domain("x")), 0, [], ["Foreign"], ["ForeignDomain"], None),
    "foreign, opted out": (seen(domain(), config=OPTED_OUT), 999, [], [], [], None),
    "foreign, unrelated": (seen(domain("x", "y")), 0, [Create], ["Missing"], [], None),
}


@pytest.mark.parametrize("case", TABLE)
def test_the_plan(case):
    observed, seconds, actions, states, reports, revisit_in = TABLE[case]
    plan = plan_after(seconds, observed)
    assert [type(action) for action in plan.actions if not isinstance(action, Mark)] == actions
    assert [each.state for each in plan.domains] == states
    assert [report.reason for report in plan.reports] == reports
    assert plan.revisit_in == revisit_in


def test_a_pod_that_comes_and_goes_restarts_the_grace():
    unused, used = seen(OURS, config=OPTED_OUT), seen(OURS, config=OPTED_OUT, pods=[USER])
    timers = {}
    for now, observed in [(0, unused), (20, used), (25, unused), (54, unused)]:
        plan = plan_from_scratch(observed, timers, now, DomainOptions())
        timers = plan.timers
    assert (plan.actions, plan.revisit_in) == ([], 1)


GROUPS = [Group("group", (name,)).domain() for name in "abc"]


def member(group, **fields):
    return PodRecord(f"pod-{group.name}", "pod-3", templates=(group.template,), **fields)


def test_groups_are_served_oldest_first_up_to_the_limit():
    a, b, c = GROUPS
    pods = [member(a, created="3"), member(b, created="2"), member(c, created="1")]
    plan = plan_after(
        0, seen(domain(c.name, c.template, labels=objects.OURS), pods=pods), DomainOptions(max_group_domains=2)
    )
    assert [action.domain.name for action in plan.actions if isinstance(action, Create)] == [objects.DOMAIN, b.name]
    assert [(report.reason, report.about.name) for report in plan.reports] == [("DomainLimitReached", pods[0].name)]


@pytest.mark.parametrize(
    ("fields", "woken"),
    [
        ({}, True),
        ({"created": "5"}, True),
        ({"created": "6"}, False),
        ({"awaited": ()}, False),
        ({"woken_for": "t"}, False),
        ({"woken_for": "old"}, True),
    ],
)
def test_a_pod_is_woken_once_and_only_if_it_waits_for_a_late_template(fields, woken):
    pod = replace(USER, **{"awaited": USER.templates, "created": "4", **fields})
    plan = plan_after(0, seen(IN_USE, pods=[pod], templates={objects.TEMPLATE: Devices((), uid="t", created="5")}))
    assert [type(action) for action in plan.actions] == [Wake] * woken


def test_a_held_domain_returns_in_a_namespace_that_lost_its_label():
    assert plan_after(0, seen(OURS, enrolled=False, pods=[USER])).still_served
    plan = plan_after(0, seen(enrolled=False, pods=[USER], was_served=True))
    assert ([type(each) for each in plan.actions], plan.still_served) == ([Create], True)
    assert not plan_after(0, seen(enrolled=False, was_served=True)).still_served


def test_a_domain_that_the_cache_does_not_show_yet_is_not_made_again_and_counts_towards_the_limit():
    a, b, c = GROUPS
    observed = seen(OURS, pods=[member(a, created="1"), member(b, created="2")], creating={b.name, c.name})
    plan = plan_after(0, observed, DomainOptions(max_group_domains=2))
    assert (plan.actions, [each.reason for each in plan.reports]) == ([], ["DomainLimitReached"])


def test_a_domain_of_ours_with_the_wrong_template_is_replaced():
    plan = plan_after(30, seen(domain(template="x", labels=objects.OURS)))
    assert ([type(each) for each in plan.actions], [each.reason for each in plan.reports]) == (
        [Delete],
        ["DomainDraining"],
    )


@pytest.mark.parametrize(
    ("observed", "values"),
    [
        (seen(OURS, pods=[USER]), ["true"]),
        (seen(NVCAS, pods=[USER]), ["true"]),
        (seen(IN_USE, pods=[USER]), []),
        (seen(IN_USE), [None]),
        (seen(domain(), pods=[USER]), []),
        (
            seen(
                domain(labels={"nvlink-webhook.io/in-use": "true"}, annotations=objects.FROM_NVCA),
                enrolled=False,
                pods=[USER],
            ),
            [None],
        ),
    ],
)
def test_our_domains_are_labelled_while_in_use(observed, values):
    assert [action.value for action in plan_after(0, observed).actions] == values


UNTIL = "nvlink-webhook.io/evict-until"
RECORDED = domain(labels=IN_USE.metadata.labels, annotations={UNTIL: "5"})
OWNED = replace(USER, created="5", owner=Owner(kind="Job", controller=True))


@pytest.mark.parametrize(
    ("observed", "seconds", "actions"),
    [
        (seen(IN_USE, config=OPTED_OUT, pods=[OWNED]), 29, []),
        (seen(IN_USE, config=OPTED_OUT, pods=[OWNED]), 30, [Mark]),
        (seen(RECORDED, config=OPTED_OUT, pods=[OWNED]), 29, []),
        (seen(RECORDED, config=OPTED_OUT, pods=[OWNED]), 30, [Evict]),
        (seen(RECORDED, config=OPTED_OUT, pods=[replace(OWNED, created="6")]), 30, []),
        (seen(RECORDED, config=OPTED_OUT, pods=[replace(OWNED, owner=None)]), 30, []),
        (seen(RECORDED, config=OPTED_OUT, pods=[replace(OWNED, terminating=True)]), 30, []),
        (seen(RECORDED, config=OPTED_OUT, pods=[OWNED], enrolled=False), 30, []),
        (seen(RECORDED, config=INVALID, pods=[OWNED]), 30, []),
        (seen(RECORDED, pods=[OWNED]), 298, []),
        (seen(RECORDED, pods=[OWNED]), 300, [Mark]),
        (seen(RECORDED, config=OPTED_IN, pods=[OWNED]), 29, []),
        (seen(RECORDED, config=OPTED_IN, pods=[OWNED]), 30, [Mark]),
        (seen(RECORDED, config=OPTED_OUT, pods=[replace(OWNED, templates=(), incomplete=True)]), 30, []),
    ],
)
def test_who_is_evicted(observed, seconds, actions):
    rules = DomainOptions(evict=True)
    timers = plan_after(seconds, observed, rules).timers
    assert [
        type(action) for action in plan_from_scratch(observed, timers, 1000 + seconds + (seconds >= 30), rules).actions
    ] == actions
    assert Evict not in [type(action) for action in plan_after(999, observed).actions]


def test_a_domain_made_during_an_opt_out_evicts_nobody():
    (create,) = plan_after(0, seen(config=OPTED_OUT, pods=[OWNED]), DomainOptions(evict=True)).actions
    assert create.evict_until < "2000"


def test_a_pod_that_awaits_two_templates_is_woken_once():
    templates = {group.template: Devices((), uid=group.name, created="5") for group in GROUPS[:2]}
    pod = PodRecord("pod", "pod-1", templates=tuple(templates), awaited=tuple(templates), created="4")

    def wakes(pod):
        return [each for each in plan_after(0, seen(pods=[pod], templates=templates)).actions if isinstance(each, Wake)]

    (wake,) = wakes(pod)
    assert wakes(replace(pod, woken_for=wake.template_uid)) == []


def test_in_a_busy_namespace_new_domains_come_first_and_refused_ones_last():
    wakes = [Wake(Subject.pod(replace(USER, name=str(n))), "t") for n in range(300)]
    new, refused = Create(GROUPS[0]), Create(GROUPS[1])
    chosen = most_urgent([*wakes, refused, new], {refused})
    assert (chosen[0], refused in chosen) == (new, False)
