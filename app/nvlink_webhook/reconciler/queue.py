"""The work queue."""

import asyncio
from collections.abc import Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


class WorkQueue(Generic[K]):
    """A queue of keys, in which a key is queued at most once, and only one worker has it at a time.

    A key that is added while a worker has it is queued again when that worker is done.
    """

    def __init__(self) -> None:
        self._line: asyncio.Queue[K] = asyncio.Queue()
        self._dirty: set[K] = set()
        self._active: set[K] = set()
        self._alarms: dict[K, asyncio.TimerHandle] = {}

    def __len__(self) -> int:
        return len(self._dirty)

    def add(self, key: K) -> None:
        if key not in self._dirty:
            self._dirty.add(key)
            if key not in self._active:
                self._line.put_nowait(key)

    async def take(self) -> K:
        key = await self._line.get()
        self._dirty.remove(key)
        self._active.add(key)
        if alarm := self._alarms.pop(key, None):
            alarm.cancel()
        return key

    def done(self, key: K, again_in: float | None = None, hold: float = 0) -> None:
        """Queue the key again after `again_in` seconds. Adding it brings that forward, but to no less than `hold`."""
        if hold > 0:
            rest = None if again_in is None else max(0, again_in - hold)
            asyncio.get_running_loop().call_later(hold, self.done, key, rest)
            return
        self._active.remove(key)
        if key in self._dirty:
            self._line.put_nowait(key)
        elif again_in is not None:
            self._alarms[key] = asyncio.get_running_loop().call_later(again_in, self.add, key)
