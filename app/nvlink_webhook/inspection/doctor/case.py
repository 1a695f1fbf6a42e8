"""All that has been read about the Pod of `doctor --pod`."""

from dataclasses import dataclass
from functools import cached_property

from nvlink_webhook.inspection.findings import Finding, Severity
from nvlink_webhook.inspection.gangs import Judging, decision_now, owed_a_channel
from nvlink_webhook.inspection.installation import Installations
from nvlink_webhook.inspection.snapshot import Contents, Snapshot
from nvlink_webhook.inspection.views import AffinityTerm
from nvlink_webhook.model import domains
from nvlink_webhook.model.claims import Resolved
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.notices import some
from nvlink_webhook.model.pod import Pod, PodClaim
from nvlink_webhook.model.scheduling import PodScheduling
from nvlink_webhook.placement.gangs import Gang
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
            if domains.for_template(each.resource_claim_template_name)
            or (each.name in self.claims and self.claims[each.name].has_channel)
        ]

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
