"""An event loop whose clock jumps to the next timer whenever every task is waiting, so that a sleep costs nothing."""

import asyncio
import functools
import itertools
import selectors
from types import SimpleNamespace
from unittest import mock

import pytest

from nvlink_webhook.runtime import pacing

_MOST_TURNS = 100_000
"""After this many turns of the loop, a test is taken to be spinning or waiting for something that never comes."""


class _Selector(selectors.SelectSelector):
    now = 0.0
    turns = 0

    def select(self, timeout=None):
        self.turns += 1
        if timeout is None:
            pytest.fail("every task is waiting, and no timer is set to wake one")
        if self.turns == _MOST_TURNS:
            pytest.fail(f"the test has not ended after {_MOST_TURNS} turns of the event loop")
        self.now += timeout
        return []


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.clock = _Selector()
        self.background = []
        super().__init__(self.clock)

    def time(self):
        return self.clock.now

    def run_in_executor(self, executor, function, *arguments):
        """The clock would run away while a real thread worked."""
        done = self.create_future()
        done.set_result(function(*arguments))
        return done


def in_virtual_time(test):
    """Make a plain test of an async one. Its clock starts at 0, and each backoff takes its full length."""

    async def run_and_clean_up(*args, **kwargs):
        try:
            await test(*args, **kwargs)
        finally:
            for task in reversed(asyncio.get_running_loop().background):
                await stop(task)

    @functools.wraps(test)
    def run(*args, **kwargs):
        without_jitter = mock.patch.object(pacing, "random", SimpleNamespace(uniform=max))
        with without_jitter, asyncio.Runner(loop_factory=_Loop) as runner:
            runner.run(run_and_clean_up(*args, **kwargs))

    return run


def now():
    """The clock to give to the code under test."""
    return asyncio.get_running_loop().time()


def pause_process(seconds):
    """Move the clock on while no task runs, as when a process is frozen."""
    asyncio.get_running_loop().clock.now += seconds


async def settle():
    """Let every task run until it waits. A microsecond passes."""
    await asyncio.sleep(1e-6)


async def sleep_until(moment):
    await asyncio.sleep(moment - now())


async def start(coroutine):
    """Run a coroutine in the background until the test ends. If it raises, the test fails."""
    task = asyncio.create_task(coroutine)
    asyncio.get_running_loop().background.append(task)
    await settle()
    return task


async def stop(task):
    task.cancel()
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()


def gaps(moments):
    """The seconds from each moment to the next, to the millisecond."""
    return [round(later - earlier, 3) for earlier, later in itertools.pairwise(moments)]
