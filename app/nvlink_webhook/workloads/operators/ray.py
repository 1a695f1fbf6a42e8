"""KubeRay. Each replica of a multi-host worker group is a gang. The RayCluster's other Pods form one more gang."""

from collections.abc import Iterator

from nvlink_webhook.model.objects import Metadata
from nvlink_webhook.workloads.fields import at, pod_from
from nvlink_webhook.workloads.interface import (
    GENERATED,
    GangRule,
    Membership,
    Operator,
    Owned,
    Submitted,
    Workload,
)

CLUSTER_LABEL = "ray.io/cluster"
GROUP_LABEL = "ray.io/group"
REPLICA_LABEL = "ray.io/worker-group-replica-name"


def _read(cluster: Submitted) -> Iterator[Workload]:
    labels = {CLUSTER_LABEL: cluster.name}
    yield Workload(pod_from(at(cluster.spec, "headGroupSpec.template", dict), labels), "head")
    for group in at(cluster.spec, "workerGroupSpecs", list):
        role, hosts, template = (
            at(group, "groupName", str),
            at(group, "numOfHosts", int, 1),
            at(group, "template", dict),
        )
        if hosts > 1:
            pod = pod_from(template, labels | {GROUP_LABEL: role, REPLICA_LABEL: f"{role}-xxxxx"})
            yield Workload(pod, role, hosts, gang=role, domain_note=GENERATED)
        else:
            yield Workload(pod_from(template, labels), role, at(group, "replicas", int, 1), may_be_independent=True)


def _membership(pod: Metadata) -> Membership | None:
    cluster = pod.label(CLUSTER_LABEL)
    if not cluster:
        return None
    role = (pod.label(GROUP_LABEL) or "") if pod.label(REPLICA_LABEL) else ""
    return Membership(Owned("ray.io/v1", "rayclusters", cluster, role), may_be_independent=not pod.label(REPLICA_LABEL))


OPERATOR = Operator(
    gang=GangRule("ray", (CLUSTER_LABEL,), optional=(REPLICA_LABEL,)),
    readers={("ray.io", "RayCluster"): _read},
    membership=_membership,
    owner_resources=(("ray.io", "rayclusters"),),
)
