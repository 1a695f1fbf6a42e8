"""Leader election on a Lease.

No two machines' clocks are compared. The leader counts from when it *sent* its last renewal and stops
after two thirds of the duration. A standby counts the whole duration from when it *saw* that renewal.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from typing import Any

from prometheus_client import Gauge

from nvlink_webhook.kube._api import Api, Json, ignoring
from nvlink_webhook.kube.resources import LEASES
from nvlink_webhook.kube.transport import ApiError
from nvlink_webhook.runtime.logs import log
from nvlink_webhook.runtime.pacing import Clock

Work = Callable[[], Coroutine[Any, Any, None]]

_LEADER = Gauge("nvlink_webhook_leader", "1 while this process holds the Lease.")


class Election:
    """One process's bid for the Lease."""

    def __init__(
        self, api: Api, namespace: str, name: str, identity: str, duration: int, clock: Clock = time.monotonic
    ) -> None:
        self._api = api
        self._namespace = namespace
        self._name = name
        self._identity = identity
        self._duration = duration
        self._interval = duration * 2 / 15
        self._clock = clock
        self._lease: Json | None = None
        self._seen_at = self._leading_until = float("-inf")

    @property
    def leading(self) -> bool:
        return self._clock() < self._leading_until

    async def fence(self, method: str) -> None:
        """Refuse a write unless we lead. Pass this to `Api.behind`.

        Cancelling the work when leadership ends is not enough. If the process was paused, a worker may wake and write
        before the cancellation reaches it.
        """
        if method != "GET" and not self.leading:
            raise ApiError(0, f"{method} withheld: this process no longer holds the Lease")

    async def run(self, work: Work) -> None:
        """Run `work` whenever we lead. On cancellation, stop it and then release the Lease."""
        _LEADER.set_function(lambda: self.leading)
        try:
            while True:
                while not await self._try_to_hold():  # noqa: ASYNC110
                    await asyncio.sleep(self._interval)
                log.info("leading", lease=self._name, identity=self._identity)
                async with asyncio.TaskGroup() as term:
                    working = term.create_task(work())
                    await self._renew_until_lost()
                    working.cancel()
                log.warning("could not renew the Lease; standing by", lease=self._name)
        finally:
            self._leading_until = float("-inf")
            await self._release()

    async def _renew_until_lost(self) -> None:
        while self.leading:
            try:
                async with asyncio.timeout(self._leading_until - self._clock()):
                    await asyncio.sleep(self._interval)
                    await self._try_to_hold()
            except TimeoutError:
                self._leading_until = float("-inf")

    async def _try_to_hold(self) -> bool:
        try:
            if self.leading:
                with ignoring(404, 409):
                    return await self._claim()
            await self._read()
            if self._is_held_by_another():
                self._leading_until = float("-inf")
                return False
            with ignoring(409):
                return await self._claim()
        except ApiError as error:
            log.warning("cannot take or renew the Lease", lease=self._name, error=str(error))
        return False

    async def _read(self) -> None:
        lease = await self._api.get(LEASES, Json, self._namespace, self._name)
        if lease is None and self._lease is not None and self._is_held_by_another():
            # Someone deleted the Lease while another process held it. That process may still be writing, so keep
            # waiting until the Lease would have expired.
            return
        if lease and (self._lease is None or lease["spec"] != self._lease["spec"]):
            self._seen_at = self._clock()
        self._lease = lease

    def _is_held_by_another(self) -> bool:
        spec = self._lease["spec"] if self._lease else {}
        expires = self._seen_at + spec.get("leaseDurationSeconds", self._duration)
        return spec.get("holderIdentity") not in (None, "", self._identity) and self._clock() < expires

    async def _claim(self) -> bool:
        sent, now = self._clock(), datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = dict(self._lease["spec"]) if self._lease else {}
        if spec.get("holderIdentity") != self._identity:
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec |= {"holderIdentity": self._identity, "leaseDurationSeconds": self._duration, "renewTime": now}
        if self._lease:
            self._lease = await self._api.update(LEASES, self._namespace, self._lease | {"spec": spec})
        else:
            self._lease = await self._api.create(
                LEASES, self._namespace, {"metadata": {"name": self._name}, "spec": spec}
            )
        self._leading_until = sent + self._duration * 2 / 3
        return self.leading

    async def _release(self) -> None:
        try:
            async with asyncio.timeout(3):
                lease = await self._api.get(LEASES, Json, self._namespace, self._name)
                if lease and lease["spec"].get("holderIdentity") == self._identity:
                    lease["spec"]["holderIdentity"] = ""
                    await self._api.update(LEASES, self._namespace, lease)
                    log.info("released the Lease", lease=self._name)
        except (ApiError, TimeoutError) as error:
            log.warning("cannot release the Lease; it will expire", lease=self._name, error=str(error))
