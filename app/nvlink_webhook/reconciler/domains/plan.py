"""Turns what was observed in a namespace into a plan: the writes to make and the Events to post.

A namespace should have the default domain, unless it opted out, and each domain of ours that an unfinished Pod refers
to. These are the "wanted" domains.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from nvlink_webhook.model import domains, names
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.domains import Domain
from nvlink_webhook.model.notices import some
from nvlink_webhook.model.objects import ComputeDomain
from nvlink_webhook.policy.rules import sub_node_notice
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.reconciler.domains.actions import Action, Create, Delete, Event, Mark, Subject, Wake
from nvlink_webhook.reconciler.domains.eviction import NOBODY, plan_evictions
from nvlink_webhook.reconciler.domains.observed import Claimant, Observed


class State(StrEnum):
    READY = "Ready"
    DRAINING = "Draining"
    MISSING = "Missing"
    FOREIGN = "Foreign"


@dataclass(frozen=True)
class DomainOptions:
    delete_grace: float = 30
    node_label_timeout: float = 300
    max_group_domains: int = 1000
    evict: bool = False
    gpus: Policy = field(default_factory=Policy)
    """Only for counting stranded GPUs. What to create follows from the Pods alone."""


@dataclass(frozen=True, slots=True)
class DomainState:
    """One domain that we manage or want, and the Pods that use it."""

    name: str
    state: State
    pods: list[Claimant]


@dataclass
class Plan:
    actions: list[Action] = field(default_factory=list)
    reports: list[Event] = field(default_factory=list)
    domains: list[DomainState] = field(default_factory=list)
    timers: dict[str, float] = field(default_factory=dict)
    """When each wait began. Pass them to the next plan. Without them, it starts each wait again."""
    revisit_in: float | None = None
    stranded_gpus: int = 0
    still_served: bool = False
    """The namespace has lost its label, and Pods there still use our domains. Pass it on as `was_served`."""


def make_plan(observed: Observed, timers: Mapping[str, float], now: float, rules: DomainOptions) -> Plan:
    return _Planner(observed, timers, now, rules).run()


class _Planner:
    def __init__(self, observed: Observed, timers: Mapping[str, float], now: float, rules: DomainOptions) -> None:
        self.observed, self.timers, self.now, self.rules = observed, timers, now, rules
        self.plan = Plan()
        # In a namespace that is not enrolled, leave a domain that NVCA created to NVCA.
        is_ours = domains.is_ours if observed.enrolled else domains.created_by_us
        self.ours = {each.metadata.name: each for each in observed.domains if is_ours(each)}
        self.wants_default = observed.enrolled and not observed.config.opted_out
        self.evicts = rules.evict and observed.enrolled and observed.config.opted_out
        self.users = observed.users()

    def run(self) -> Plan:
        # In a namespace that lost its label, keep serving the Pods that still use our domains.
        # In one that never had it, create nothing.
        if not self.observed.enrolled and (self.ours or self.observed.was_served):
            self.plan.still_served = bool(self._wanted())
        if self.observed.enrolled or self.ours or self.plan.still_served:
            self._report_config()
            self._provide(self._wanted())
            for domain in self.ours.values():
                self._keep_or_remove(domain)
            for pod in self.observed.pods:
                self._wake(pod)
        for domain in self.observed.domains:
            self._mark(domain)
        return self.plan

    def _mark(self, domain: ComputeDomain) -> None:
        """Keep the in-use label current, and remove the eviction annotation once the opt-out has ended.

        The chart's admission policy refuses to delete a domain that has the label.
        """
        metadata, config = domain.metadata, self.observed.config
        if metadata.deletion_timestamp:
            return
        in_use = "true" if metadata.name in self.ours and domain.template in self.users else None
        if metadata.label(names.IN_USE_LABEL) != in_use:
            self.plan.actions.append(Mark(Subject.of(domain), "labels", names.IN_USE_LABEL, in_use))
        if metadata.annotation(names.EVICT_UNTIL_ANNOTATION) and not (config.opted_out or config.error):
            self.plan.actions.append(Mark(Subject.of(domain), "annotations", names.EVICT_UNTIL_ANNOTATION, None))

    def _report_config(self) -> None:
        config = self.observed.config
        found = [(file, Code.CONFIG_WARNING, str(notice)) for file, notice in config.warnings]
        if config.source and config.error:
            message = f"{config.error}; until it is fixed, Pods that need a patch are denied and no domain is deleted"
            found.append((config.source, Code.INVALID_CONFIG, message))
        for file, reason, message in found:
            about = Subject(
                "v1" if file.kind == "ConfigMap" else names.MINI_SERVICE_API_VERSION, file.kind, file.name, file.uid
            )
            self.plan.reports.append(Event(about, reason, message, warning=True, topic=message))

    def _wanted(self) -> list[Domain]:
        referenced = filter(None, map(domains.for_template, self.users))
        default = [domains.DEFAULT] if self.wants_default else []
        return list(dict.fromkeys([*default, *referenced]))

    def _provide(self, wanted: list[Domain]) -> None:
        """Create the wanted domains that are missing, up to the limit, and report those that someone else holds."""
        by_name = {each.metadata.name: each for each in self.observed.domains}
        by_template = {each.template: each for each in self.observed.domains}
        room = self.rules.max_group_domains - len((self.ours.keys() | self.observed.creating) - {domains.DEFAULT.name})
        refused = []
        for domain in wanted:
            pods = self.users.get(domain.template, [])
            holder = by_name.get(domain.name) or by_template.get(domain.template)
            if holder is None:
                self.plan.domains.append(DomainState(domain.name, State.MISSING, pods))
                if domain.name in self.observed.creating:
                    continue
                if domain is not domains.DEFAULT:
                    if room <= 0:
                        refused.append(pods[0])
                        continue
                    room -= 1
                self.plan.actions.append(Create(domain, bool(pods), NOBODY if self.evicts else None))
            elif holder.metadata.name not in self.ours:
                self.plan.domains.append(DomainState(holder.metadata.name, State.FOREIGN, pods))
                if self.observed.enrolled:
                    self._report_foreign(holder, domain)
        if refused:
            message = (
                f"This namespace has reached its limit of {self.rules.max_group_domains} group domains, so "
                f"{len(refused)} group(s) wait for one, this Pod's first; end other groups or raise --max-group-domains"
            )
            self.plan.reports.append(Event(Subject.pod(refused[0]), Code.DOMAIN_LIMIT_REACHED, message, warning=True))

    def _wake(self, pod: Claimant) -> None:
        """Wake a Pod that has no claim yet because it was created before its template.

        The Pod's annotation holds one template's uid. If it waits for several, use the newest, or each plan would
        rewrite the annotation for another one.
        """
        ours = (self.observed.templates.get(name) for name in pod.awaited if domains.for_template(name))
        late = [template for template in ours if template and pod.created <= template.created]
        if late:
            newest = max(late, key=lambda template: (template.created, template.uid))
            if pod.woken_for != newest.uid:
                self.plan.actions.append(Wake(Subject.pod(pod), newest.uid))

    def _report_foreign(self, holder: ComputeDomain, wanted: Domain) -> None:
        name = holder.metadata.name
        if holder.template == wanted.template:
            effect = f"holds the template {wanted.template}, so Pods join it"
        else:
            effect = f"holds our name but not the template {wanted.template}, so Pods that claim it stay Pending"
        message = f"ComputeDomain {name} is not ours and is left alone. It {effect}; delete it to let us make our own"
        self.plan.reports.append(Event(Subject.of(holder), Code.FOREIGN_DOMAIN, message, warning=True))

    def _keep_or_remove(self, domain: ComputeDomain) -> None:
        pods = self.users.get(domain.template, [])
        wanted = bool(pods) or (self.wants_default and domain.template == domains.DEFAULT.template)
        if domain.metadata.deletion_timestamp:  # a wanted one is made anew once this one is gone
            state = State.MISSING if wanted else State.DRAINING
        elif wanted and self.wants_default:
            state = State.READY
        else:
            state = State.DRAINING
            if pods:
                self._report_holders(domain, pods)
                if self.evicts:
                    actions, reports = plan_evictions(domain, pods, self.rules.delete_grace, self._has_waited)
                    self.plan.actions += actions
                    self.plan.reports += reports
            elif not self.observed.config.error:
                self._remove(domain)
        self.plan.domains.append(DomainState(domain.metadata.name, state, pods))
        self._count_stranded(domain, pods)

    def _count_stranded(self, domain: ComputeDomain, pods: list[Claimant]) -> None:
        """Count the GPUs that small Pods strand, and post an Event about them.

        The webhook warned of this too, but that warning went to the Pods' controller, where nobody reads it.
        """
        size = self.rules.gpus.gpus_per_node
        counts = {pod.name: self.observed.gpus(pod, self.rules.gpus) for pod in pods if pod.bound}
        small = {name: count for name, count in counts.items() if 0 < count < size}
        if small:
            self.plan.stranded_gpus += sum(size - count for count in small.values())
            if not self.observed.config.opted_out:
                name, count = next(iter(small.items()))
                notice = sub_node_notice(f"Pod {name}", count, size)
                self.plan.reports.append(Event(Subject.of(domain), Code.GPUS_STRANDED, str(notice), warning=True))

    def _report_holders(self, domain: ComputeDomain, pods: list[Claimant]) -> None:
        cause = f"{names.OPT_OUT_FLAG} is true" if self.observed.enrolled else "The namespace is no longer enrolled"
        message = (
            f"{cause}, but ComputeDomain {domain.metadata.name} stays while {len(pods)} Pod(s) hold it: "
            f"{some([pod.name for pod in pods], 20)}. Restart them to free their channels"
        )
        self.plan.reports.append(Event(Subject.of(domain), Code.DOMAIN_DRAINING, message, topic="held"))

    def _remove(self, domain: ComputeDomain) -> None:
        about, grace = Subject.of(domain), self.rules.delete_grace
        message = f"No Pod uses ComputeDomain {about.name}; it will be deleted if none does for {grace:g} s"
        self.plan.reports.append(Event(about, Code.DOMAIN_DRAINING, message, topic="unused"))
        if not self._has_waited(about.uid, grace):
            return
        if nodes := self.observed.nodes.get(about.uid):
            if not self._has_waited(about.uid, grace + self.rules.node_label_timeout):
                return
            message = (
                f"Node(s) {some(sorted(nodes))} still carry the label of ComputeDomain {about.name} after "
                f"{self.rules.node_label_timeout:g} s with no Pod, so it is deleted anyway; check their health"
            )
            self.plan.reports.append(Event(about, Code.NODE_LABEL_STUCK, message, warning=True))
        self.plan.actions.append(Delete(about))

    def _has_waited(self, timer: str, seconds: float) -> bool:
        """Whether the timer has run for `seconds`. Start it if it is new, and ask for a revisit if time is left."""
        self.plan.timers[timer] = started = self.timers.get(timer, self.now)
        left = started + seconds - self.now
        if left > 0:
            self.plan.revisit_in = min(left, self.plan.revisit_in or left)
        return left <= 0
