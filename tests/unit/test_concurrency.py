import asyncio

import pytest

from nvlink_webhook.admission.coalesce import Coalescer
from nvlink_webhook.reconciler.queue import WorkQueue
from nvlink_webhook.runtime.pacing import RateLimit, backoff


def test_callers_share_a_read_but_never_one_that_began_before_they_asked():
    async def scenario():
        reads, started, release = [], asyncio.Event(), asyncio.Event()

        async def read(key):
            reads.append(key)
            number = len(reads)
            started.set()
            await release.wait()
            return number

        coalesced = Coalescer(read, 60)
        early = [asyncio.create_task(coalesced("a")) for _ in range(20)]
        await started.wait()
        late = [asyncio.create_task(coalesced("a")) for _ in range(20)]
        await asyncio.sleep(0)
        late.pop().cancel()  # one caller giving up does not end the others' read
        release.set()
        return await asyncio.gather(*early), await asyncio.gather(*late), reads

    assert asyncio.run(scenario()) == ([1] * 20, [2] * 19, ["a", "a"])


def test_a_failed_read_is_not_remembered():
    async def scenario():
        outcomes = iter([0, 1])

        async def read(key):
            return 1 / next(outcomes)

        coalesced = Coalescer(read, 60)
        with pytest.raises(ZeroDivisionError):
            await coalesced("a")
        return await coalesced("a")

    assert asyncio.run(scenario()) == 1


def test_the_queue_deduplicates_and_gives_a_key_to_one_worker_at_a_time():
    async def scenario():
        queue = WorkQueue()
        for key in "aaba":
            queue.add(key)
        taken = [len(queue), await queue.take()]
        queue.add("a")
        queue.add("c")
        taken += [await queue.take(), await queue.take()]
        queue.done("a")
        queue.done("b", again_in=0.01)
        return [*taken, await queue.take(), await queue.take(), len(queue)]

    assert asyncio.run(scenario()) == [2, "a", "b", "c", "a", "b", 0]


def test_backoff_doubles_up_to_its_limit():
    for failures, longest in [(1, 0.1), (2, 0.2), (5, 1.6), (10_000, 30)]:
        assert 0.8 * longest <= backoff(failures, first=0.1, longest=30) <= longest


def test_the_rate_limit_allows_a_burst_and_then_its_rate():
    limit = RateLimit(4, clock=lambda: 100)
    assert [limit.reserve() for _ in range(11)] == [0] * 8 + [0.25, 0.5, 0.75]
