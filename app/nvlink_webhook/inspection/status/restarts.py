"""The Pods that predate a change of the flag, and the commands that replace them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from enum import StrEnum

from nvlink_webhook.inspection._kubectl import Kubectl
from nvlink_webhook.inspection._snapshot import NamespaceContents
from nvlink_webhook.model import names
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.model.results import Result
from nvlink_webhook.policy import groups
from nvlink_webhook.policy._decision import Decision, Reason
from nvlink_webhook.workloads.interface import Method, Restart
from nvlink_webhook.workloads.registry import restart_of


class Difference(StrEnum):
    """How a Pod differs from what it would get if it were created now."""

    HAS_CHANNEL = "HasChannel"
    HAS_AFFINITY = "HasAffinity"
    LACKS_CHANNEL = "LacksChannel"
    LACKS_AFFINITY = "LacksAffinity"


class Outdated(Result, frozen=True):
    """The outdated Pods of one owner, and the command that replaces them."""

    pods: list[str]
    difference: Difference
    command: str


def outdated(
    decisions: Iterable[tuple[Pod, Decision]],
    contents: NamespaceContents,
    scope: Sequence[str],
    split: Set[str] = frozenset(),
) -> list[Outdated]:
    """The outdated Pods, by owner and difference. `scope` holds kubectl's options for their namespace and cluster.

    `split` names the Pods whose gang is in several cliques. A rollout would leave it so.
    """
    restarts_of: defaultdict[tuple[str, Difference], dict[str, Restart]] = defaultdict(dict)
    cannot_roll = set(contents.held_back)
    for pod, decision in decisions:
        if pod.metadata.deletion_timestamp:
            continue
        restart = restart_of(pod.metadata, contents.owners)
        if difference := _difference(pod, decision):
            restarts_of[restart.owner, difference][pod.metadata.name] = restart
        elif not pod.spec.node_name:  # a replacement is Pending, so a rollout would stall until the old Pods go
            cannot_roll.add(restart.owner)
        if difference is Difference.LACKS_CHANNEL and pod.metadata.name in split:
            cannot_roll.add(restart.owner)
        needs_all_ready = restart.method in (Method.ROLLOUT_IF_READY, Method.POD_BY_POD)
        if needs_all_ready and pod.metadata.name not in contents.ready:
            cannot_roll.add(restart.owner)
    kubectl = Kubectl(scope)
    return [
        Outdated(list(restarts), difference, kubectl.restart(restarts, can_roll=owner not in cannot_roll))
        for (owner, difference), restarts in sorted(restarts_of.items())
    ]


def _difference(pod: Pod, decision: Decision) -> Difference | None:
    if groups.held_domain(pod):
        return Difference.HAS_CHANNEL if decision.reason is Reason.OPTED_OUT else None
    if decision.reason is Reason.CLAIMED:
        return Difference.LACKS_CHANNEL
    if pod.metadata.label(names.PARTITION_LABEL):
        return Difference.HAS_AFFINITY if decision.reason is Reason.OPTED_OUT else None
    return Difference.LACKS_AFFINITY if decision.reason is Reason.AFFINITY_ONLY else None


def owner_of(pod: Pod) -> str:
    """The object to restart, as kubectl names it."""
    return restart_of(pod.metadata).owner
