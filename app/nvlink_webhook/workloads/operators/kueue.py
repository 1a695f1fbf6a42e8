"""Kueue. It makes no gangs of its own, but its topology-aware scheduling chooses the nodes of other operators' Pods."""

from dataclasses import replace

from nvlink_webhook.model import names
from nvlink_webhook.model.objects import Metadata
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.workloads.fields import at
from nvlink_webhook.workloads.interface import Operator, Topology, Workload

TOPOLOGY_GATE = "kueue.x-k8s.io/topology"
GATES = frozenset({"kueue.x-k8s.io/admission", TOPOLOGY_GATE})
TO_ADMIT = (
    f"add {names.CHANNEL_DEVICE_CLASS} to resources.deviceClassMappings in Kueue's configuration, and give the "
    "ClusterQueue quota for the name that you map it to; that needs a Kueue newer than 0.18.0"
)
AGAINST_PACKING = "give each Pod a whole node's GPUs, or drop Kueue's topology; or opt out, if it needs no NVLink"
_WORKLOAD_ANNOTATION = "kueue.x-k8s.io/workload"
POD_SET_LABEL = "kueue.x-k8s.io/podset"
_PREFIX = "kueue.x-k8s.io/podset-"
_REQUIRED, _PREFERRED = f"{_PREFIX}required-topology", f"{_PREFIX}preferred-topology"
_SLICED, _SLICE_SIZE = f"{_PREFIX}slice-required-topology", f"{_PREFIX}slice-size"


def chose_the_node(pod: Pod) -> bool:
    """Topology-aware scheduling pins each Pod to a node, and takes one with free GPUs to have room."""
    metadata = pod.metadata
    is_kueues = metadata.label(POD_SET_LABEL) or metadata.annotation(_WORKLOAD_ANNOTATION) or _topology(pod)
    return bool(is_kueues) and names.HOSTNAME_LABEL in (pod.spec.node_selector or ())


def workload_names(pod: Metadata) -> set[str | None]:
    """The names that the Pod's Workload may have, where the Pod is not among its owners."""
    keys = (_WORKLOAD_ANNOTATION, "kueue.x-k8s.io/prebuilt-workload-name", "kueue.x-k8s.io/pod-group-name")
    return {*map(pod.label, keys), *map(pod.annotation, keys)}


def _topology(pod: Pod) -> Topology | None:
    metadata = pod.metadata
    pod_set = metadata.annotation(f"{_PREFIX}group-name") or metadata.label(POD_SET_LABEL)
    unit = (pod_set,) if pod_set else ()
    if within := metadata.annotation(_SLICED):
        return Topology((*unit, *_slice_of(metadata)), within)
    if metadata.annotation(_REQUIRED) or metadata.annotation(_PREFERRED):
        return Topology(unit, metadata.annotation(_REQUIRED) or "")
    is_gated = any(gate.name == TOPOLOGY_GATE for gate in pod.spec.scheduling_gates or ())
    return Topology() if is_gated or metadata.annotation(f"{_PREFIX}unconstrained-topology") else None


def _slice_of(pod: Metadata) -> tuple[str, ...]:
    """A slice is a run of Pods by their ordinals. Without a size, as in a JobSet, each owner's Pods are one."""
    owner = pod.controller.name if pod.controller else ""
    size = _number(pod.annotation(_SLICE_SIZE))
    ordinal = _number(
        pod.annotation("batch.kubernetes.io/job-completion-index") or pod.label("apps.kubernetes.io/pod-index")
    )
    return (owner, str(ordinal // size)) if size and ordinal is not None else (owner,)


def _number(text: object) -> int | None:
    return int(text) if isinstance(text, str) and text.isdecimal() and len(text) < 10 else None


def _amend(workload: Workload) -> Workload:
    """Kueue makes a PodSet of each template, and places each PodSet, or each slice of one, by itself."""
    if workload.pod.get("kind") == "Pod":  # it is no template, and is explained as it was given
        return workload
    annotations = at(workload.pod, "metadata.annotations", dict)
    if annotations.get(_SLICED):
        per_unit = _number(annotations.get(_SLICE_SIZE)) or workload.per_unit
    elif annotations.get(_REQUIRED) or annotations.get(_PREFERRED):
        per_unit = None
    else:
        return workload
    labels = {POD_SET_LABEL: workload.role.lower() or "main"} | at(workload.pod, "metadata.labels", dict)
    pod = workload.pod | {"metadata": workload.pod["metadata"] | {"labels": labels}}
    return replace(workload, pod=pod, per_unit=per_unit)


OPERATOR = Operator(topology=_topology, amend=_amend)
