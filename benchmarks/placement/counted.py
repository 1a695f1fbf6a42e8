"""The product's command, with two more metrics: the keys that its controllers have taken, and its longest stall."""

import asyncio
import runpy
import time

from prometheus_client import Counter, Gauge

from nvlink_webhook.reconciler.queue import WorkQueue
from nvlink_webhook.runtime.process import Process

METRIC = "benchmark_reconciles_total"
STALL = "benchmark_longest_stall_seconds"
_TICK = 0.01


class Stalls:
    """Notes how late a timer of the event loop comes. Reading the longest delay starts afresh."""

    def __init__(self) -> None:
        self._longest = 0.0

    def tick(self, due: float) -> None:
        self._longest = max(self._longest, time.monotonic() - due)
        asyncio.get_running_loop().call_later(_TICK, self.tick, time.monotonic() + _TICK)

    def read(self) -> float:
        longest, self._longest = self._longest, 0.0
        return longest


def main() -> None:
    reconciles, take, stalls = Counter(METRIC, "Reconciles by any controller."), WorkQueue.take, Stalls()
    Gauge(STALL, "The longest stall of the event loop since the last scrape.").set_function(stalls.read)

    async def take_and_count(queue: WorkQueue) -> str:
        key = await take(queue)
        reconciles.inc()
        return key

    async def enter_and_time(process: Process) -> Process:
        stalls.tick(time.monotonic())
        return await enter(process)

    enter = Process.__aenter__
    WorkQueue.take, Process.__aenter__ = take_and_count, enter_and_time
    runpy.run_module("nvlink_webhook", run_name="__main__")


if __name__ == "__main__":
    main()
