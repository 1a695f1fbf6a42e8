import pytest

from nvlink_webhook.policy import manifests
from nvlink_webhook.policy.config import WorkloadConfig
from nvlink_webhook.policy.flags import ConfigFile
from nvlink_webhook.policy.objects import ComputeDomain
from nvlink_webhook.reconciler.actions import Create, Delete
from nvlink_webhook.reconciler.observed import Claimant, Observed
from nvlink_webhook.reconciler.plan import Rules, make_plan
from tests.harness import objects

OPTED_OUT = WorkloadConfig(ConfigFile("nvcf-workload-config", flags={"DisableNVLinkComputeDomain": True}))
INVALID = WorkloadConfig(ConfigFile("nvcf-workload-config", error="broken"))
USER = Claimant("worker", "pod-1", (objects.TEMPLATE,))
BYSTANDER = Claimant("other", "pod-2", ("rdma",))


def domain(name=objects.DOMAIN, template=objects.TEMPLATE, **metadata):
    return manifests.view(objects.domain(name, template, uid="uid-1", **metadata), ComputeDomain)


OURS = domain(labels=objects.OURS)
NVCAS = domain(annotations=objects.FROM_NVCA)
GOING = domain(labels=objects.OURS, deletionTimestamp="2026-01-01T00:00:00Z")
LABELLED = {"uid-1": ["gb200-1"]}


def plan_after(seconds, observed, rules=None):
    """The plan for a state that has lasted this long."""
    rules = rules or Rules()
    return make_plan(observed, make_plan(observed, {}, 1000, rules).timers, 1000 + seconds, rules)


def seen(*domains, enrolled=True, **fields):
    return Observed(enrolled, domains=domains, **fields)


# name: observed, for how long, then: actions, states, reports, revisit in
TABLE = {
    "enrolled": (seen(), 0, [Create], ["Missing"], [], None),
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
    assert [type(action) for action in plan.actions] == actions
    assert [each.state for each in plan.domains] == states
    assert [report.reason for report in plan.reports] == reports
    assert plan.revisit_in == revisit_in


def test_a_pod_that_comes_and_goes_restarts_the_grace():
    unused, used = seen(OURS, config=OPTED_OUT), seen(OURS, config=OPTED_OUT, pods=[USER])
    timers = {}
    for now, observed in [(0, unused), (20, used), (25, unused), (54, unused)]:
        plan = make_plan(observed, timers, now, Rules())
        timers = plan.timers
    assert (plan.actions, plan.revisit_in) == ([], 1)
