"""Reading the object that one operator makes for another, such as a TrainJob's JobSet."""

from nvlink_webhook.model.objects import Manifest
from nvlink_webhook.workloads.interface import Submitted, Workload

_VERSIONS = {
    "Deployment": "apps/v1",
    "JobSet": "jobset.x-k8s.io/v1alpha2",
    "LeaderWorkerSet": "leaderworkerset.x-k8s.io/v1",
    "RayCluster": "ray.io/v1",
}


def read_child(
    parent: Submitted, kind: str, name: str, spec: Manifest, metadata: Manifest | None = None
) -> list[Workload]:
    """The Pod templates in an object that the parent's controller will make."""
    metadata = (metadata or {}) | {"name": name}
    return parent.read({"apiVersion": _VERSIONS[kind], "kind": kind, "metadata": metadata, "spec": spec})
