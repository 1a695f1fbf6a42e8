"""Each namespace's workload config, from caches or live.

Decoding a large config takes a tenth of a second, and any tenant can rewrite one as often as they like. So the cache
keeps a ConfigMap's bytes as they came. They are decoded only when someone asks about that namespace, and in a thread.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from nvlink_webhook.config.flags import ConfigFile, decode_config_map
from nvlink_webhook.config.miniservice import MiniService, deciding, read_mini_service
from nvlink_webhook.config.resolution import WorkloadConfig, resolve
from nvlink_webhook.kube._api import Api, decode
from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.kube.resources import CONFIG_MAPS, MINI_SERVICES, Selection, across
from nvlink_webhook.model import names
from nvlink_webhook.model.objects import ConfigMap, Metadata

LARGEST_KEPT = 64 * 1024
"""The most bytes of a ConfigMap that is kept undecoded. A larger one is read again when it is needed."""
_LARGEST_QUICK = 4 * 1024
"""The most bytes of a small ConfigMap. Small ones have a thread of their own, so they never wait behind large ones."""
_NO_CONFIG = WorkloadConfig(from_cache=True)


class _Labels(Struct):
    mini_service: str = msgspec.field(name=names.MINI_SERVICE_LABEL, default="")


class _Metadata(Struct):
    name: str = ""
    uid: str = ""
    labels: _Labels | None = None


class _Undecoded(Struct, rename="camel"):
    metadata: _Metadata
    data: Raw = Raw(b"null")
    binary_data: Raw = Raw(b"null")

    @property
    def size(self) -> int:
        return len(self.data) + len(self.binary_data)

    def fingerprint(self) -> int:
        """A hash of the uid and content. Python keys it with a secret, so a tenant cannot make two versions collide."""
        return hash((self.metadata.uid, bytes(self.data), bytes(self.binary_data)))

    def decode(self) -> ConfigFile:
        data, binary_data = (decode(raw, dict[str, str] | None) for raw in (self.data, self.binary_data))  # type: ignore[arg-type]
        return decode_config_map(ConfigMap(Metadata(self.metadata.name, uid=self.metadata.uid), data, binary_data))


class _Version(NamedTuple):
    fingerprint: int
    content: _Undecoded | None
    """The undecoded ConfigMap, or None if it is too large to keep."""


def _version_of(config_map: _Undecoded) -> _Version:
    if config_map.size > LARGEST_KEPT:
        return _Version(config_map.fingerprint(), None)
    # A Raw points into the whole page or event that it came in, and would keep that alive.
    copy = replace(config_map, data=config_map.data.copy(), binary_data=config_map.binary_data.copy())
    return _Version(config_map.fingerprint(), copy)


class ConfigStore:
    """Each namespace's workload config. `on_change(namespace)` is called when its cached config may have changed."""

    def __init__(
        self, namespaces: Sequence[str], follow_miniservices: bool, on_change: Callable[[str], None] = lambda _: None
    ) -> None:
        self._on_change = on_change
        self._follows = follow_miniservices
        self._config_maps = Cache(
            across(namespaces, CONFIG_MAPS, *names.CONFIG_MAP_NAMES), _Undecoded, _version_of, on_change=self._changed
        )
        self._services = Cache(
            [Selection(MINI_SERVICES)],
            MiniService,
            read_mini_service,
            bucket=lambda service: service.namespace,
            on_change=self._changed,
        )
        self.caches: list[Cache[Any]] = [self._config_maps, self._services] if self._follows else [self._config_maps]
        self._resolved: dict[str, WorkloadConfig] = {}
        self._decoded: dict[tuple[str, str], tuple[int, ConfigFile]] = {}
        """By namespace and name, the fingerprint and the result of the version that was decoded last."""
        self._quick, self._slow = ThreadPoolExecutor(1, "config"), ThreadPoolExecutor(1, "large config")

    def has_listed(self, namespace: str) -> bool:
        return all(cache.has_listed(namespace) for cache in self.caches)

    def in_touch(self, namespace: str) -> bool:
        return all(cache.in_touch(namespace) for cache in self.caches)

    def at_hand(self, namespace: str) -> WorkloadConfig | None:
        """The cached config, or None if it has changed since `cached` last decoded it."""
        if config := self._resolved.get(namespace):
            return config
        return None if self._config_maps[namespace] or self._services[namespace] else _NO_CONFIG

    async def cached(self, api: Api, namespace: str) -> WorkloadConfig:
        """The cached config, decoded if need be. `api` is used only for a ConfigMap that was too large to keep."""
        if config := self.at_hand(namespace):
            return config
        versions, files = dict(self._config_maps[namespace]), {}
        for name, (fingerprint, content) in versions.items():
            file = self._already_decoded(namespace, name, fingerprint)
            if file is None and (content := content or await api.get(CONFIG_MAPS, _Undecoded, namespace, name)):
                file = await self._decode(namespace, content)
            if file:
                files[name] = file
        config = replace(resolve(files, deciding(self._services[namespace].values())), from_cache=True)
        # A ConfigMap that was read again may differ from the cached version, and the result must not be kept for that.
        is_as_cached = all(self._already_decoded(namespace, name, each.fingerprint) for name, each in versions.items())
        if is_as_cached and versions == self._config_maps[namespace]:
            self._resolved[namespace] = config
        return config

    async def live(self, api: Api, namespace: str) -> WorkloadConfig:
        """The config as the API server has it now."""
        known = list(self._services[namespace])
        reads = (api.get(CONFIG_MAPS, _Undecoded, namespace, name) for name in names.CONFIG_MAP_NAMES)
        found, service = await asyncio.gather(asyncio.gather(*reads), self._live_service(api, namespace, known))
        config_maps = [each for each in found if each]
        if self._follows and service is None:
            # A MiniService cannot be looked up by its namespace, but NVCA labels its ConfigMap with the name.
            named = {each.metadata.labels.mini_service for each in config_maps if each.metadata.labels}
            service = await self._live_service(api, namespace, named - {"", *known})
        return resolve({each.metadata.name: await self._decode(namespace, each) for each in config_maps}, service)

    async def _live_service(self, api: Api, namespace: str, candidates: Iterable[str]) -> ConfigFile | None:
        found = [await api.get(MINI_SERVICES, MiniService, None, name) for name in candidates]
        services = (read_mini_service(each) for each in found if each)
        return deciding(each for each in services if each and each.namespace == namespace)

    def _already_decoded(self, namespace: str, name: str, fingerprint: int) -> ConfigFile | None:
        decoded_from, file = self._decoded.get((namespace, name), (None, None))
        return file if decoded_from == fingerprint else None

    async def _decode(self, namespace: str, config_map: _Undecoded) -> ConfigFile:
        name, fingerprint = config_map.metadata.name, config_map.fingerprint()
        file = self._already_decoded(namespace, name, fingerprint)
        if file is None:
            thread = self._quick if config_map.size <= _LARGEST_QUICK else self._slow
            file = await asyncio.get_running_loop().run_in_executor(thread, config_map.decode)
            self._decoded[namespace, name] = (fingerprint, file)
        return file

    def _changed(self, namespace: str) -> None:
        self._resolved.pop(namespace, None)
        for name in names.CONFIG_MAP_NAMES:
            if name not in self._config_maps[namespace]:
                self._decoded.pop((namespace, name), None)
        self._on_change(namespace)
