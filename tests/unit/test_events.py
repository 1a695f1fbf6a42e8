"""The recorder of Events: fair to namespaces, bounded, and folding repeats."""

from collections import Counter

import pytest
from structlog.testing import capture_logs

from nvlink_webhook.kube._api import Api
from nvlink_webhook.kube.events import Recorder
from nvlink_webhook.model._events import Event, Subject
from nvlink_webhook.model._findings import news
from tests.harness.fake_api import FakeTransport, after, refusal
from tests.harness.virtual_time import gaps, in_virtual_time, sleep_until, start, stop

CREATED = {"metadata": {"name": "first"}}


def path(namespace):
    return f"/api/v1/namespaces/{namespace}/events"


def event(namespace, message="Something happened"):
    return namespace, Event(Subject("v1", "Pod", "pod", "1"), news("Reason", message))


@pytest.fixture(autouse=True)
def logged():
    with capture_logs() as lines:
        yield lines


@pytest.fixture
def server():
    """Each request takes a second."""
    server = FakeTransport()
    for namespace in ("noisy", "quiet"):
        server.on("POST", path(namespace), after(1, CREATED))
        server.on("PATCH", f"{path(namespace)}/first", after(1, {}))
    return server


async def recording(server, *events):
    recorder = Recorder("test")
    for each in events:
        recorder.post(*each)
    await start(recorder.run(Api(server)))
    return recorder


@in_virtual_time
async def test_a_namespace_waits_for_one_event_of_a_noisy_one(server):
    await recording(server, *(event("noisy", str(number)) for number in range(50)), event("quiet"))
    await sleep_until(100)
    assert server.times("POST", path("quiet")) == [pytest.approx(1)]
    assert [each.body["message"] for each in server.seen("POST", path("noisy"))] == list(map(str, range(50)))


@in_virtual_time
async def test_the_retries_of_one_namespace_delay_no_other(server):
    server.on("POST", path("noisy"), refusal(500))
    await recording(server, event("noisy"), event("quiet"))
    await sleep_until(100)
    assert server.times("POST", path("quiet")) == [pytest.approx(0)]
    assert gaps(server.times("POST", path("noisy"))) == [1, 1, 2, 4]


@in_virtual_time
async def test_noisy_namespaces_lose_their_own_events_and_leave_room_for_others(server, logged):
    noisy = [f"noisy-{number}" for number in range(10)]
    for namespace in noisy:
        server.on("POST", path(namespace), after(1, CREATED))
    await recording(server, *(event(each, str(number)) for each in noisy for number in range(1001)), event("quiet"))
    await sleep_until(20)
    assert server.times("POST", path("quiet")) == [pytest.approx(10)]
    assert Counter(line["namespace"] for line in logged if line["event"] == "dropped an Event") == Counter(
        [*noisy, "noisy-0"]
    )


@in_virtual_time
async def test_repeats_become_one_event_with_a_count(server):
    recorder = await recording(server, *[event("noisy")] * 30)
    recorder.post(*event("noisy"))  # while the first request is under way
    await sleep_until(10)
    recorder.post(*event("noisy"))
    await sleep_until(20)
    assert [(each.method, each.body["count"]) for each in server.requests] == [
        ("POST", 30),
        ("PATCH", 31),
        ("PATCH", 32),
    ]


@pytest.mark.parametrize("status", [403, 404])
@in_virtual_time
async def test_a_repeat_is_posted_anew_if_the_first_cannot_be_patched(server, status):
    server.on("PATCH", f"{path('noisy')}/first", refusal(status))
    recorder = await recording(server, event("noisy"))
    await sleep_until(10)
    recorder.post(*event("noisy"))
    await sleep_until(20)
    assert [(each.method, each.body["count"]) for each in server.requests] == [("POST", 1), ("PATCH", 2), ("POST", 1)]


@in_virtual_time
async def test_a_namespace_keeps_its_turn_when_leadership_ends_during_a_request(server):
    recorder = Recorder("test")
    recorder.post(*event("quiet", "one"))
    await stop(await start(recorder.run(Api(server))))
    recorder.post(*event("quiet", "two"))
    await start(recorder.run(Api(server)))
    await sleep_until(10)
    assert server.seen("POST")[-1].body["message"] == "two"
