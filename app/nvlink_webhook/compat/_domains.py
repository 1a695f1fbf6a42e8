"""Released forms of the plan for domains. These still estimate stranded GPUs from a namespace's Pods alone."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.model._events import Event, Subject
from nvlink_webhook.model._findings import warning
from nvlink_webhook.model.claims import Choice, DeviceRequest, Devices, ResourceClaim, ResourceClaimTemplate, devices_of
from nvlink_webhook.model.codes import Code
from nvlink_webhook.policy.gpus import claimed_gpus
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.policy.warnings import sub_node_notice
from nvlink_webhook.reconciler.domains._index import NamespaceIndex
from nvlink_webhook.reconciler.domains._plan import plan_from_scratch
from nvlink_webhook.reconciler.domains._plan_types import DomainOptions, DomainPlan, DomainState
from nvlink_webhook.reconciler.domains._template_plan import Wish, plan_template
from nvlink_webhook.reconciler.domains._trimming import domains_named_in
from nvlink_webhook.reconciler.domains.actions import Action
from nvlink_webhook.reconciler.domains.observed import Observed, Stance, TemplateState


@dataclass
class Plan:
    actions: list[Action] = field(default_factory=list)
    reports: list[Event] = field(default_factory=list)
    domains: list[DomainState] = field(default_factory=list)
    timers: dict[str, float] = field(default_factory=dict)
    revisit_in: float | None = None
    stranded_gpus: int = 0
    still_served: bool = False

    def counts(self) -> Counter[str]:
        counts = DomainPlan(domains=self.domains).counts()
        counts["stranded"] = self.stranded_gpus
        return counts


@dataclass
class PartPlan(Plan):
    wanted: bool = False
    wish: Wish | None = None


def make_plan(observed: Observed, timers: Mapping[str, float], now: float, rules: DomainOptions) -> Plan:
    plan = Plan(**vars(plan_from_scratch(observed, timers, now, rules)))
    for state in NamespaceIndex.of(observed).states():
        _add_stranded(plan, state, Stance(observed.enrolled, observed.config), rules.gpus)
    return plan


def plan_part(
    part: TemplateState, stance: Stance, served: bool, timers: Mapping[str, float], now: float, rules: DomainOptions
) -> PartPlan:
    plan = PartPlan(**vars(plan_template(part, stance, served, timers, now, rules)))
    _add_stranded(plan, part, stance, rules.gpus)
    return plan


class Inventory(NamespaceIndex):
    def __init__(self, policy: Policy, nodes_of: Callable[[str], Sequence[str]]) -> None:
        super().__init__(nodes_of)


def gpus_of(pod: PodRecord, templates: Mapping[str, Devices], claims: Mapping[str, Devices], policy: Policy) -> int:
    found = [*map(templates.get, pod.templates), *map(claims.get, pod.claims)]
    return pod.gpus + claimed_gpus(filter(None, found), policy)


def trim_devices(source: ResourceClaim | ResourceClaimTemplate, policy: Policy) -> Devices:
    gpus = claimed_gpus([devices_of(source)], policy)
    requests = (DeviceRequest("gpus", (Choice(min(policy.gpu_device_classes), gpus),)),) if gpus else ()
    return replace(domains_named_in(source), requests=requests)


def _add_stranded(plan: Plan, state: TemplateState, stance: Stance, policy: Policy) -> None:
    alone = (pod for pod in state.pods if pod.node and not pod.sharing)
    counts = ((pod.name, gpus_of(pod, state.templates, state.claims, policy)) for pod in alone)
    small = [(name, count) for name, count in counts if 0 < count < policy.gpus_per_node]
    for domain in filter(stance.is_ours, state.domains) if small else ():
        plan.stranded_gpus += sum(policy.gpus_per_node - count for _, count in small)
        if not stance.config.opted_out:
            said = sub_node_notice(f"Pod {small[0][0]}", small[0][1], policy.gpus_per_node)
            plan.reports.append(Event(Subject.of(domain), warning(Code.GPUS_STRANDED, str(said))))
