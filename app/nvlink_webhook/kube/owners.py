"""The declared size of a gang, read from the object that owns it."""

import asyncio

import msgspec

from nvlink_webhook.errors import Error
from nvlink_webhook.kube.api import Api, Json
from nvlink_webhook.kube.resources import Resource
from nvlink_webhook.kube.transport import ApiError
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.policy.cliques import belonging_of
from nvlink_webhook.policy.gpus import gpu_use
from nvlink_webhook.policy.groups import declines
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.runtime.logs import log
from nvlink_webhook.workloads import registry
from nvlink_webhook.workloads.interface import Owned, Workload
from nvlink_webhook.workloads.ties import tie_of

TIMEOUT = 2.0
"""Seconds. One operator's broken conversion webhook must not hold up every other gang."""


class NoAnswerError(Error):
    """The API server is slow, busy or failing, so another try may succeed."""


async def read_size(api: Api, namespace: str, owner: Owned, policy: Policy) -> int | None:
    """Try once, as a report does. None if the size cannot be learned for any reason."""
    try:
        return await ask_for_size(api, namespace, owner, policy)
    except NoAnswerError:
        return None


async def ask_for_size(api: Api, namespace: str, owner: Owned, policy: Policy) -> int | None:
    """None if the owner is gone, may not be read, or makes no sense to us. It can raise NoAnswerError."""
    try:
        async with asyncio.timeout(TIMEOUT):
            manifest = await api.get(Resource(owner.api_version, owner.plural), Json, namespace, owner.name)
        workloads = (registry.workloads_in(manifest, policy.gpus_per_node) if manifest else None) or []
        in_gang = (each for each in workloads if _counts(each, owner, policy, only_template=len(workloads) == 1))
        return sum(max(0, each.replicas) * max(0, each.copies) for each in in_gang) or None
    except (Error, TimeoutError, ValueError, TypeError, RecursionError) as error:
        log.info(
            "cannot learn a gang's size", namespace=namespace, owner=f"{owner.plural}/{owner.name}", error=str(error)
        )
        if isinstance(error, TimeoutError) or (isinstance(error, ApiError) and _may_pass(error.status)):
            raise NoAnswerError(str(error)) from error
        return None


def _may_pass(status: int) -> bool:
    return status in (0, 429) or status >= 500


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
    return tie_of(pod.metadata) == owner.tie and not declines(pod) and belonging_of(pod, gpus, policy) is not None
