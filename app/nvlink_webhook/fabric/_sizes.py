"""The size that an object declares for a gang. `explain` and the readers of live objects both count by this."""

from collections.abc import Mapping

import msgspec

from nvlink_webhook.model.objects import Manifest
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.policy._gangs import gang_place
from nvlink_webhook.policy.gpus import gpu_use
from nvlink_webhook.policy.groups import declines
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.workloads import registry
from nvlink_webhook.workloads._ties import tie_of
from nvlink_webhook.workloads.interface import Owned, Workload

OwnerKey = tuple[str, Owned]
"""A namespace, and an object in it that declares a size."""

Sizes = Mapping[OwnerKey, int | None]
"""The sizes that have been read. None stands for an owner that is gone, or declares nothing that we understand.

An owner that has not been read, or that we may not read, is left out.
"""


def pods_per_gang(workload: Workload) -> int:
    """How many Pods one template makes for one gang."""
    return max(0, workload.replicas) * max(0, workload.copies)


def size_declared_in(manifest: Manifest, owner: Owned, policy: Policy) -> int | None:
    """The number of GPU Pods that the object makes for the gang that `owner` stands for."""
    workloads = registry.workloads_in(manifest, policy.gpus_per_node) or []
    in_gang = (each for each in workloads if _counts(each, owner, policy, only_template=len(workloads) == 1))
    return sum(map(pods_per_gang, in_gang)) or None


def _counts(workload: Workload, owner: Owned, policy: Policy, *, only_template: bool) -> bool:
    """Whether a template makes GPU Pods of the gang.

    One with a claim is taken to fill a node. That errs towards too much room, which cannot split the gang. Of several
    templates, some may be in another gang by their index or group, or in none because their replicas are independent.
    """
    pod = msgspec.convert(workload.pod, Pod)
    gpus = gpu_use(pod, {}, policy).count or (policy.gpus_per_node if pod.spec.resource_claims else 0)
    if not gpus or workload.gang != owner.role:
        return False
    if only_template:
        return True
    return tie_of(pod.metadata) == owner.tie and not declines(pod) and gang_place(pod, gpus, policy) is not None
