"""LeaderWorkerSet. A leader and its workers are one gang."""

from collections.abc import Iterator

from nvlink_webhook.model.objects import Metadata
from nvlink_webhook.workloads.fields import at, pod_from
from nvlink_webhook.workloads.interface import (
    PER_REPLICA,
    GangRule,
    Operator,
    Restart,
    Submitted,
    Workload,
)

NAME_LABEL = "leaderworkerset.sigs.k8s.io/name"
GROUP_LABEL = "leaderworkerset.sigs.k8s.io/group-index"
WORKER_LABEL = "leaderworkerset.sigs.k8s.io/worker-index"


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


OPERATOR = Operator(
    gang=GangRule("lws", (NAME_LABEL, _group_index)),
    readers={("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): _read},
    restart=_restart,
)
