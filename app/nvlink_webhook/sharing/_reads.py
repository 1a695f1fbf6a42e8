"""What a seat depends on and no watch shows: a Pod's volume claims, and how its gang is numbered."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, Set
from typing import Generic, TypeVar

from nvlink_webhook.admission.coalesce import Coalescer
from nvlink_webhook.errors import Error
from nvlink_webhook.fabric._sizes import Declared, numbering_in
from nvlink_webhook.kube import volumes
from nvlink_webhook.kube._api import Api, Json
from nvlink_webhook.kube._sizes import may_pass
from nvlink_webhook.kube.resources import Resource
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.runtime.logs import log
from nvlink_webhook.workloads.interface import Owned

READ_TIMEOUT = 2.0
_FRESH_FOR = 5.0
"""Seconds for which an answer is used again. The Pods of one owner come in bursts."""
_MOST_KEPT = 1024

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class NoAnswerError(Error):
    """The API server is slow or failing, so another try may succeed."""


class _Remembered(Generic[K, V]):
    """Reads, and remembers the answer. That is None if it cannot be had for good, as without the right to read."""

    def __init__(self, read: Callable[[K], Awaitable[V | None]]) -> None:
        self._read = Coalescer(read, READ_TIMEOUT)
        self._answers: dict[K, tuple[float, V]] = {}

    async def __call__(self, key: K) -> V | None:
        read_at, known = self._answers.get(key, (0.0, None))
        if known is not None and time.monotonic() < read_at + _FRESH_FOR:
            return known
        try:
            answer = await self._read(key)
        except (Error, TimeoutError, ValueError, TypeError, RecursionError) as error:
            log.warning("cannot read what a Pod's seat depends on", error=repr(error)[:300])
            if may_pass(error) and known is None:
                raise NoAnswerError from error
            return known
        self._answers.pop(key, None)
        if answer is not None:
            self._answers[key] = time.monotonic(), answer
        if len(self._answers) > _MOST_KEPT:
            del self._answers[next(iter(self._answers))]
        return answer


class Reads:
    """Each method raises NoAnswerError if the API server does not answer, and never has."""

    def __init__(self, api: Api, policy: Policy) -> None:
        self._api, self._policy = api, policy
        self._volumes, self._owners = _Remembered(self._read_volume), _Remembered(self._read_owner)

    async def shared_volumes(self, namespace: str, claims: Set[str]) -> set[str]:
        """Those of the volume claims that many nodes can mount."""
        names = sorted(claims)[: volumes.MOST_READ]
        found = await asyncio.gather(*(self._volumes((namespace, name)) for name in names))
        return set(filter(None, found))

    async def numbering(self, namespace: str, owner: Owned, controller_uid: str) -> Declared | None:
        """`controller_uid` is that of the Pod's controller, so that an owner that was made again is read again."""
        return await self._owners((namespace, owner, controller_uid))

    async def _read_volume(self, key: tuple[str, str]) -> str | None:
        return next(iter(await volumes.for_many_nodes(self._api, key[0], {key[1]})), None)

    async def _read_owner(self, key: tuple[str, Owned, str]) -> Declared | None:
        namespace, owner, _ = key
        manifest = await self._api.get(Resource(owner.api_version, owner.plural), Json, namespace, owner.name)
        return numbering_in(manifest, owner, self._policy) if manifest else None
