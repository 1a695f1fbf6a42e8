"""The declared size of a gang, read from the object that owns it."""

import asyncio

import msgspec

from nvlink_webhook.errors import Error
from nvlink_webhook.kube.api import Api, Json
from nvlink_webhook.kube.resources import Resource
from nvlink_webhook.model.objects import Manifest
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.policy.gpus import gpu_use
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.runtime.logs import log
from nvlink_webhook.workloads import registry
from nvlink_webhook.workloads.interface import Owned

TIMEOUT = 2.0
"""Seconds. One operator's broken conversion webhook must not hold up every other gang."""


async def read_size(api: Api, namespace: str, owner: Owned, policy: Policy) -> int | None:
    """None if the owner is gone, may not be read, or makes no sense to us."""
    try:
        async with asyncio.timeout(TIMEOUT):
            manifest = await api.get(Resource(owner.api_version, owner.plural), Json, namespace, owner.name)
        workloads = registry.workloads_in(manifest, policy.gpus_per_node) if manifest else None
        in_gang = (each for each in workloads or () if each.gang == owner.role and _has_gpus(each.pod, policy))
        return sum(max(0, each.replicas) * max(0, each.copies) for each in in_gang) or None
    except (Error, TimeoutError, ValueError, TypeError, RecursionError) as error:
        log.info(
            "cannot learn a gang's size", namespace=namespace, owner=f"{owner.plural}/{owner.name}", error=str(error)
        )
        return None


def _has_gpus(template: Manifest, policy: Policy) -> bool:
    """A template with a claim is taken to have GPUs. That errs towards too much room, which cannot split the gang."""
    pod = msgspec.convert(template, Pod)
    return bool(pod.spec.resource_claims or gpu_use(pod, {}, policy).count)
