"""The Pods that predate a change of the flag, and the commands that replace them."""

import json
import shlex
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from enum import StrEnum

from nvlink_webhook.inspection.findings import Result
from nvlink_webhook.policy import groups, names
from nvlink_webhook.policy.decision import Decision, Reason
from nvlink_webhook.policy.pod import Pod


class Difference(StrEnum):
    """From what the Pod would get now."""

    HAS_CHANNEL = "HasChannel"
    HAS_AFFINITY = "HasAffinity"
    LACKS_CHANNEL = "LacksChannel"
    LACKS_AFFINITY = "LacksAffinity"


class Outdated(Result, frozen=True):
    """Pods of one owner."""

    pods: list[str]
    difference: Difference
    command: str


def outdated(decisions: Iterable[tuple[Pod, Decision]], ready: Container[str], scope: Sequence[str]) -> list[Outdated]:
    """`ready` names the Pods that are. `scope` holds kubectl's options for their namespace and cluster."""
    owners: defaultdict[tuple[str, Difference], list[Pod]] = defaultdict(list)
    for pod, decision in decisions:
        if not pod.metadata.deletion_timestamp and (difference := _difference(pod, decision)):
            owners[owner_of(pod), difference].append(pod)
    return [
        Outdated([pod.metadata.name for pod in pods], difference, _restart(owner, pods, ready, scope))
        for (owner, difference), pods in sorted(owners.items(), key=lambda item: item[0])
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
    """As kubectl names it, where it is one of Kubernetes' own kinds."""
    owner = pod.metadata.controller
    if owner is None:
        return f"pod/{pod.metadata.name}"
    if lws := pod.metadata.label(names.LWS_LABEL):  # it would undo a restart of its StatefulSets
        return f"leaderworkerset/{lws}"
    if not owner.api_version.startswith(("apps/", "batch/")):
        return f"{owner.kind.lower()}.{owner.api_version.partition('/')[0]}/{owner.name}"
    suffix = f"-{pod.metadata.label('pod-template-hash')}"
    if owner.kind == "ReplicaSet" and owner.name.endswith(suffix):
        return f"deployment/{owner.name.removesuffix(suffix)}"
    return f"{owner.kind.lower()}/{owner.name}"


def _restart(owner: str, pods: list[Pod], ready: Container[str], scope: Sequence[str]) -> str:
    def kubectl(*arguments: str) -> str:
        return shlex.join(["kubectl", *arguments, *scope])

    def suspend(value: bool) -> str:
        return kubectl("patch", owner, "-p", json.dumps({"spec": {"suspend": value}}, separators=(",", ":")))

    kind, pod_names = owner.partition("/")[0], [pod.metadata.name for pod in pods]
    # A StatefulSet's rollout waits for ever on a Pod that is not ready, as one with the wrong claims often is.
    if kind in ("deployment", "daemonset") or (kind == "statefulset" and all(name in ready for name in pod_names)):
        return kubectl("rollout", "restart", owner)
    if kind == "job":  # a deleted Pod counts against the backoffLimit, and could fail the Job
        return f"{suspend(True)} && {kubectl('wait', '--for=condition=Suspended', owner)}; {suspend(False)}"
    command = kubectl("delete", "pod", *pod_names)
    return command if pods[0].metadata.controller else f"{command}  # it has no owner: create it again yourself"
