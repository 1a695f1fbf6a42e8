"""Whether a volume claim leaves a Pod free to run on any node."""

import asyncio

from nvlink_webhook.kube._api import Api
from nvlink_webhook.kube._sizes import READ_TIMEOUT
from nvlink_webhook.kube.resources import VOLUME_CLAIMS, Resource
from nvlink_webhook.kube.transport import ApiError
from nvlink_webhook.model.objects import NamespacedName, Object, View
from nvlink_webhook.model.scheduling import VolumeClaim
from nvlink_webhook.runtime.logs import log

_VOLUMES = Resource("v1", "persistentvolumes")
_ZONE_LABELS = ("topology.kubernetes.io/", "failure-domain.beta.kubernetes.io/")
"""The scheduler keeps a Pod in the zone or region that these labels of its volume name."""


class _VolumeSpec(View, frozen=True):
    node_affinity: View | None = None


class _Volume(Object, frozen=True):
    spec: _VolumeSpec = _VolumeSpec()


async def reaches_every_node(api: Api, claim: NamespacedName) -> bool:
    """Whether the claim is known to be bound, for many nodes, and to a volume that is tied to no nodes or zone."""
    try:
        async with asyncio.timeout(READ_TIMEOUT):
            found = await api.get(VOLUME_CLAIMS, VolumeClaim, *claim)
            if not (found and found.is_for_many_nodes and found.spec.volume_name):
                return False
            volume = await api.get(_VOLUMES, _Volume, None, found.spec.volume_name)
    except (ApiError, TimeoutError) as error:
        log.info("cannot read a volume, so it counts as tied to some nodes", claim="/".join(claim), error=str(error))
        return False
    if volume is None or volume.spec.node_affinity:
        return False
    return not any(label.startswith(_ZONE_LABELS) for label in volume.metadata.labels or ())
