"""The product's command, with one more metric: how many keys all its controllers have taken from their queues."""

import runpy

from prometheus_client import Counter

from nvlink_webhook.reconciler.queue import WorkQueue

METRIC = "benchmark_reconciles_total"


def main() -> None:
    reconciles, take = Counter(METRIC, "Reconciles by any controller."), WorkQueue.take

    async def take_and_count(queue: WorkQueue) -> str:
        key = await take(queue)
        reconciles.inc()
        return key

    WorkQueue.take = take_and_count
    runpy.run_module("nvlink_webhook", run_name="__main__")


if __name__ == "__main__":
    main()
