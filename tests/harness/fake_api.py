"""A transport that answers from a script. It keeps no objects: tests/cluster shows what a real API server does."""

import asyncio
import inspect
import json
from collections import defaultdict
from typing import Any, NamedTuple

import pytest

from nvlink_webhook.kube.transport import ApiError
from tests.harness.virtual_time import now, settle


class Request(NamedTuple):
    at: float
    method: str
    path: str
    query: dict[str, str]
    body: Any


class FakeTransport:
    """Opening a watch counts as a request with the method WATCH, which succeeds unless the script says otherwise."""

    def __init__(self):
        self.requests = []
        self._script = {}
        self._watches = defaultdict(list)

    def on(self, method, path, *answers):
        """Give these answers in turn, and the last from then on.

        An answer is a body, an ApiError to raise, or a function, plain or async, from the Request to one of those.
        """
        self._script[method, path] = list(answers)

    def seen(self, method, path=None):
        return [each for each in self.requests if each.method == method and path in (None, each.path)]

    def times(self, method, path=None):
        return [each.at for each in self.seen(method, path)]

    async def emit(self, path, *events):
        """Send one batch of (type, object) on the open watches of a path, and let it take effect."""
        await self._send(path, [json.dumps({"type": kind, "object": body}).encode() for kind, body in events])

    async def expire(self, path):
        """End the open watches of a path as an API server does when their version is too old."""
        await self.emit(path, ("ERROR", {"code": 410, "message": "too old resource version"}))

    async def hang_up(self, path):
        """End the open watches of a path without an error."""
        await self._send(path, None)

    async def request(self, method, path, query=None, body=None, headers=None, largest=None, seconds=None):
        return json.dumps(await self._answer(method, path, query, body)).encode()

    async def lines(self, path, query, headers, silence):
        self._script.setdefault(("WATCH", path), [None])
        await self._answer("WATCH", path, query, None)
        batches = asyncio.Queue()
        self._watches[path].append(batches)
        try:
            batch = []
            while batch is not None:
                yield batch
                async with asyncio.timeout(silence):
                    batch = await batches.get()
        except TimeoutError:
            raise ApiError(0, f"WATCH {path}: timed out") from None
        finally:
            self._watches[path].remove(batches)

    async def _send(self, path, batch):
        assert self._watches[path], f"no watch of {path} is open"
        for batches in self._watches[path]:
            batches.put_nowait(batch)
        await settle()

    async def _answer(self, method, path, query, body):
        request = Request(now(), method, path, dict(query or {}), json.loads(json.dumps(body)))
        self.requests.append(request)
        answers = self._script.get((method, path))
        if not answers:
            # This is no Exception, so the code under test cannot catch it and retry.
            pytest.fail(f"the script has no answer to {method} {path}")
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        await asyncio.sleep(0)
        if callable(answer):
            answer = answer(request)
        if inspect.isawaitable(answer):
            answer = await answer
        if isinstance(answer, ApiError):
            raise answer.with_traceback(None)
        return answer


def page(*items, version="1", next_page=""):
    return {"metadata": {"resourceVersion": version, "continue": next_page}, "items": items}


def refusal(status, retry_after=0):
    """Status 0 stands for a connection that failed."""
    return ApiError(status, f"refused with {status}", retry_after)


def after(seconds, answer):
    """An answer that is slow to come."""

    async def slowly(_request):
        await asyncio.sleep(seconds)
        return answer

    return slowly
