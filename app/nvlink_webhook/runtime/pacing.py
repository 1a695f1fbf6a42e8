"""How long to wait: between retries, and between requests."""

import asyncio
import random
import time
from collections.abc import Callable

Clock = Callable[[], float]


def backoff(failures: int, *, first: float, longest: float) -> float:
    """An exponential delay, with jitter so that replicas do not retry in step."""
    return min(longest, first * 2.0 ** min(failures - 1, 30)) * random.uniform(0.8, 1.0)


class RateLimit:
    """A token bucket that allows a burst of two seconds' requests. Callers are served in order."""

    def __init__(self, per_second: float, clock: Clock = time.monotonic) -> None:
        self._interval = 1 / per_second
        self._clock = clock
        self._next = float("-inf")

    def reserve(self) -> float:
        """Take a token, and return the seconds until it may be used."""
        now = self._clock()
        self._next = max(self._next + self._interval, now - 2 + self._interval)
        return max(0.0, self._next - now)

    async def wait(self, *_: object) -> None:
        if delay := self.reserve():
            await asyncio.sleep(delay)
