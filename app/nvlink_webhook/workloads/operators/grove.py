"""Grove. One replica of a PodCliqueSet is a gang."""

from collections.abc import Iterator

from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.notices import Notice
from nvlink_webhook.model.objects import Metadata
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.workloads.fields import at, pod_from
from nvlink_webhook.workloads.interface import (
    PER_REPLICA,
    GangRule,
    Membership,
    Operator,
    Submitted,
    Topology,
    Workload,
)

SET_LABEL = "app.kubernetes.io/part-of"
REPLICA_LABEL = "grove.io/podcliqueset-replica-index"
GROUP_ANNOTATION = "grove.io/mnnvl-group"
"""Asks Grove itself for a channel, or with `none` for no channel."""


def _read(submitted: Submitted) -> Iterator[Workload]:
    labels = {SET_LABEL: submitted.name, REPLICA_LABEL: "0"}
    gangs = at(submitted.spec, "replicas", int, 1)
    scaling_groups = at(submitted.spec, "template.podCliqueScalingGroups", list)
    for clique in at(submitted.spec, "template.cliques", list):
        pod = pod_from({"metadata": clique, "spec": at(clique, "spec.podSpec", dict)}, labels)
        role, replicas = at(clique, "name", str), at(clique, "spec.replicas", int, 1)
        scaled = (at(each, "replicas", int, 1) for each in scaling_groups if role in at(each, "cliqueNames", list))
        yield Workload(pod, role, replicas, domain_note=PER_REPLICA, copies=next(scaled, 1), gangs=gangs)


def _note(pod: Metadata) -> Notice | None:
    if not pod.annotation(GROUP_ANNOTATION):
        return None
    message = "it asks Grove for a channel; where Grove provides one, the webhook leaves the Pod alone"
    return Notice(Code.GROVE_CHANNEL, message, "none is needed")


def _membership(pod: Metadata) -> Membership | None:
    return Membership() if pod.label(REPLICA_LABEL) else None


def _topology(pod: Pod) -> Topology | None:
    """Grove has a gang scheduler and a gate of its own, and its old releases remove every other gate."""
    return Topology() if pod.metadata.label(REPLICA_LABEL) else None


OPERATOR = Operator(
    gang=GangRule("grove", (SET_LABEL, REPLICA_LABEL)),
    readers={("grove.io", "PodCliqueSet"): _read},
    opt_out_annotation=GROUP_ANNOTATION,
    note=_note,
    membership=_membership,
    topology=_topology,
)
