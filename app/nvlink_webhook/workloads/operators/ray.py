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
from nvlink_webhook.workloads.ties import tie_of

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
        replicas = at(group, "replicas", int, 1)
        if hosts > 1:
            pod = pod_from(template, labels | {GROUP_LABEL: role, REPLICA_LABEL: f"{role}-xxxxx"})
            yield Workload(pod, role, hosts, gang=role, domain_note=GENERATED, gangs=replicas)
        else:
            yield Workload(pod_from(template, labels), role, replicas, may_be_independent=True)


def _membership(pod: Metadata) -> Membership | None:
    cluster = pod.label(CLUSTER_LABEL)
    if not cluster:
        return None
    role = (pod.label(GROUP_LABEL) or "") if pod.label(REPLICA_LABEL) else ""
    owner = Owned("ray.io/v1", "rayclusters", cluster, role, tie_of(pod))
    return Membership(owner, may_be_independent=not pod.label(REPLICA_LABEL))


OPERATOR = Operator(
    gang=GangRule("ray", (CLUSTER_LABEL,), optional=(REPLICA_LABEL,)),
    readers={("ray.io", "RayCluster"): _read},
    membership=_membership,
    owner_resources=(("ray.io", "rayclusters"),),
)
