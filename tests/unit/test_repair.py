"""JSON that needs repair is read, and repairing it never holds the event loop."""

import asyncio
import sys
import threading

import pytest

from nvlink_webhook.admission import app
from nvlink_webhook.kube import repair
from nvlink_webhook.kube._api import Api
from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.kube.resources import CLAIMS, Selection
from nvlink_webhook.model.claims import ResourceClaim, devices_of
from tests.harness import objects
from tests.harness.oddities import LITERALS, encoded, managed_fields
from tests.harness.offline import post


@pytest.fixture
def scans(monkeypatch):
    """The thread of each scan for deep values, which is the slow part of a repair."""
    threads, scan = [], repair._without_deep_values

    def recording(body):
        threads.append(threading.current_thread())
        return scan(body)

    monkeypatch.setattr(repair, "_without_deep_values", recording)
    return threads


def claim(name, value):
    """A claim that joins the domain `uid`, with this JSON among its parameters."""
    opaque = {"driver": objects.CHANNEL_DRIVER, "parameters": {"domainID": "uid", "odd": "<value>"}}
    manifest = {"metadata": {"name": name, "namespace": "a"}, "spec": {"devices": {"config": [{"opaque": opaque}]}}}
    return encoded(manifest).replace(b'"<value>"', value)


class Serving:
    """A transport that lists some objects, and then sends others on its watch."""

    def __init__(self, listed, watched=()):
        self._listed, self._watched = listed, watched
        self.drained = asyncio.Event()

    async def request(self, _method, path, *_):
        *_, parent, last = path.split("/")
        if last.startswith("v1"):
            return encoded({"resources": [{"name": "resourceclaims"}]})
        if parent == "resourceclaims":
            return self._listed[0]
        return b'{"metadata": {}, "items": [%b]}' % b",".join(self._listed)

    async def lines(self, *_):
        for body in self._watched:
            yield [b'{"type": "ADDED", "object": %b}' % body]
        self.drained.set()
        await asyncio.Event().wait()

    async def fill(self, cache):
        running = asyncio.create_task(cache.run(Api(self), 60))
        try:
            await asyncio.wait_for(self.drained.wait(), 60)
        finally:
            running.cancel()
            await asyncio.wait([running])
        return cache["a"]


def claims_cache():
    return Cache([Selection(CLAIMS)], ResourceClaim, devices_of)


@pytest.mark.parametrize("odd", LITERALS)
def test_a_list_a_watch_and_a_read_repair_nothing_on_the_event_loop(odd, scans):
    server = Serving([claim("listed", LITERALS[odd])], [claim("watched", LITERALS[odd])])
    found = dict(asyncio.run(server.fill(claims_cache())))
    found["read"] = devices_of(asyncio.run(Api(server).get(CLAIMS, ResourceClaim, "a", "listed")))
    assert {name: each.domain_uid for name, each in found.items()} == {"listed": "uid", "watched": "uid", "read": "uid"}
    assert threading.current_thread() not in scans


def test_no_depth_passes_as_an_event_and_then_needs_repair_as_an_object(scans):
    depths = range(sys.getrecursionlimit() - 200, sys.getrecursionlimit())
    server = Serving([], [claim(f"claim-{depth}", b"[" * depth + b"]" * depth) for depth in depths])
    found = asyncio.run(server.fill(claims_cache()))
    assert [each.domain_uid for each in found.values()] == ["uid"] * len(depths)
    assert threading.current_thread() not in scans


def review_with(fields):
    pod = objects.pod()
    pod["metadata"]["managedFields"] = managed_fields(fields)
    return encoded(objects.review(pod))


@pytest.mark.parametrize("odd", LITERALS)
def test_a_pod_with_odd_managed_fields_gets_the_same_answer_as_any_other(odd, scans):
    expected = post(review_with({})).json()
    assert expected["response"]["patch"]
    response = post(review_with({"f:odd": odd}))
    assert (response.status_code, response.json()) == (200, expected)
    assert threading.current_thread() not in scans


def test_a_review_that_waits_too_long_for_its_repair_is_refused_and_others_pass(monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(repair, "_without_deep_values", lambda body: release.wait(30) and body)
    monkeypatch.setattr(app, "REPAIR_TIMEOUT", 0.01)
    try:
        refused, plain = post(review_with("<deep fields>")), post(review_with({}))
    finally:
        release.set()
    assert (refused.status_code, refused.headers["Retry-After"], plain.status_code) == (429, "1", 200)
    assert "nested very deeply" in refused.text
