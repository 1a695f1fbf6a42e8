"""KubeRay. Each replica of a multi-host worker group is a gang. The RayCluster's other Pods form one more gang."""

from collections.abc import Iterator

from nvlink_webhook.workloads.fields import at, pod_from
from nvlink_webhook.workloads.interface import (
    GENERATED,
    GangRule,
    Operator,
    Submitted,
    Workload,
)

CLUSTER_LABEL = "ray.io/cluster"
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
            pod = pod_from(template, labels | {REPLICA_LABEL: f"{role}-xxxxx"})
            yield Workload(pod, role, hosts, gang=role, domain_note=GENERATED)
        else:
            yield Workload(pod_from(template, labels), role, at(group, "replicas", int, 1), may_be_independent=True)


OPERATOR = Operator(
    gang=GangRule("ray", (CLUSTER_LABEL,), optional=(REPLICA_LABEL,)),
    readers={("ray.io", "RayCluster"): _read},
)
