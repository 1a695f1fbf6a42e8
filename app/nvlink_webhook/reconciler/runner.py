"""What every controller needs: a queue, retries with backoff, the rate limit, pending writes, and the fence.

The fence is a check before each request. It refuses a write once this process no longer holds the Lease.
"""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Hashable, Iterable, Set
from typing import Any, Generic, Literal, Protocol, TypeVar

import structlog

from nvlink_webhook.kube._api import Api, RequestHook
from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.kube.transport import ApiError
from nvlink_webhook.reconciler.pending import PendingWrites
from nvlink_webhook.reconciler.queue import WorkQueue
from nvlink_webhook.runtime.logs import log
from nvlink_webhook.runtime.pacing import Clock, RateLimit, backoff

WORKERS = 8

ReconcileResult = Literal["ok", "deferred", "error"]
T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


class NotYetError(Exception):
    """Nothing is wrong, but the reconcile must be tried again."""


class Controller(Protocol[K]):
    """What a `Runner` needs of the controller that it runs."""

    key_name: str
    """What a key is called in the log, such as `namespace`."""
    caches: list[Cache[Any]]

    def keys(self) -> Iterable[K]:
        """Everything that a new leader must look at."""
        ...

    async def reconcile(self, key: K) -> float | None:
        """Reconcile one key. Return the seconds until it needs another look even if nothing changes, or None.

        Raising any exception means a retry, after a delay that grows for this key alone.
        """
        ...


class Runner(Generic[K]):
    """Runs one controller, which makes its requests through `api` so that the rate limit and the fence apply."""

    def __init__(
        self,
        api: Api,
        fence: RequestHook | None = None,
        limit: RateLimit | None = None,
        *,
        on_outcome: Callable[[ReconcileResult], None] = lambda _: None,
        clock: Clock = time.monotonic,
    ) -> None:
        limited = api.behind(limit.wait) if limit else api
        # The fence comes last, since leadership can end during the wait for the rate limit.
        self.api = limited.behind(fence) if fence else limited
        self._unlimited_api = api.behind(fence) if fence else api
        self._limit = limit
        self._on_outcome = on_outcome
        self._pending = PendingWrites[K](clock)
        self._failures: dict[K, int] = {}
        self._queue: WorkQueue[K] | None = None

    @property
    def queue_depth(self) -> int:
        return len(self._queue or ())

    def changed(self, key: K) -> None:
        """Queue the key. Call this for each change in a cache. A standby ignores it."""
        if self._queue is not None:
            # Check the pending writes now. By the next reconcile, a later change may have overwritten their result.
            self._pending.settle(key)
            self._queue.add(key)

    def pending(self, key: K) -> Set[Hashable]:
        """The writes that a reconcile of this key must not repeat."""
        return self._pending.settle(key)

    async def write(self, key: K, what: Hashable, request: Awaitable[T], is_shown: Callable[[], bool]) -> T:
        """Await `request`, and count `what` as pending until `is_shown()` finds its result in a cache."""
        # Record the write before sending it, because the watch may show it before the response arrives.
        self._pending.add(key, what, is_shown)
        try:
            return await request
        except BaseException:
            self._pending.remove(key, what)
            raise

    async def reserve(self, requests: int) -> Api:
        """Wait for the rate limit now, and return an Api on which that many requests can be made at once."""
        if self._limit:
            for _ in range(requests):
                await self._limit.wait()
        return self._unlimited_api

    def made_progress(self, key: K) -> None:
        """Start this key's backoff afresh, even if its reconcile goes on to fail."""
        self._failures.pop(key, None)

    async def run(self, controller: Controller[K], after: Iterable[Cache[Any]] = ()) -> None:
        """Work until cancelled. The caches run elsewhere, so that a standby keeps them warm.

        `after` holds further caches to wait for, whose new lists say nothing about the pending writes.
        """
        for cache in after:
            await cache.synced.wait()
        for cache in controller.caches:
            await cache.synced.wait()
            cache.on_list = self._listed
        self._queue = queue = WorkQueue[K]()
        for key in controller.keys():  # noqa: SIM118
            queue.add(key)
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(WORKERS):
                    workers.create_task(self._work(controller, queue))
        finally:
            self._queue = None
            self._pending.clear()
            self._failures.clear()

    def _listed(self) -> None:
        """Forget the pending writes after a cache has listed again.

        A list shows only the present state. A write that was undone while the watch was broken would never show.
        """
        for key in self._pending.clear():
            self.changed(key)

    async def _work(self, controller: Controller[K], queue: WorkQueue[K]) -> None:
        while True:
            key = await queue.take()
            context = {controller.key_name: str(key), "reconcile": secrets.token_hex(4)}
            with structlog.contextvars.bound_contextvars(**context):
                again_in, retry_after = await self._attempt(controller, key)
                queue.done(key, again_in, hold=retry_after)
            await asyncio.sleep(0)  # a reconcile may never wait, and a long queue of those would starve the Lease

    async def _attempt(self, controller: Controller[K], key: K) -> tuple[float | None, float]:
        """Return the seconds until the next look, and those for which the API server asked us to stay away."""
        retry_after = 0.0
        try:
            revisit_in = await controller.reconcile(key)
        except NotYetError as cause:
            log.debug("deferred", cause=str(cause))
            self._on_outcome("deferred")
        except ApiError as error:
            log.warning("reconcile failed; retrying", error=str(error))
            self._on_outcome("error")
            retry_after = error.retry_after
        except Exception:
            log.exception("reconcile crashed; retrying")
            self._on_outcome("error")
        else:
            self._on_outcome("ok")
            self._failures.pop(key, None)
            self._pending.settle(key)
            waits = [each for each in (revisit_in, self._pending.expires_in(key)) if each is not None]
            return min(waits, default=None), 0
        self._failures[key] = self._failures.get(key, 0) + 1
        return max(retry_after, backoff(self._failures[key], first=0.1, longest=30)), retry_after
