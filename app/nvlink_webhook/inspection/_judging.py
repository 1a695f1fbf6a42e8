"""What `status` and `doctor` hand to `judge`, and how they report its findings."""

import time
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass

from msgspec.structs import replace

from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.fabric._sizes import Sizes
from nvlink_webhook.fabric._verdict import Verdict, channel_faults, judge, lacks_channel
from nvlink_webhook.inspection._additions import Additions
from nvlink_webhook.inspection._snapshot import NamespaceContents, Snapshot
from nvlink_webhook.inspection.fabric import fabric_of, read_sizes
from nvlink_webhook.kube._api import Api
from nvlink_webhook.model._findings import Finding
from nvlink_webhook.model._full_pod import FullPod
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.policy import groups
from nvlink_webhook.policy._decision import Decision, Reason
from nvlink_webhook.policy._gangs import GangId
from nvlink_webhook.policy.rules import decide
from nvlink_webhook.policy.settings import Policy


@dataclass(frozen=True)
class Judging:
    """A cluster at one moment. In each method, `owed` is what `owed_a_channel` returns for the namespace."""

    fabric: Fabric
    sizes: Sizes
    now: float
    settle: float

    def verdict(self, gang: GangId, owed: Set[str]) -> Verdict | None:
        return judge(gang, self.fabric, self.sizes, self.now, self.settle, owed)

    def has_settled(self, member: PodRecord) -> bool:
        return self.now >= member.changed + self.settle

    def faults_alone(self, member: PodRecord, owed: Set[str]) -> list[Finding]:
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


def decision_if_recreated(
    pod: FullPod, namespace: str, contents: NamespaceContents, policy: Policy, additions: Additions
) -> Decision:
    """What the Pod would get if it were created again."""
    if pod.metadata.name not in contents.self_bound:
        pod = replace(pod, spec=replace(pod.spec, node_name=None))
    decision = decide(pod, namespace, contents.config, contents.resolve_claims(pod), policy)
    return additions.recall_seat(decision, pod, policy) if decision.is_small else decision


def owed_a_channel(
    decisions: Iterable[tuple[Pod, Decision]], contents: NamespaceContents, *, policy_known: bool
) -> set[str]:
    """The names of the Pods that have no channel, although they would surely get one now."""
    if contents.flag_uncertain:
        return set()
    return {
        pod.metadata.name
        for pod, decision in decisions
        if decision.reason is Reason.CLAIMED
        and not (groups.held_domain(pod) or pod.metadata.deletion_timestamp)
        # A claim that we could not read may be a channel, and a webhook whose options are hidden may skip small Pods.
        and not (decision.has_unresolved_claims or (decision.is_small and not policy_known))
    }


def gang_findings(gang: GangId, notices: Iterable[Finding]) -> list[Finding]:
    subject = f"Gang/{gang.namespace}/{gang.name}"
    return [each.about(subject, "warning" if each.code is Code.GANG_WAITING else "error") for each in notices]
