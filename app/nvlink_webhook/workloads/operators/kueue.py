"""Kueue. It makes no gangs of its own, but its topology-aware scheduling chooses the nodes of other operators' Pods."""

from nvlink_webhook.model.objects import Metadata
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.workloads.interface import Operator, Topology

TOPOLOGY_GATE = "kueue.x-k8s.io/topology"
POD_SET_LABEL = "kueue.x-k8s.io/podset"
_PREFIX = "kueue.x-k8s.io/podset-"


def _topology(pod: Pod) -> Topology | None:
    metadata = pod.metadata
    pod_set = metadata.annotation(f"{_PREFIX}group-name") or metadata.label(POD_SET_LABEL)
    unit = (pod_set,) if pod_set else ()
    if metadata.annotation(f"{_PREFIX}slice-required-topology"):
        return Topology((*unit, *_slice_of(metadata)))
    if any(metadata.annotation(f"{_PREFIX}{kind}-topology") for kind in ("required", "preferred")):
        return Topology(unit)
    is_gated = any(gate.name == TOPOLOGY_GATE for gate in pod.spec.scheduling_gates or ())
    return Topology() if is_gated or metadata.annotation(f"{_PREFIX}unconstrained-topology") else None


def _slice_of(pod: Metadata) -> tuple[str, ...]:
    """A slice is a run of Pods by their ordinals. Without a size, as in a JobSet, each owner's Pods are one."""
    owner = pod.controller.name if pod.controller else ""
    size = pod.annotation(f"{_PREFIX}slice-size") or ""
    ordinal = pod.annotation("batch.kubernetes.io/job-completion-index") or pod.label("apps.kubernetes.io/pod-index")
    if all(each and each.isdecimal() and len(each) < 10 for each in (size, ordinal)) and int(size):
        return (owner, str(int(ordinal or 0) // int(size)))
    return (owner,)


OPERATOR = Operator(topology=_topology)
