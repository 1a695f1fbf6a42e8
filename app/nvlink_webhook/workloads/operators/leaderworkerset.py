"""LeaderWorkerSet. A leader and its workers are one gang."""

from collections.abc import Iterator

from nvlink_webhook.model.objects import Metadata
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.workloads.fields import at, pod_from
from nvlink_webhook.workloads.interface import (
    PER_REPLICA,
    GangRule,
    Membership,
    Operator,
    Restart,
    Submitted,
    Topology,
    Workload,
)

NAME_LABEL = "leaderworkerset.sigs.k8s.io/name"
GROUP_LABEL = "leaderworkerset.sigs.k8s.io/group-index"
WORKER_LABEL = "leaderworkerset.sigs.k8s.io/worker-index"
SUBGROUP_LABEL = "leaderworkerset.sigs.k8s.io/subgroup-index"
SIZE_ANNOTATION = "leaderworkerset.sigs.k8s.io/size"
TOPOLOGY_ANNOTATION = "leaderworkerset.sigs.k8s.io/exclusive-topology"
SUBGROUP_TOPOLOGY_ANNOTATION = "leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology"


def _group_index(pod: Metadata) -> str | None:
    """The Pod's group index, from its label or else from a leader's name.

    A leader gets the label from the operator's own webhook, which may run after ours. The ordinal at the end of the
    leader's name is the same number.
    """
    if index := pod.label(GROUP_LABEL):
        return index
    ordinal = pod.name.rpartition("-")[2]
    return ordinal if pod.label(WORKER_LABEL) == "0" and ordinal.isdecimal() else None


def _read(submitted: Submitted) -> Iterator[Workload]:
    group = at(submitted.spec, "leaderWorkerTemplate", dict)
    labels, size = {NAME_LABEL: submitted.name, GROUP_LABEL: "0"}, at(group, "size", int, 1)
    if leader := at(group, "leaderTemplate", dict):
        yield Workload(pod_from(leader, labels), "leader", domain_note=PER_REPLICA)
        size -= 1
    yield Workload(pod_from(at(group, "workerTemplate", dict), labels), "worker", size, domain_note=PER_REPLICA)


def _restart(pod: Metadata) -> Restart | None:
    """Delete the Pods. They belong to StatefulSets, but the operator would undo a rollout of those."""
    name = pod.label(NAME_LABEL)
    return Restart(f"leaderworkerset/{name}") if name else None


def _membership(pod: Metadata) -> Membership | None:
    """A leader may have no GPUs. It is made first, so it adds itself to the size only if it is a GPU Pod."""
    if not pod.label(NAME_LABEL):
        return None
    size = pod.annotation(SIZE_ANNOTATION) or ""
    if not size.isdecimal() or len(size) > 9:
        return Membership()
    return Membership(int(size) if pod.label(WORKER_LABEL) == "0" else int(size) - 1)


def _topology(pod: Pod) -> Topology | None:
    metadata = pod.metadata
    if metadata.annotation(SUBGROUP_TOPOLOGY_ANNOTATION):
        return Topology((metadata.label(SUBGROUP_LABEL) or "leader",))
    return Topology() if metadata.annotation(TOPOLOGY_ANNOTATION) else None


OPERATOR = Operator(
    gang=GangRule("lws", (NAME_LABEL, _group_index)),
    readers={("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): _read},
    restart=_restart,
    membership=_membership,
    topology=_topology,
)
