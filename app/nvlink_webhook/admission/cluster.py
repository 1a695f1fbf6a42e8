"""The source that reads a cluster: from caches, and live where they have nothing."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from prometheus_client import Counter

from nvlink_webhook.admission.coalesce import Coalescer
from nvlink_webhook.kube.api import Api
from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.kube.resources import CONFIG_MAPS, Selection
from nvlink_webhook.kube.transport import ApiError
from nvlink_webhook.policy import names
from nvlink_webhook.policy.config import WorkloadConfig, resolve
from nvlink_webhook.policy.flags import decode_config_map
from nvlink_webhook.policy.objects import ConfigMap
from nvlink_webhook.runtime.logs import log

LIVE_READ_TIMEOUT = 2.0
"""Well within the admission timeout, so that there is time to answer from the cache instead."""

_LIVE_READS = Counter("nvlink_webhook_live_reads", "Admissions that had to ask the API server.", ["result"])


class ClusterSource:
    def __init__(self, api: Api, namespaces: Sequence[str] = ()) -> None:
        self._api = api
        scopes = namespaces or (None,)
        selections = [Selection(CONFIG_MAPS, scope, name) for scope in scopes for name in names.CONFIG_MAPS]
        self._configs = Cache("configmaps", selections, ConfigMap, decode_config_map)
        self._live_config = Coalescer(self._read_config)
        self.caches: list[Cache[Any]] = [self._configs]

    async def config(self, namespace: str) -> WorkloadConfig:
        files = self._configs[namespace]
        if files and self._configs.synced.is_set():
            return resolve(files)
        # Helm creates a ConfigMap a millisecond before the Pods that it governs.
        try:
            async with asyncio.timeout(LIVE_READ_TIMEOUT):
                config = await self._live_config(namespace)
        except (ApiError, TimeoutError) as error:
            _LIVE_READS.labels("failed").inc()
            log.warning("answering from the cache", namespace=namespace, error=str(error) or "timed out")
            return replace(resolve(files), unconfirmed=True)
        _LIVE_READS.labels("ok").inc()
        return config

    async def _read_config(self, namespace: str) -> WorkloadConfig:
        async with asyncio.timeout(LIVE_READ_TIMEOUT):
            found = await asyncio.gather(
                *(self._api.get(CONFIG_MAPS, ConfigMap, namespace, name) for name in names.CONFIG_MAPS)
            )
        return resolve({each.metadata.name: decode_config_map(each) for each in found if each})
