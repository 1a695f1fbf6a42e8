"""Keeps the webhook's certificate Secret valid, and its registration's `caBundle` in step."""

import asyncio
import base64
import contextlib
import time
from datetime import UTC, datetime
from typing import Any

from nvlink_webhook.kube.api import Api, Json
from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.kube.resources import MUTATING_WEBHOOKS, SECRETS, Selection
from nvlink_webhook.kube.transport import ApiError
from nvlink_webhook.model import names
from nvlink_webhook.runtime.logs import log
from nvlink_webhook.runtime.pacing import backoff
from nvlink_webhook.tls.issue import CA_CERTIFICATE, KEY
from nvlink_webhook.tls.rotation import next_step

SETTLE = 5.0
"""Seconds for every API server to load a changed `caBundle`."""


class CertificateKeeper:
    def __init__(self, api: Api, namespace: str, secret: str, registration: str, service: str) -> None:
        self._api = api
        self._namespace = namespace
        self._secret = secret
        self._registration = registration
        self._hosts = [f"{service}.{namespace}.svc"]
        self._changed = asyncio.Event()
        self._published: tuple[bytes | None, float] = (None, 0)
        self._secrets = self._watch(Selection(SECRETS, namespace, secret))
        self._registrations = self._watch(Selection(MUTATING_WEBHOOKS, name=registration))
        self.caches: list[Cache[Any]] = [self._secrets, self._registrations]

    def _watch(self, selection: Selection) -> Cache[Json]:
        return Cache([selection], Json, dict, on_change=lambda _: self._changed.set())

    async def run(self) -> None:
        for cache in self.caches:
            await cache.synced.wait()
        failures = 0
        while True:
            self._changed.clear()
            try:
                wait = await self._step()
                failures = 0
            except ApiError as error:
                # Every write is conditional, so a 409 only says that our cache is about to catch up.
                (log.debug if error.status == 409 else log.error)("cannot update the certificate", error=str(error))
                failures += 1
                wait = max(error.retry_after, backoff(failures, first=0.1, longest=10))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), wait)

    async def _step(self) -> float:
        """Make at most one write, and return how long we may sleep if nothing changes."""
        secret = self._secrets[self._namespace].get(self._secret)
        registration = self._registrations[""].get(self._registration)
        data = {key: base64.b64decode(value or "") for key, value in ((secret or {}).get("data") or {}).items()}
        if secret and data.get(KEY) and not _is_ours(secret):
            log.error("the Secret holds someone else's key: delete it, or change tls.mode", secret=self._secret)
            return 3600
        webhooks = (registration or {}).get("webhooks") or []
        bundles = {base64.b64decode(each["clientConfig"].get("caBundle", "")) for each in webhooks}
        published = b"".join(sorted(bundles))
        if published != self._published[0]:
            self._published = (published, time.monotonic())
        unsettled = self._published[1] + SETTLE - time.monotonic()

        now = datetime.now(UTC)
        step = next_step(data, published, unsettled <= 0 and len(bundles) == 1, self._hosts, now)
        if step.data != data:
            await self._write_secret(secret, step.data)
            changed = sorted(key for key, value in step.data.items() if value != data.get(key, b""))
            log.info("certificate Secret updated", secret=self._secret, keys=changed)
        elif registration and bundles - {data[CA_CERTIFICATE]}:
            await self._publish(registration, data[CA_CERTIFICATE])
            log.info("caBundle updated", registration=self._registration)
        # At most an hour, since a sleep does not follow the wall clock.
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
