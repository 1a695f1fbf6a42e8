"""The Pods that predate a change of the flag, and the commands that replace them."""

import json
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import StrEnum

from nvlink_webhook.inspection.findings import Result
from nvlink_webhook.inspection.snapshot import Contents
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


def outdated(decisions: Iterable[tuple[Pod, Decision]], contents: Contents, scope: Sequence[str]) -> list[Outdated]:
    """`scope` holds kubectl's options for the Pods' namespace and cluster."""
    owners: defaultdict[tuple[str, Difference], list[Pod]] = defaultdict(list)
    cannot_roll = set(contents.held_back)
    for pod, decision in decisions:
        if pod.metadata.deletion_timestamp:
            continue
        owner = owner_of(pod)
        if difference := _difference(pod, decision):
            owners[owner, difference].append(pod)
        elif not pod.spec.node_name:  # a replacement that finds no room until the old Pods go
            cannot_roll.add(owner)
        if owner.startswith("statefulset/") and pod.metadata.name not in contents.ready:  # it would wait for ever
            cannot_roll.add(owner)
    return [
        Outdated(
            [pod.metadata.name for pod in pods], difference, _restart(owner, pods, owner not in cannot_roll, scope)
        )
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


def _restart(owner: str, pods: list[Pod], can_roll: bool, scope: Sequence[str]) -> str:
    def kubectl(*arguments: str) -> str:
        return shlex.join(["kubectl", *arguments, *scope])

    def suspend(value: bool) -> str:
        return kubectl("patch", owner, "-p", json.dumps({"spec": {"suspend": value}}, separators=(",", ":")))

    kind, pod_names = owner.partition("/")[0], [pod.metadata.name for pod in pods]
    if can_roll and kind in ("deployment", "statefulset", "daemonset"):
        return kubectl("rollout", "restart", owner)
    if kind == "job":  # a deleted Pod counts against the backoffLimit, and could fail the Job
        return f"{suspend(True)} && {kubectl('wait', '--for=condition=Suspended', owner)}; {suspend(False)}"
    if not pods[0].metadata.controller:
        return f"{kubectl('delete', 'pod', *pod_names)}  # it has no owner: create it again yourself"
    # kubectl can mistake a replacement of the same name for the deleted Pod, and wait for ever.
    return kubectl("delete", "pod", *pod_names, "--wait=false")
