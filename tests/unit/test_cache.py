"""The cache, on a scripted transport and in virtual time."""

import asyncio

import pytest
from msgspec import Struct
from prometheus_client import REGISTRY

from nvlink_webhook.kube._api import Api
from nvlink_webhook.kube.cache import Cache, keep_running
from nvlink_webhook.kube.resources import Resource, across
from tests.harness.fake_api import FakeTransport, after, page, refusal
from tests.harness.virtual_time import gaps, in_virtual_time, now, pause_process, settle, sleep_until, start

WIDGETS = Resource("example.com/v1", "widgets")
OPTIONAL = Resource("example.com/v1", "widgets", optional=True, older_versions=("example.com/v1beta1",))
ALL = "/apis/example.com/v1/widgets"
IN_A = "/apis/example.com/v1/namespaces/a/widgets"
IN_B = "/apis/example.com/v1/namespaces/b/widgets"
SERVED = {"resources": [{"name": "widgets"}]}
SILENCE = 90


class Widget(Struct):
    colour: str | None = None


def widget(name, colour="red", version="1", namespace="a", **fields):
    return {"metadata": {"name": name, "namespace": namespace, "resourceVersion": version}, "colour": colour, **fields}


def bookmark(version):
    return ("BOOKMARK", {"metadata": {"resourceVersion": version}})


def colours(resource=WIDGETS, namespaces=(), trim=lambda each: each.colour, **options):
    return Cache(across(namespaces, resource), Widget, trim, clock=now, **options)


async def running(server, *args, **options):
    cache = colours(*args, **options)
    await start(cache.run(Api(server), SILENCE))
    return cache


def contents(cache):
    return {bucket: dict(cache[bucket]) for bucket in cache.buckets()}


def watched_from(server):
    return [each.query["resourceVersion"] for each in server.seen("WATCH")]


@pytest.fixture
def server():
    server = FakeTransport()
    server.on("GET", ALL, page(widget("one")))
    return server


@in_virtual_time
async def test_a_list_is_complete_only_after_its_last_page(server):
    last = page(widget("two", "blue", namespace="b"), version="7")
    server.on("GET", ALL, page(widget("one"), version="7", next_page="more"), after(1, last))
    cache = await running(server)
    assert (cache.synced.is_set(), cache.has_listed("a"), cache.in_touch("a")) == (False, False, False)
    await sleep_until(2)
    assert (cache.synced.is_set(), cache.has_listed("a"), cache.in_touch("a")) == (True, True, True)
    assert contents(cache) == {"a": {"one": "red"}, "b": {"two": "blue"}}
    assert [each.query.get("continue") for each in server.seen("GET")] == [None, "more"]
    assert watched_from(server) == ["7"]


@in_virtual_time
async def test_a_list_whose_items_are_null_is_empty(server):
    server.on("GET", ALL, page() | {"items": None})
    cache = await running(server)
    assert cache.synced.is_set()
    assert (cache.buckets(), cache["a"]) == ([], {})


EVENTS = {
    "added": (("ADDED", widget("two", "blue", "2")), {"a": {"one": "red", "two": "blue"}}, ["a"]),
    "namesake": (("ADDED", widget("one", "blue", "2", "b")), {"a": {"one": "red"}, "b": {"one": "blue"}}, ["b"]),
    "modified": (("MODIFIED", widget("one", "blue", "2")), {"a": {"one": "blue"}}, ["a"]),
    "modified in a field that is not kept": (
        ("MODIFIED", widget("one", "red", "2", size=3)),
        {"a": {"one": "red"}},
        [],
    ),
    "no longer of interest": (("MODIFIED", widget("one", None, "2")), {}, ["a"]),
    "never of interest": (("ADDED", widget("two", None, "2")), {"a": {"one": "red"}}, []),
    "no longer decodable": (("MODIFIED", widget("one", 5, "2")), {}, ["a"]),
    "deleted": (("DELETED", widget("one", "red", "2")), {}, ["a"]),
    "deleted but never held": (("DELETED", widget("two", "red", "2")), {"a": {"one": "red"}}, []),
    "bookmark": (bookmark("2"), {"a": {"one": "red"}}, []),
}


@pytest.mark.parametrize(("event", "expected", "announced"), EVENTS.values(), ids=EVENTS)
@in_virtual_time
async def test_an_event_is_applied_and_only_a_real_change_is_announced(server, event, expected, announced):
    changes = []
    cache = await running(server, on_change=changes.append)
    changes.clear()
    await server.emit(ALL, event)
    assert (contents(cache), changes) == (expected, announced)


@pytest.mark.parametrize("event", [bookmark("9"), ("ADDED", widget("two", version="9"))], ids=["bookmark", "object"])
@in_virtual_time
async def test_a_watch_that_ends_resumes_from_its_last_event_without_a_list(server, event):
    cache = await running(server)
    await server.emit(ALL, event)
    await server.hang_up(ALL)
    assert cache.in_touch("a")
    await sleep_until(1)
    assert (watched_from(server), len(server.seen("GET"))) == (["1", "9"], 1)


@in_virtual_time
async def test_a_value_that_moves_is_announced_in_both_buckets(server):
    changes = []
    cache = await running(server, bucket=str, on_change=changes.append)
    changes.clear()
    await server.emit(ALL, ("MODIFIED", widget("one", "blue", "2")))
    assert (contents(cache), sorted(changes)) == ({"blue": {"one": "blue"}}, ["blue", "red"])


@in_virtual_time
async def test_an_undecodable_object_does_not_hide_the_others(server):
    server.on("GET", ALL, page(widget("odd", 5), widget("one")))
    cache = await running(server)
    await server.emit(ALL, ("ADDED", widget("odder", [], "2")), ("ADDED", widget("two", "blue", "3")))
    assert contents(cache) == {"a": {"one": "red", "two": "blue"}}
    assert cache.in_touch("a")


@in_virtual_time
async def test_a_new_list_after_410_drops_what_was_deleted_and_announces_only_differences(server):
    same, gone = widget("same"), widget("gone", namespace="b")
    server.on("GET", ALL, page(same, gone), after(1, page(same, widget("new", "blue", "8", "c"), version="9")))
    changes, lists = [], []
    cache = await running(server, on_change=changes.append)
    cache.on_list = lambda: lists.append(contents(cache))
    changes.clear()
    await server.expire(ALL)
    await sleep_until(0.5)
    assert contents(cache) == {"a": {"same": "red"}, "b": {"gone": "red"}}
    assert (cache.has_listed("a"), cache.in_touch("a")) == (True, False)
    await sleep_until(2)
    assert lists == [{"a": {"same": "red"}, "c": {"new": "blue"}}]
    assert (sorted(changes), watched_from(server), cache.in_touch("a")) == (["b", "c"], ["1", "9"], True)


@in_virtual_time
async def test_a_new_list_does_not_trim_an_unchanged_object_again(server):
    trimmed = []
    await running(server, trim=lambda each: trimmed.append(each.colour) or each.colour)
    server.on("GET", ALL, page(widget("one"), widget("two", "blue")))
    await server.expire(ALL)
    await sleep_until(1)
    assert trimmed == ["red", "blue"]


@in_virtual_time
async def test_a_list_that_fails_half_way_starts_over_and_keeps_nothing_stale(server):
    server.on("GET", ALL, page(widget("gone"), next_page="more"), refusal(410), page(widget("one")))
    cache = await running(server)
    assert not cache.synced.is_set()
    await sleep_until(1)
    assert contents(cache) == {"a": {"one": "red"}}
    assert [each.query.get("continue") for each in server.seen("GET")] == [None, "more", None]


@pytest.mark.parametrize(("status", "lists"), [(404, 2), (410, 2), (504, 2), (0, 1), (403, 1), (429, 1), (500, 1)])
@in_virtual_time
async def test_a_refused_watch_lists_again_only_if_its_version_is_useless(server, status, lists):
    server.on("WATCH", ALL, refusal(status), None)
    cache = await running(server)
    assert (cache.has_listed("a"), cache.in_touch("a"), contents(cache)) == (True, False, {"a": {"one": "red"}})
    await sleep_until(1)
    assert (len(server.seen("GET")), cache.in_touch("a")) == (lists, True)


@in_virtual_time
async def test_retries_back_off_up_to_five_seconds_and_each_failure_is_counted(server):
    def counted():
        return REGISTRY.get_sample_value("nvlink_webhook_cache_failures_total", {"cache": "widgets"}) or 0

    before = counted()
    server.on("GET", ALL, *[refusal(500)] * 8, page())
    cache = await running(server)
    await cache.synced.wait()
    assert gaps(server.times("GET")) == [0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 5, 5]
    assert counted() - before == 8


@in_virtual_time
async def test_retry_after_outlasts_the_backoff(server):
    server.on("GET", ALL, refusal(429, retry_after=7), page())
    cache = await running(server)
    await cache.synced.wait()
    assert gaps(server.times("GET")) == [7]


@in_virtual_time
async def test_a_watch_that_lasted_starts_the_backoff_afresh(server):
    server.on("WATCH", ALL, *[refusal(500)] * 6, None)
    await running(server)
    await sleep_until(60)
    await server.hang_up(ALL)
    await sleep_until(70)
    assert server.times("WATCH")[-1] == pytest.approx(60.1)


@in_virtual_time
async def test_a_410_after_an_outage_is_not_held_to_the_backoff_of_the_outage(server):
    server.on("WATCH", ALL, *[refusal(0)] * 7, refusal(410), None)
    await running(server)
    await sleep_until(30)
    assert gaps(server.times("WATCH"))[-2:] == [5, 0.1]


@in_virtual_time
async def test_a_server_that_always_answers_410_is_not_listed_in_a_tight_loop(server):
    server.on("WATCH", ALL, refusal(410))
    await running(server)
    await sleep_until(4)
    assert gaps(server.times("GET")) == [0.1, 0.2, 0.4, 0.8, 1.6]


@in_virtual_time
async def test_a_silent_watch_ages_the_cache_and_is_replaced(server):
    cache = await running(server)
    await sleep_until(60)
    await server.emit(ALL, bookmark("2"))
    await sleep_until(60 + SILENCE - 1)
    assert (cache.age(), watched_from(server)) == (pytest.approx(SILENCE - 1), ["1"])
    await sleep_until(60 + SILENCE + 1)
    assert (cache.age(), watched_from(server)) == (pytest.approx(0.9), ["1", "2"])


@in_virtual_time
async def test_one_forbidden_namespace_does_not_hold_up_the_others(server):
    server.on("GET", IN_A, page(widget("one")))
    server.on("GET", IN_B, refusal(403))
    changes = []
    cache = await running(server, namespaces=["a", "b"], on_change=changes.append)
    await sleep_until(10)
    assert (cache.synced.is_set(), cache.in_touch("a"), cache.has_listed("b")) == (True, True, False)
    assert cache.age() == pytest.approx(10)

    # The namespace is announced although it is empty, since its reconcile was waiting for this list.
    changes.clear()
    server.on("GET", IN_B, page())
    await sleep_until(20)
    assert (cache.in_touch("b"), changes, contents(cache)) == (True, ["b"], {"a": {"one": "red"}})


@pytest.mark.parametrize(("namespaces", "status"), [([], 403), (["b"], 403), (["a", "b"], 500)])
@in_virtual_time
async def test_any_other_failure_to_list_keeps_the_cache_unsynced(server, namespaces, status):
    server.on("GET", IN_A, page())
    server.on("GET", IN_B, refusal(status))
    server.on("GET", ALL, refusal(status))
    cache = await running(server, namespaces=namespaces)
    await sleep_until(60)
    assert not cache.synced.is_set()


@in_virtual_time
async def test_a_new_list_of_one_namespace_leaves_the_others_alone(server):
    server.on("GET", IN_A, page(widget("one")))
    server.on("GET", IN_B, page(widget("two", namespace="b")), page())
    cache = await running(server, namespaces=["a", "b"])
    await server.expire(IN_B)
    assert (cache.in_touch("a"), cache.in_touch("b")) == (True, False)
    await sleep_until(1)
    assert contents(cache) == {"a": {"one": "red"}}


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
@in_virtual_time
async def test_an_unserved_optional_resource_is_empty_until_some_version_is_served(server, version):
    server.on("GET", "/apis/example.com/v1", {"resources": [{"name": "gadgets"}]})
    server.on("GET", "/apis/example.com/v1beta1", refusal(404))
    cache = await running(server, OPTIONAL)
    assert (cache.synced.is_set(), cache.in_touch("a"), contents(cache)) == (True, True, {})
    server.on("GET", f"/apis/example.com/{version}", SERVED)
    server.on("GET", f"/apis/example.com/{version}/widgets", page(widget("one", version)))
    await sleep_until(31)
    assert contents(cache) == {"a": {"one": version}}


@in_virtual_time
async def test_an_optional_resource_that_is_uninstalled_empties_the_cache(server):
    server.on("GET", "/apis/example.com/v1", SERVED, refusal(404))
    server.on("GET", "/apis/example.com/v1beta1", refusal(404))
    cache = await running(server, OPTIONAL)
    assert contents(cache) == {"a": {"one": "red"}}
    server.on("WATCH", ALL, refusal(404))
    await server.hang_up(ALL)
    await sleep_until(1)
    assert (contents(cache), cache.has_listed("a")) == ({}, True)


@pytest.mark.parametrize(("name", "waited"), [("one", 0), ("three", 2), ("never", 5)])
@in_virtual_time
async def test_catching_up_ends_when_the_condition_holds_or_the_time_is_over(server, name, waited):
    async def arrivals():
        for each in ("two", "three"):
            await asyncio.sleep(1)
            await server.emit(ALL, ("ADDED", widget(each)))

    cache = await running(server)
    await start(arrivals())
    with pytest.warns(DeprecationWarning, match="Cache.catch_up"):
        await cache.catch_up(lambda: name in cache["a"], seconds=5)
    assert now() == pytest.approx(waited, abs=0.01)


@pytest.mark.parametrize("source", ["list", "watch"])
@in_virtual_time
async def test_other_tasks_get_turns_while_many_objects_are_decoded(server, source):
    def slow_trim(each):
        pause_process(0.001)
        return each.colour

    async def bystander():
        while len(cache["a"]) < len(many):
            sizes.append(len(cache["a"]))
            await asyncio.sleep(0.0001)

    many, sizes = [widget(f"w{number}") for number in range(100)], []
    server.on("GET", ALL, page(*many) if source == "list" else page())
    cache = colours(trim=slow_trim)
    watching = await start(bystander())
    await start(cache.run(Api(server), SILENCE))
    if source == "watch":
        await server.emit(ALL, *[("ADDED", each) for each in many])
    await watching
    assert max(gaps([*sizes, len(many)])) <= 10


@in_virtual_time
async def test_the_process_is_ready_only_once_its_caches_have_synced(server):
    class Process:
        def spawn(self, name, work):
            self.work = work

        def needs(self, what, available):
            self.is_ready = available

    server.on("GET", ALL, after(1, page()))
    process = Process()
    keep_running(process, [colours()], Api(server), SILENCE)
    await start(process.work)
    assert not process.is_ready()
    await sleep_until(1)
    await settle()
    assert process.is_ready()


@in_virtual_time
async def test_no_exception_in_trimming_ends_the_cache(server):
    server.on("GET", ALL, page(widget("odd", "blue"), widget("one")))
    cache = await running(server, trim=lambda each: {"red": "fine"}[each.colour])
    assert contents(cache) == {"a": {"one": "fine"}}


@in_virtual_time
async def test_no_exception_in_reading_a_page_ends_the_cache(server):
    def too_deep(_request):
        raise RecursionError

    server.on("GET", ALL, too_deep, page(widget("one")))
    cache = await running(server)
    await sleep_until(1)
    assert contents(cache) == {"a": {"one": "red"}}


@in_virtual_time
async def test_a_follower_is_filled_by_the_same_requests_and_keeps_other_objects(server):
    server.on("GET", ALL, page(widget("one"), widget("two", "blue")), page(widget("three", "blue")))
    reds, heard = colours(trim=lambda each: each.colour == "red" or None), []
    blues = reds.follower(Widget, lambda each: each.colour == "blue" or None, lambda *change: heard.append(change))
    await start(reds.run(Api(server), SILENCE))
    assert (contents(reds), contents(blues), blues.synced.is_set()) == (
        {"a": {"one": True}},
        {"a": {"two": True}},
        True,
    )
    await server.emit(ALL, ("MODIFIED", widget("one", "blue", version="2")), ("DELETED", widget("two", "blue")))
    await server.expire(ALL)
    await sleep_until(5)
    assert heard == [
        ("a", "two", True),
        ("a", "one", True),
        ("a", "two", None),
        ("a", "three", True),
        ("a", "one", None),
    ]
    assert len(server.seen("GET")) == 2
