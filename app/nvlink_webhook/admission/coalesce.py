"""Lets concurrent callers share one read from the API server."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Coalescer(Generic[K, V]):
    """For each key, runs one read at a time, and gives each caller one that began after it asked.

    Joining a read that is under way would be cheaper, but could miss an object created since it began.
    """

    def __init__(self, read: Callable[[K], Awaitable[V]], timeout: float) -> None:
        self._read = read
        self._timeout = timeout
        self._running: dict[K, asyncio.Task[V]] = {}
        self._queued: dict[K, asyncio.Task[V]] = {}

    async def __call__(self, key: K, patience: float | None = None) -> V:
        """Read `key`. This caller gives up after `patience` seconds, but the read goes on for the other callers."""
        task = self._queued.get(key)
        if task is None:
            task = self._queued[key] = asyncio.create_task(self._run(key))
            task.add_done_callback(_retrieve_exception)
        return await asyncio.wait_for(asyncio.shield(task), patience or self._timeout)

    async def _run(self, key: K) -> V:
        if earlier := self._running.get(key):
            await asyncio.wait([earlier])
        self._running[key] = self._queued.pop(key)
        try:
            return await asyncio.wait_for(self._read(key), self._timeout)
        finally:
            del self._running[key]


def _retrieve_exception(task: asyncio.Task[V]) -> None:
    """Mark the exception as seen. If every caller has timed out, asyncio would log it as never retrieved."""
    if not task.cancelled():
        task.exception()
