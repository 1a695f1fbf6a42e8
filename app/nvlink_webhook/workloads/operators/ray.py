"""KubeRay. Each replica of a multi-host worker group is a gang. The RayCluster's other Pods form one more gang."""

from collections.abc import Iterator
from dataclasses import replace

from nvlink_webhook.model.objects import Manifest, Metadata
from nvlink_webhook.workloads._ordinals import Ordinal, ordinal_in
from nvlink_webhook.workloads._ties import tie_of
from nvlink_webhook.workloads.builtin import job_pod
from nvlink_webhook.workloads.children import read_child
from nvlink_webhook.workloads.fields import at, pod_from
from nvlink_webhook.workloads.interface import (
    GENERATED,
    PLACEHOLDER,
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
"""KubeRay sets this label and the next two only from 1.6, or with the feature gate RayMultiHostIndexing."""
_REPLICA_INDEX_LABEL = "ray.io/worker-group-replica-index"
_HOST_INDEX_LABEL = "ray.io/replica-host-index"


def _read(cluster: Submitted) -> Iterator[Workload]:
    def pod(template: Manifest, node_type: str, group: str, own: dict[str, str]) -> Manifest:
        labels = {CLUSTER_LABEL: cluster.name, GROUP_LABEL: group, "ray.io/node-type": node_type}
        labels |= {"ray.io/is-ray-node": "yes", "ray.io/identifier": f"{cluster.name}-{node_type}"}
        return pod_from(template, labels | own, ("ray.io/v1", "RayCluster", cluster.name))

    head = pod(at(cluster.spec, "headGroupSpec.template", dict), "head", "headgroup", {})
    yield Workload(head, "head", may_be_independent=True)
    for group in at(cluster.spec, "workerGroupSpecs", list):
        role, template = at(group, "groupName", str), at(group, "template", dict)
        hosts, replicas = at(group, "numOfHosts", int, 1), at(group, "replicas", int)
        replicas = max(replicas, at(group, "minReplicas", int))
        replicas = min(replicas, at(group, "maxReplicas", int, replicas))
        labels = {_REPLICA_INDEX_LABEL: "0"}
        if hosts > 1:
            labels |= {REPLICA_LABEL: f"{role}-{PLACEHOLDER}", _HOST_INDEX_LABEL: "0"}
            worker = pod(template, "worker", role, labels)
            yield Workload(
                worker, role, hosts, gang=role, domain_note=GENERATED, gangs=replicas, may_be_unlabelled=True
            )
        else:
            yield Workload(pod(template, "worker", role, labels), role, replicas, may_be_independent=True)


def _read_own_cluster(parent: Submitted, field: str) -> Iterator[Workload]:
    """The Pod templates of the RayCluster that a RayJob or a RayService makes. Its name has a random suffix."""
    if spec := at(parent.spec, field, dict):
        for workload in read_child(parent, "RayCluster", f"{parent.name}-{PLACEHOLDER}", spec):
            yield replace(workload, domain_note=GENERATED)


def _read_job(job: Submitted) -> Iterator[Workload]:
    """The Pod templates of a RayJob.

    A job for an existing cluster makes only the Pod that submits it, which by default has no GPUs.
    """
    yield from _read_own_cluster(job, "rayClusterSpec")
    submitter = at(job.spec, "submitterPodTemplate", dict)
    if submitter or at(job.spec, "clusterSelector", dict):
        template = submitter or {"spec": {"containers": [{"name": "ray-job-submitter"}]}}
        yield Workload(job_pod(job.name, template, indexed=False), "submitter", gang="submitter")


def _read_service(service: Submitted) -> Iterator[Workload]:
    return _read_own_cluster(service, "rayClusterConfig")


def _membership(pod: Metadata) -> Membership | None:
    cluster = pod.label(CLUSTER_LABEL)
    if not cluster:
        return None
    role = (pod.label(GROUP_LABEL) or "") if pod.label(REPLICA_LABEL) else ""
    owner = Owned("ray.io/v1", "rayclusters", cluster, role, tie_of(pod))
    return Membership(owner, may_be_independent=not pod.label(REPLICA_LABEL))


def _ordinal(pod: Metadata) -> Ordinal | None:
    if not (pod.label(CLUSTER_LABEL) and (group := pod.label(GROUP_LABEL))):
        return None
    return ordinal_in(pod.label(_HOST_INDEX_LABEL) or pod.label(_REPLICA_INDEX_LABEL), group) or Ordinal(None, group)


OPERATOR = Operator(
    gang=GangRule("ray", (CLUSTER_LABEL,), optional=(REPLICA_LABEL,)),
    readers={("ray.io", "RayCluster"): _read, ("ray.io", "RayJob"): _read_job, ("ray.io", "RayService"): _read_service},
    membership=_membership,
    ordinal=_ordinal,
    owner_resources=(("ray.io", "rayclusters"),),
)
