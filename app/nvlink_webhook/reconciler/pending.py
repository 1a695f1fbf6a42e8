"""The writes that we have made and that our caches do not show yet.

A plan is made from the caches. While a watch is slow or silent, each plan asks for the same writes again, and
repeating them would use up the rate limit. So each write is remembered until its cache shows it.
"""

from collections.abc import Callable, Hashable, Set
from typing import Generic, NamedTuple, TypeVar

from nvlink_webhook.runtime.pacing import Clock

K = TypeVar("K", bound=Hashable)
LONGEST_WAIT = 120.0
"""Seconds after which a write may be repeated. Some never show, such as one that an admission webhook undid."""


class _Write(NamedTuple):
    is_shown: Callable[[], bool]
    expires: float


class PendingWrites(Generic[K]):
    """The writes that no cache shows yet, grouped by the key of the reconcile that made them."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._writes: dict[K, dict[Hashable, _Write]] = {}

    def add(self, key: K, write: Hashable, is_shown: Callable[[], bool]) -> None:
        self._writes.setdefault(key, {})[write] = _Write(is_shown, self._clock() + LONGEST_WAIT)

    def remove(self, key: K, write: Hashable) -> None:
        writes = self._writes.get(key, {})
        writes.pop(write, None)
        if not writes:
            self._writes.pop(key, None)

    def settle(self, key: K) -> Set[Hashable]:
        """Forget the writes that have shown or expired, and return the others."""
        now = self._clock()
        for write, (is_shown, expires) in list(self._writes.get(key, {}).items()):
            if now >= expires or is_shown():
                self.remove(key, write)
        return set(self._writes.get(key, ()))

    def expires_in(self, key: K) -> float | None:
        writes = self._writes.get(key)
        return min(each.expires for each in writes.values()) - self._clock() if writes else None

    def clear(self) -> list[K]:
        """Forget every write, and return the keys that had any."""
        keys = list(self._writes)
        self._writes.clear()
        return keys
