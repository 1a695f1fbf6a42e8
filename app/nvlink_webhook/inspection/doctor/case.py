"""All that has been read about the Pod of `doctor --pod`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from nvlink_webhook.inspection.findings import Finding, Severity
from nvlink_webhook.inspection.gangs import Judging, decision_now, owed_a_channel
from nvlink_webhook.inspection.installation import Installations
from nvlink_webhook.inspection.snapshot import Contents, Snapshot
from nvlink_webhook.inspection.views import AffinityTerm, Event, Quota
from nvlink_webhook.model import domains, names
from nvlink_webhook.model.claims import Resolved
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.notices import some
from nvlink_webhook.model.pod import Pod, PodClaim
from nvlink_webhook.model.scheduling import Node, PodScheduling
from nvlink_webhook.placement.gangs import Gang
from nvlink_webhook.placement.matching import may_use
from nvlink_webhook.placement.members import Member
from nvlink_webhook.placement.room import Room
from nvlink_webhook.placement.verdict import Verdict, room_by_clique
from nvlink_webhook.policy.settings import Policy


@dataclass
class Case:
    pod: Pod
    member: Member
    required_terms: tuple[AffinityTerm, ...]
    snapshot: Snapshot
    judging: Judging
    installations: Installations
    policy: Policy
    events: Sequence[Event] = ()
    """Those about the Pod, oldest first."""
    quotas: Sequence[Quota] = ()

    @property
    def contents(self) -> Contents:
        return self.snapshot.contents[self.member.namespace]

    @property
    def scheduling(self) -> PodScheduling:
        return self.contents.scheduling[self.member.name]

    @cached_property
    def claims(self) -> Resolved:
        return self.contents.resolve_claims(self.pod)

    @cached_property
    def channels(self) -> list[PodClaim]:
        return [
            each
            for each in self.pod.spec.resource_claims or ()
            if domains.for_claim(each) or (each.name in self.claims and self.claims[each.name].has_channel)
        ]

    @property
    def is_patched(self) -> bool:
        """Whether it has a channel or our affinity. A copy of a Pod keeps the affinity, but not our label."""
        return bool(self.channels or self.pod.metadata.label(names.PARTITION_LABEL) or self.our_terms)

    @property
    def our_terms(self) -> list[AffinityTerm]:
        return [
            term
            for term in self.required_terms
            if term.label_selector
            and any(each.key == names.PARTITION_LABEL for each in term.label_selector.match_expressions or ())
        ]

    @property
    def scheduler_says(self) -> str:
        return next((each.message for each in self.scheduling.status.conditions if each.type == "PodScheduled"), "")

    @cached_property
    def allowed_nodes(self) -> list[Node]:
        """Those that its own selectors and tolerations allow. The pin to a clique may be ours, so it does not count."""
        spec = self.scheduling.spec
        selector = {key: value for key, value in (spec.node_selector or {}).items() if key != names.CLIQUE_LABEL}
        unpinned = replace(self.scheduling, spec=replace(spec, node_selector=selector))
        return [node for node in self.snapshot.nodes if may_use(self.pod, unpinned, node)]

    def latest(self, *reasons: str) -> Event | None:
        return next((event for event in reversed(self.events) if event.reason in reasons), None)

    @property
    def enrolled(self) -> bool:
        home = self.snapshot.namespaces.get(self.member.namespace)
        return home is not None and self.installations.enrol(home)

    @cached_property
    def owed(self) -> set[str]:
        pods = self.contents.pods if self.enrolled else []
        decisions = ((pod, decision_now(pod, self.member.namespace, self.contents, self.policy)) for pod in pods)
        return owed_a_channel(decisions, self.contents, policy_known=not self.installations.hidden)

    @cached_property
    def verdict(self) -> Verdict | None:
        return self.judging.verdict(self.member.gang, self.owed) if self.member.gang else None

    def room(self) -> str:
        """For a remedy: which cliques have room for the Pod, together with its gang."""
        fabric, key = self.judging.fabric, self.member.gang
        gang = Gang(fabric.gangs[key].values() if key else [self.member], fabric, self.judging.sizes)
        needs = gang.needs or [self.member.needs]
        whom = f"all {gang.count} Pods of its gang" if gang.count > 1 else "it"
        if roomy := Room(fabric, without=gang.bound).cliques_for(needs):
            return f"clique {some(roomy, 6)} has room for {whom} now"
        return f"no clique has room for {whom} now (nodes for such a Pod: {room_by_clique(fabric, self.member.needs)})"

    def say(self, code: Code, message: str, remedy: str, severity: Severity = "error") -> Finding:
        return Finding(severity, code, f"Pod/{self.member.namespace}/{self.member.name}", message, remedy)
