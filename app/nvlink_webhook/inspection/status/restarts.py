"""The Pods that predate a change of the flag, and the commands that replace them."""

import json
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import StrEnum

from nvlink_webhook.inspection.snapshot import Contents
from nvlink_webhook.model import names
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.model.results import Result
from nvlink_webhook.policy import groups
from nvlink_webhook.policy.decision import Decision, Reason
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


def outdated(decisions: Iterable[tuple[Pod, Decision]], contents: Contents, scope: Sequence[str]) -> list[Outdated]:
    """`scope` holds kubectl's options for the Pods' namespace and cluster."""
    pods_of: defaultdict[tuple[Restart, Difference], list[str]] = defaultdict(list)
    cannot_roll = set(contents.held_back)
    for pod, decision in decisions:
        if pod.metadata.deletion_timestamp:
            continue
        restart = restart_of(pod.metadata)
        if difference := _difference(pod, decision):
            pods_of[restart, difference].append(pod.metadata.name)
        elif not pod.spec.node_name:  # a replacement is Pending, so a rollout would stall until the old Pods go
            cannot_roll.add(restart.owner)
        if restart.method is Method.ROLLOUT_IF_READY and pod.metadata.name not in contents.ready:
            cannot_roll.add(restart.owner)
    found = sorted(pods_of.items(), key=lambda item: (item[0][0].owner, item[0][1]))
    return [
        Outdated(pods, difference, _command(restart, pods, restart.owner not in cannot_roll, scope))
        for (restart, difference), pods in found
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


def _command(restart: Restart, pods: list[str], can_roll: bool, scope: Sequence[str]) -> str:
    def kubectl(*arguments: str) -> str:
        return shlex.join(["kubectl", *arguments, *scope])

    def suspend(value: bool) -> str:
        return kubectl("patch", owner, "-p", json.dumps({"spec": {"suspend": value}}, separators=(",", ":")))

    owner, method = restart
    if can_roll and method in (Method.ROLLOUT, Method.ROLLOUT_IF_READY):
        return kubectl("rollout", "restart", owner)
    if method is Method.SUSPEND:
        return f"{suspend(True)} && {kubectl('wait', '--for=condition=Suspended', owner)}; {suspend(False)}"
    if owner.startswith("pod/"):
        return f"{kubectl('delete', 'pod', *pods)}  # it has no owner: create it again yourself"
    # kubectl can mistake a replacement of the same name for the deleted Pod, and wait for ever.
    return kubectl("delete", "pod", *pods, "--wait=false")
