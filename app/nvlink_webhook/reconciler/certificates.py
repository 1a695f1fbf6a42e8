"""Keeps the webhook's certificate Secret valid, and its registration's `caBundle` in step."""

import base64
import time
from collections.abc import Awaitable, Iterable
from datetime import UTC, datetime
from typing import Any

from nvlink_webhook.kube._api import Api, Json, RequestHook, ignoring
from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.kube.resources import MUTATING_WEBHOOKS, SECRETS, Selection
from nvlink_webhook.model import names
from nvlink_webhook.reconciler.runner import NotYetError, Runner
from nvlink_webhook.runtime.logs import log
from nvlink_webhook.tls.issue import CA_CERTIFICATE, KEY
from nvlink_webhook.tls.rotation import next_step

BUNDLE_DELAY = 5.0
"""Seconds for every API server to load a changed `caBundle`."""


class CertificateKeeper:
    """The controller of the certificate. Its only key is the Secret's name.

    It has no rate limit, so that a renewal never waits behind the requests for domains.
    """

    key_name = "secret"

    def __init__(
        self, api: Api, namespace: str, secret: str, registration: str, service: str, fence: RequestHook | None = None
    ) -> None:
        self._runner = Runner[str](api, fence)
        self._api = self._runner.api
        self._namespace = namespace
        self._secret = secret
        self._registration = registration
        self._hosts = [f"{service}.{namespace}.svc"]
        self._published: bytes | None = None
        self._published_at = 0.0
        self._secrets = self._watch(Selection(SECRETS, namespace, secret))
        self._registrations = self._watch(Selection(MUTATING_WEBHOOKS, name=registration))
        self.caches: list[Cache[Any]] = [self._secrets, self._registrations]

    def _watch(self, selection: Selection) -> Cache[Json]:
        return Cache([selection], Json, dict, on_change=lambda _: self._runner.changed(self._secret))

    async def run(self) -> None:
        await self._runner.run(self)

    def keys(self) -> Iterable[str]:
        return [self._secret]

    async def reconcile(self, key: str) -> float | None:
        if self._runner.pending(key):
            return None
        with ignoring(409):
            return await self._step()
        raise NotYetError("the Secret or the registration has changed since the cache saw it")

    def _cached(self) -> tuple[Json | None, Json | None]:
        return self._secrets[self._namespace].get(self._secret), self._registrations[""].get(self._registration)

    async def _write(self, request: Awaitable[None]) -> None:
        before = self._cached()
        await self._runner.write(self._secret, "certificate", request, lambda: self._cached() != before)

    async def _step(self) -> float:
        """Make at most one write, and return how long we may sleep if nothing changes."""
        secret, registration = self._cached()
        data = {key: base64.b64decode(value or "") for key, value in ((secret or {}).get("data") or {}).items()}
        if secret and data.get(KEY) and not _is_ours(secret):
            log.error("the Secret holds someone else's key: delete it, or change tls.mode")
            return 3600
        webhooks = (registration or {}).get("webhooks") or []
        bundles = {base64.b64decode(each["clientConfig"].get("caBundle", "")) for each in webhooks}
        published = b"".join(sorted(bundles))
        if published != self._published:
            self._published, self._published_at = published, time.monotonic()
        # The seconds until every API server can be assumed to have loaded the published bundle.
        unsettled = self._published_at + BUNDLE_DELAY - time.monotonic()

        now = datetime.now(UTC)
        step = next_step(data, published, unsettled <= 0 and len(bundles) == 1, self._hosts, now)
        if step.data != data:
            await self._write(self._write_secret(secret, step.data))
            changed = sorted(key for key, value in step.data.items() if value != data.get(key, b""))
            log.info("certificate Secret updated", keys=changed)
        elif registration and bundles - {data[CA_CERTIFICATE]}:
            await self._write(self._publish(registration, data[CA_CERTIFICATE]))
            log.info("caBundle updated", registration=self._registration)
        # Look again within an hour, because certificates expire by the wall clock and a sleep does not follow it.
        return unsettled if unsettled > 0 else min(3600, (step.due - now).total_seconds())

    async def _write_secret(self, secret: Json | None, data: dict[str, bytes]) -> None:
        encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
        metadata: Json = secret["metadata"] if secret else {"name": self._secret}
        metadata = metadata | {"labels": metadata.get("labels", {}) | {names.MANAGED_BY_LABEL: names.PRODUCT}}
        if secret:
            await self._api.update(SECRETS, self._namespace, secret | {"metadata": metadata, "data": encoded})
        else:
            body = {"metadata": metadata, "type": "kubernetes.io/tls", "data": encoded}
            await self._api.create(SECRETS, self._namespace, body)

    async def _publish(self, registration: Json, bundle: bytes) -> None:
        trust = {"caBundle": base64.b64encode(bundle).decode()}
        webhooks = [each | {"clientConfig": each["clientConfig"] | trust} for each in registration["webhooks"]]
        await self._api.update(MUTATING_WEBHOOKS, None, registration | {"webhooks": webhooks})


def _is_ours(secret: Json) -> bool:
    return bool(secret["metadata"].get("labels", {}).get(names.MANAGED_BY_LABEL) == names.PRODUCT)
