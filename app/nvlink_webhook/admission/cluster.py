"""Looks up config and claims in a cluster: in the caches, or with a live read from the API server."""

import asyncio
from collections.abc import Awaitable, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace
from prometheus_client import Counter

from nvlink_webhook.admission.coalesce import Coalescer
from nvlink_webhook.config.flags import decode_config_map
from nvlink_webhook.config.resolution import WorkloadConfig, from_config_maps, resolve
from nvlink_webhook.kube.api import Api, ignoring
from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.kube.resources import CLAIM_TEMPLATES, CLAIMS, COMPUTE_DOMAINS, CONFIG_MAPS, Selection, across
from nvlink_webhook.kube.transport import ApiError
from nvlink_webhook.model import claims, names
from nvlink_webhook.model.claims import Devices, Resolved, ResourceClaim, ResourceClaimTemplate, devices_of
from nvlink_webhook.model.objects import ComputeDomain, ConfigMap
from nvlink_webhook.model.pod import Pod, PodClaim
from nvlink_webhook.runtime.logs import log

LIVE_READ_TIMEOUT = 2.0
"""Seconds. An admission may wait twice, for config and then for claims, and must answer before its own timeout."""
SECOND_OPINION_TIMEOUT = 0.025
"""Seconds to wait for a live read when the config is cached but its watch is broken.

It is short because the cached config is probably right, and a struggling API server must not slow every admission.
"""
MOST_LIVE_CLAIMS = 16
"""The most claims to read live for one Pod, so that a single Pod cannot cause thousands of requests."""

_LIVE_READS = Counter("nvlink_webhook_live_reads", "Reads from the API server during admissions.", ["result"])

T = TypeVar("T")


class ClusterSource:
    """Reads from the caches, and asks the API server for whatever they lack.

    Helm creates a ConfigMap or template a millisecond before the Pods that need it, so an object that is not cached may
    still exist.
    """

    def __init__(self, api: Api, namespaces: Sequence[str] = ()) -> None:
        self._api = api
        self._configs = Cache(across(namespaces, CONFIG_MAPS, *names.CONFIG_MAPS), ConfigMap, decode_config_map)
        self._templates = Cache(across(namespaces, CLAIM_TEMPLATES), ResourceClaimTemplate, devices_of)
        self._claims = Cache(across(namespaces, CLAIMS), ResourceClaim, claims.unless_generated)
        self._domains = Cache(across(namespaces, COMPUTE_DOMAINS), ComputeDomain, lambda domain: domain.template)
        self.caches: list[Cache[Any]] = [self._configs, self._templates, self._claims, self._domains]
        self._live_config = Coalescer(self._read_config, LIVE_READ_TIMEOUT)
        self._live_claim = Coalescer(self._read_claim, LIVE_READ_TIMEOUT)

    async def config(self, namespace: str) -> WorkloadConfig:
        files = self._configs[namespace]
        if files and self._configs.in_touch(namespace):
            return resolve(files)
        has_fallback = bool(files) and self._configs.has_listed(namespace)
        live = await _or_none(self._live_config(namespace, SECOND_OPINION_TIMEOUT if has_fallback else None))
        return live or replace(resolve(self._configs[namespace]), unconfirmed=True)

    async def claims(self, namespace: str, pod: Pod) -> Resolved:
        cached = self._templates[namespace], self._claims[namespace], self._domains[namespace].values()
        resolved = claims.look_up(pod, *cached)
        if missing := [claim for claim in claims.others(pod) if claim.name not in resolved][:MOST_LIVE_CLAIMS]:
            found = await asyncio.gather(*(_or_none(self._live_claim((namespace, claim))) for claim in missing))
            resolved |= {claim.name: devices for claim, devices in zip(missing, found, strict=True) if devices}
        return resolved

    async def _read_config(self, namespace: str) -> WorkloadConfig:
        found = await asyncio.gather(
            *(self._api.get(CONFIG_MAPS, ConfigMap, namespace, name) for name in names.CONFIG_MAPS)
        )
        return from_config_maps(found)

    async def _read_claim(self, key: tuple[str, PodClaim]) -> Devices | None:
        namespace, reference = key
        if name := reference.resource_claim_template_name:
            if template := await self._api.get(CLAIM_TEMPLATES, ResourceClaimTemplate, namespace, name):
                return devices_of(template)
            with ignoring(404):
                domains = await self._api.items(Selection(COMPUTE_DOMAINS, namespace), ComputeDomain)
                return claims.CHANNEL if any(domain.template == name for domain in domains) else None
        elif name := reference.resource_claim_name:
            claim = await self._api.get(CLAIMS, ResourceClaim, namespace, name)
            return devices_of(claim) if claim else None
        return None


async def _or_none(read: Awaitable[T]) -> T | None:
    try:
        result = await read
    except (ApiError, TimeoutError) as error:
        _LIVE_READS.labels("failed").inc()
        log.warning("a live read failed; answering from the cache", error=str(error) or "timed out")
        return None
    _LIVE_READS.labels("ok").inc()
    return result
