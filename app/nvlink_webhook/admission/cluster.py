"""The source that reads a cluster: from caches, and live where a cache's answer is not enough."""

import asyncio
import contextlib
from collections.abc import Awaitable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace
from prometheus_client import Counter

from nvlink_webhook.admission.coalesce import Coalescer
from nvlink_webhook.config.resolution import WorkloadConfig
from nvlink_webhook.kube._api import Api, decode, ignoring
from nvlink_webhook.kube._dra import DraCaches
from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.kube.configs import ConfigStore
from nvlink_webhook.kube.resources import CLAIM_TEMPLATES, CLAIMS, COMPUTE_DOMAINS, Resource, Selection, across
from nvlink_webhook.kube.transport import ApiError
from nvlink_webhook.model import claims
from nvlink_webhook.model.claims import Devices, Resolved, ResourceClaim, ResourceClaimTemplate, devices_of
from nvlink_webhook.model.objects import ComputeDomain
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.runtime.logs import log

LIVE_READ_TIMEOUT = 2.0
"""Seconds to wait for a live read.

An admission may wait this long four times, and must still answer within the API server's timeout of 10 s.
"""
CONFIRMATION_TIMEOUT = 0.5
"""Seconds to wait for the API server when the cache has a config to fall back on."""
SECOND_OPINION_TIMEOUT = 0.025
"""Seconds to wait when the cached config says to claim. Being wrong then costs GPUs, but breaks no job."""
LATE_CLAIM_WAIT = 0.75
"""Seconds to wait for a claim or template that does not exist. It is less than the shortest timeout of a webhook."""
MOST_LIVE_CLAIMS = 2
"""The most uncached claims or templates of a Pod that are read one by one. For more, one list replaces the reads."""

_LIVE_READS = Counter("nvlink_webhook_live_reads", "Reads from the API server during admissions.", ["result"])
_SHAPES: dict[Resource, type[ResourceClaim | ResourceClaimTemplate]] = {
    CLAIMS: ResourceClaim,
    CLAIM_TEMPLATES: ResourceClaimTemplate,
}

T = TypeVar("T")


class _Wanted(NamedTuple):
    resource: Resource
    namespace: str
    name: str | None
    """The object's name, or None for all in the namespace."""


class ClusterSource:
    """Answers the webhook's questions about config and claims from a cluster."""

    def __init__(self, api: Api, namespaces: Sequence[str] = (), follow_miniservices: bool = False) -> None:
        self._api = api
        self._configs = ConfigStore(namespaces, follow_miniservices)
        self._templates = Cache(across(namespaces, CLAIM_TEMPLATES), ResourceClaimTemplate, devices_of)
        self._claims = Cache(across(namespaces, CLAIMS), ResourceClaim, claims.unless_generated)
        self._domains = Cache(across(namespaces, COMPUTE_DOMAINS), ComputeDomain, lambda domain: domain.template)
        self.dra = DraCaches(self._claims, self._templates, self._domains)
        self.caches: list[Cache[Any]] = [*self._configs.caches, self._templates, self._claims, self._domains]
        self._cached_config = Coalescer(partial(self._configs.cached, api), LIVE_READ_TIMEOUT)
        self._live_config = Coalescer(partial(self._configs.live, api), LIVE_READ_TIMEOUT)
        self._live_devices = Coalescer(self._read_devices, LIVE_READ_TIMEOUT)
        self._live_domain_templates = Coalescer(self._read_domain_templates, LIVE_READ_TIMEOUT)

    async def config(self, namespace: str) -> WorkloadConfig:
        """The cached config. `consult` decides whether this Pod needs it confirmed."""
        try:
            config = self._configs.at_hand(namespace) or await self._cached_config(namespace)
        except (ApiError, TimeoutError) as error:
            log.warning("cannot decode the cached config", error=str(error) or "timed out")
            return WorkloadConfig(unconfirmed=True, from_cache=True)
        return config if self._configs.in_touch(namespace) else replace(config, unconfirmed=True)

    async def confirm(self, namespace: str, cached: WorkloadConfig) -> WorkloadConfig:
        if not (cached.exists and self._configs.has_listed(namespace)):
            timeout = LIVE_READ_TIMEOUT
        elif cached.source and not (cached.opted_out or cached.error):
            timeout = SECOND_OPINION_TIMEOUT
        else:
            timeout = CONFIRMATION_TIMEOUT
        if live := await _or_none(self._live_config(namespace, timeout)):
            return live
        return replace(self._configs.at_hand(namespace) or cached, unconfirmed=True)

    async def claims(self, namespace: str, pod: Pod) -> Resolved:
        """What the Pod's claims ask for.

        What no cache has is read live, because Helm creates a template a millisecond before the Pods that need it.
        """
        resolved = self._cached_claims(namespace, pod)
        missing = [claim for claim in claims.others(pod) if claim.name not in resolved]
        if not missing:
            return resolved
        template_names = {name for claim in missing if (name := claim.resource_claim_template_name)}
        templates, named = await asyncio.gather(
            self._find(CLAIM_TEMPLATES, namespace, template_names),
            self._find(CLAIMS, namespace, filter(None, (claim.resource_claim_name for claim in missing))),
        )
        of_domains = None
        if template_names - templates.keys():  # NVIDIA's controller may have yet to make it
            of_domains = await _or_none(self._live_domain_templates(namespace))
        return claims.look_up(pod, templates, named, of_domains or ()) | resolved

    async def late_claims(self, namespace: str, pod: Pod, found: Resolved) -> Resolved:
        """`found`, and those of the Pod's other claims that reach the caches within a short wait.

        Helm creates a ComputeDomain after the Deployment or Job whose Pods name its template. No wait helps a bare Pod,
        since Helm goes on only when that is admitted. The reconciler mends such a Pod.
        """
        wanted = {claim.name for claim in claims.others(pod)}
        resolved = dict(found)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(LATE_CLAIM_WAIT):
                while not wanted <= resolved.keys():
                    await asyncio.sleep(0.05)
                    resolved |= self._cached_claims(namespace, pod)
        return resolved

    def _cached_claims(self, namespace: str, pod: Pod) -> dict[str, Devices]:
        return claims.look_up(
            pod, self._templates[namespace], self._claims[namespace], self._domains[namespace].values()
        )

    async def _find(self, resource: Resource, namespace: str, wanted: Iterable[str]) -> dict[str, Devices]:
        unique = set(wanted)
        names = unique if len(unique) <= MOST_LIVE_CLAIMS else [None]
        reads = (_or_none(self._live_devices(_Wanted(resource, namespace, name))) for name in names)
        return {name: devices for found in await asyncio.gather(*reads) for name, devices in (found or {}).items()}

    async def _read_devices(self, wanted: _Wanted) -> dict[str, Devices]:
        resource, namespace, name = wanted
        if name is not None:
            one = await self._api.get(resource, _SHAPES[resource], namespace, name)
            return {name: devices_of(one)} if one else {}
        with ignoring(404):
            items = (
                decode(raw, _SHAPES[resource]) async for raw in self._api.raw_items(Selection(resource, namespace))
            )
            return {item.metadata.name: devices_of(item) async for item in items}
        return {}

    async def _read_domain_templates(self, namespace: str) -> set[str]:
        with ignoring(404):
            listed = self._api.raw_items(Selection(COMPUTE_DOMAINS, namespace))
            return {decode(raw, ComputeDomain).template async for raw in listed}
        return set()


async def _or_none(read: Awaitable[T]) -> T | None:
    try:
        result = await read
    except (ApiError, TimeoutError) as error:
        _LIVE_READS.labels("failed").inc()
        log.warning("a live read failed; answering from the cache", error=str(error) or "timed out")
        return None
    _LIVE_READS.labels("ok").inc()
    return result
