"""What `status` and `doctor` hand to the judge of gangs, and how they report its notices."""

import time
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass

from msgspec.structs import replace

from nvlink_webhook.inspection.fabric import fabric_of, read_sizes
from nvlink_webhook.inspection.findings import Finding, from_notice
from nvlink_webhook.inspection.snapshot import Contents, Snapshot
from nvlink_webhook.kube.api import Api
from nvlink_webhook.model import domains, names
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.notices import Notice
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.placement.fabric import Fabric
from nvlink_webhook.placement.gangs import Sizes
from nvlink_webhook.placement.members import GangKey, Member
from nvlink_webhook.placement.verdict import Verdict, channel_faults, judge, lacks_channel
from nvlink_webhook.policy import groups, sharing
from nvlink_webhook.policy.decision import Decision, Reason
from nvlink_webhook.policy.patch import Seat
from nvlink_webhook.policy.rules import decide
from nvlink_webhook.policy.settings import Policy


@dataclass(frozen=True)
class Judging:
    """A cluster at one moment. In each method, `owed` is what `owed_a_channel` returns for the namespace."""

    fabric: Fabric
    sizes: Sizes
    now: float
    settle: float

    def verdict(self, gang: GangKey, owed: Set[str]) -> Verdict | None:
        return judge(gang, self.fabric, self.sizes, self.now, self.settle, owed)

    def has_settled(self, member: Member) -> bool:
        return self.now >= member.changed + self.settle

    def faults_alone(self, member: Member, owed: Set[str]) -> list[Notice]:
        """What is wrong with a Pod that is in no gang."""
        if member.name in owed:
            return [lacks_channel(member.name)]
        return list(channel_faults(member, self.fabric, settled=self.has_settled(member)))


async def read_judging(
    api: Api, snapshot: Snapshot, only: str | None, policy_in: Callable[[str], Policy], settle: float
) -> Judging:
    now = time.time()
    fabric = fabric_of(snapshot, policy_in(only or ""), policy_in)
    return Judging(fabric, await read_sizes(api, fabric, only, policy_in), now, settle)


def decision_now(pod: Pod, namespace: str, contents: Contents, policy: Policy) -> Decision:
    """What the Pod would get if it were created again."""
    if pod.metadata.name not in contents.self_bound:
        pod = replace(pod, spec=replace(pod.spec, node_name=None))
    decision = decide(pod, namespace, contents.config, contents.resolve_claims(pod), policy)
    if not sharing.is_candidate(decision):
        return decision
    if share := domains.share_of(pod):
        return sharing.seated(decision, pod, Seat(share, pod.metadata.annotation(names.SEAT_ANNOTATION) or ""))
    if policy.sub_node_pods != "share":
        return decision
    cause = sharing.obstacle(pod, contents.scheduling[pod.metadata.name], policy)
    return sharing.unseated(decision, cause or "it got no seat at its admission; a replacement would")


def owed_a_channel(decisions: Iterable[tuple[Pod, Decision]], contents: Contents, *, policy_known: bool) -> set[str]:
    """The names of the Pods that have no channel, although they would surely get one now."""
    if contents.flag_uncertain:
        return set()
    # A claim that we could not read may be a channel, and a webhook whose options are hidden may skip small Pods.
    doubts = {Code.UNRESOLVED_CLAIM} if policy_known else {Code.UNRESOLVED_CLAIM, Code.SUB_NODE_CLAIM}
    return {
        pod.metadata.name
        for pod, decision in decisions
        if decision.reason is Reason.CLAIMED
        and not (groups.held_domain(pod) or pod.metadata.deletion_timestamp)
        and doubts.isdisjoint(notice.code for notice in decision.warnings)
    }


def gang_findings(gang: GangKey, notices: Iterable[Notice]) -> list[Finding]:
    subject = f"Gang/{gang.namespace}/{gang.name}"
    return [from_notice("warning" if each.code is Code.GANG_WAITING else "error", subject, each) for each in notices]
