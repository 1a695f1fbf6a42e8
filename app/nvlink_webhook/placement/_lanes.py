"""Runs each namespace's requests apart from the others', so that a slow or busy one delays no other."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from nvlink_webhook.kube._api import Api
from nvlink_webhook.runtime.logs import log

AT_ONCE = 8
"""The most requests that one lane has under way."""

Permit = Callable[[int], Awaitable[Api]]
"""A function that waits for the rate limit, and returns an Api on which to make that many requests."""
Job = Callable[[Permit], Awaitable[None]]


class _Lane:
    def __init__(self, permit: Permit) -> None:
        self.jobs: deque[Job] = deque()
        self.workers = 0
        self._shared_permit, self._door = permit, asyncio.Lock()

    async def permit(self, requests: int) -> Api:
        """A lane has one place in the line for the rate limit, so busy lanes take turns."""
        async with self._door:
            return await self._shared_permit(requests)


class Lanes:
    """A queue of jobs for each namespace that has any. They run as tasks of `group`."""

    def __init__(self, group: asyncio.TaskGroup, permit: Permit) -> None:
        self._group, self._permit = group, permit
        self._lanes: dict[str, _Lane] = {}

    def add(self, namespace: str, job: Job) -> None:
        lane = self._lanes.get(namespace) or self._lanes.setdefault(namespace, _Lane(self._permit))
        lane.jobs.append(job)
        if lane.workers < AT_ONCE:
            lane.workers += 1
            self.spawn(self._work(namespace, lane))

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Run something beside the lanes, for as long as they do."""
        self._group.create_task(work)

    async def _work(self, namespace: str, lane: _Lane) -> None:
        while lane.jobs:
            try:
                await lane.jobs.popleft()(lane.permit)
            except Exception:
                log.exception("a request for placement crashed", namespace=namespace)
        lane.workers -= 1
        if not lane.workers:
            del self._lanes[namespace]
