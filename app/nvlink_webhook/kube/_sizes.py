"""The declared sizes of gangs, read from the objects that own them."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import NamedTuple

from nvlink_webhook.errors import Error
from nvlink_webhook.fabric._sizes import Declared, OwnerKey, size_declared_in
from nvlink_webhook.kube._api import Api, Json
from nvlink_webhook.kube.resources import Resource
from nvlink_webhook.kube.transport import ApiError
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.runtime.logs import log
from nvlink_webhook.runtime.pacing import Clock
from nvlink_webhook.workloads.interface import Owned

READ_TIMEOUT = 2.0
"""Seconds for one read. One operator's broken conversion webhook must not hold up every other gang."""
READS_AT_ONCE = 8
"""The most reads that a report has under way."""
SIZE_TRIES = 3
SIZE_RETRY = 2.0
"""Seconds between the tries to read a size from an API server that does not answer."""
_KEPT_FOR = 900.0
"""Seconds after which a size that nobody has asked for again is forgotten."""


class _Read(NamedTuple):
    tried_at: float = -math.inf
    answered_at: float = -math.inf
    """When the last read began that was answered, or after which we gave up."""
    failures: int = 0


class SizeReader:
    """The one source of sizes in a process. An owner can be scaled, so each caller says how fresh a size must be."""

    def __init__(self, policy_in: Callable[[str], Policy], clock: Clock = time.time) -> None:
        self._policy_in, self._clock = policy_in, clock
        self.known: dict[OwnerKey, int | Declared | None] = {}
        """The sizes that have been read; see `Sizes`."""
        self._reads: dict[OwnerKey, _Read] = {}
        """The latest read of each owner. The one that was tried longest ago comes first."""

    def is_answered(self, owner: OwnerKey, since: float) -> bool:
        """Whether `known` says all that could be learned of the owner at that time or later."""
        return self._reads.get(owner, _Read()).answered_at >= since

    def due_at(self, owner: OwnerKey, since: float, lifetime: float = math.inf) -> float:
        """When to read the owner next, for an answer that is no older than `since` or than `lifetime` seconds."""
        read = self._reads.get(owner, _Read())
        if read.failures:
            return read.tried_at + SIZE_RETRY
        return read.answered_at + lifetime if read.answered_at >= since else since

    async def read(self, api: Api, owner: OwnerKey) -> None:
        """Try once to read the owner's size. One that was read before is kept while the API server does not answer."""
        began, (namespace, owned) = self._clock(), owner
        try:
            self.known[owner] = await read_declared_size(api, namespace, owned, self._policy_in(namespace))
        except (Error, TimeoutError, ValueError, TypeError, RecursionError) as error:
            log.info(
                "cannot learn a gang's size",
                namespace=namespace,
                owner=f"{owned.plural}/{owned.name}",
                error=str(error),
            )
            if may_pass(error):
                last = self._reads.get(owner, _Read())
                if last.failures + 1 < SIZE_TRIES:
                    self._note(owner, _Read(self._clock(), last.answered_at, last.failures + 1))
                    return
            elif isinstance(error, ApiError) and error.status in (401, 403):
                self.known.pop(owner, None)
            else:
                self.known[owner] = None
        self._note(owner, _Read(began, began))

    def _note(self, owner: OwnerKey, read: _Read) -> None:
        self._reads.pop(owner, None)
        self._reads[owner] = read
        while self._reads[oldest := next(iter(self._reads))].tried_at < read.tried_at - _KEPT_FOR:
            del self._reads[oldest]
            self.known.pop(oldest, None)


async def read_declared_size(api: Api, namespace: str, owner: Owned, policy: Policy) -> int | Declared | None:
    async with asyncio.timeout(READ_TIMEOUT):
        manifest = await api.get(Resource(owner.api_version, owner.plural), Json, namespace, owner.name)
    return size_declared_in(manifest, owner, policy) if manifest else None


def may_pass(error: Exception) -> bool:
    """Whether the API server is only slow, busy or failing, so that another try may succeed."""
    is_passing = isinstance(error, ApiError) and (error.status in (0, 429) or error.status >= 500)
    return is_passing or isinstance(error, TimeoutError)
