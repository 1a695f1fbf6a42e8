"""What `status` and `doctor` hand to `judge`."""

import asyncio
import dataclasses
import math
import time
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._inquiry import Answers, Inquiry, Question
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.fabric._sizes import Sizes
from nvlink_webhook.fabric._verdict import Verdict, judge, judge_alone
from nvlink_webhook.inspection._additions import Additions
from nvlink_webhook.inspection._snapshot import NamespaceContents, Snapshot
from nvlink_webhook.inspection.fabric import fabric_of, read_sizes
from nvlink_webhook.kube._answers import AnswerReader
from nvlink_webhook.kube._api import Api
from nvlink_webhook.kube._sizes import READS_AT_ONCE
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
    answers: Answers = field(default_factory=dict)
    cluster: Sequence[str] = ()
    """The options with which a command that we print acts on this cluster."""

    def inquiry(self) -> Inquiry:
        return Inquiry(self.now, self.settle, self.answers, names_others=self.fabric.sees.nodes)

    def verdict(self, gang: GangId, owed: Set[str]) -> Verdict | None:
        return judge(gang, self.fabric, self.sizes, self.inquiry(), owed)

    def has_settled(self, member: PodRecord) -> bool:
        return self.now >= member.changed + self.settle

    async def with_answers(self, api: Api, only: str | None) -> "Judging":
        """The same, with the answers that the verdicts in the namespace `only`, or in all, ask for."""
        fabric, reader, turns = self.fabric, AnswerReader(), asyncio.Semaphore(READS_AT_ONCE)
        pods = [pod for pod in fabric.members() if only in (None, pod.namespace)]

        async def read(question: Question[Any]) -> None:
            async with turns:
                await reader.refresh(api, question, math.inf)

        while True:  # one answer can raise the next question
            inquiry = Inquiry(self.now, self.settle, reader.known)
            for gang in {pod.gang for pod in pods if pod.gang}:
                judge(gang, fabric, self.sizes, inquiry)
            for pod in pods:
                if not pod.gang:
                    judge_alone(pod, fabric, inquiry)
            if not (unasked := inquiry.questions - reader.known.keys()):
                return dataclasses.replace(self, answers=reader.known)
            await asyncio.gather(*map(read, unasked))


async def read_judging(
    api: Api,
    snapshot: Snapshot,
    only: str | None,
    policy_in: Callable[[str], Policy],
    settle: float,
    additions: Additions | None = None,
) -> Judging:
    """With `additions`, its Fabric also shows the room that placement keeps."""
    now, policy = time.time(), policy_in(only or "")
    fabric = fabric_of(snapshot, policy, policy_in)
    placing = additions if policy.placement == "clique" and fabric.sees.nodes else None
    sizes = await read_sizes(api, fabric, only, policy_in, placing.gangs_being_placed(fabric, now) if placing else ())
    if placing:
        fabric.kept = placing.kept_room(fabric, sizes, now)
    return Judging(fabric, sizes, now, settle, cluster=api.transport.options)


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
