"""The runner and its pending writes, with a scripted controller and in virtual time."""

import asyncio
from collections import defaultdict

import pytest
from structlog.testing import capture_logs

from nvlink_webhook.kube._api import Api, Json
from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.kube.resources import CONFIG_MAPS, Selection
from nvlink_webhook.kube.transport import ApiError
from nvlink_webhook.reconciler.pending import LONGEST_WAIT
from nvlink_webhook.reconciler.runner import WORKERS, NotYetError, Runner
from nvlink_webhook.runtime.pacing import RateLimit
from tests.harness.fake_api import FakeTransport, after, page, refusal
from tests.harness.virtual_time import gaps, in_virtual_time, now, settle, sleep_until, start, stop

ALL = "/api/v1/configmaps"
IN_A = "/api/v1/namespaces/a/configmaps"
WANTED = {"metadata": {"name": "wanted", "namespace": "a", "resourceVersion": "2"}}


class Scripted:
    """A controller whose reconciles of each key return or raise the given results in turn, and then return None."""

    key_name = "key"
    caches = ()

    def __init__(self, takes=0, **results):
        self._takes = takes
        self._results = results
        self.started = defaultdict(list)
        self.outcomes = []
        self.runner = Runner(Api(FakeTransport()), on_outcome=self.outcomes.append, clock=now)

    async def start(self):
        self.task = await start(self.runner.run(self))
        return self

    def keys(self):
        return self._results

    async def reconcile(self, key):
        self.started[key].append(round(now(), 3))
        await asyncio.sleep(self._takes)
        result = self._results[key].pop(0) if self._results.get(key) else None
        if isinstance(result, Exception):
            raise result
        return result


class Creator:
    """A controller that creates the ConfigMap `wanted` in the namespace `a`, unless it is cached or pending."""

    key_name = "namespace"

    def __init__(self, server):
        self._api = Api(server)
        self.revisit_in = None
        self.runner = Runner(self._api, clock=now)
        self.cache = Cache([Selection(CONFIG_MAPS)], Json, dict, on_change=self.runner.changed, clock=now)
        self.caches = [self.cache]

    async def start(self):
        await start(self.cache.run(self._api, silence=3600))
        self.task = await start(self.runner.run(self))
        return self

    def keys(self):
        return ["a"]

    async def reconcile(self, key):
        def exists():
            return "wanted" in self.cache[key]

        if not exists() and "create" not in self.runner.pending(key):
            await self.runner.write(key, "create", self.runner.api.create(CONFIG_MAPS, key, WANTED), exists)
        return self.revisit_in


def fence_until(moment):
    async def fence(method):
        if now() >= moment:
            raise ApiError(0, f"{method} withheld")

    return fence


@pytest.fixture(autouse=True)
def logged():
    with capture_logs() as lines:
        yield lines


@pytest.fixture
def server():
    server = FakeTransport()
    server.on("GET", ALL, page())
    server.on("POST", IN_A, WANTED)
    return server


@in_virtual_time
async def test_nothing_is_reconciled_until_the_caches_have_synced(server):
    server.on("GET", ALL, after(5, page()))
    await Creator(server).start()
    await sleep_until(10)
    assert server.times("POST") == [pytest.approx(5)]


@in_virtual_time
async def test_keys_beyond_the_number_of_workers_wait_in_the_queue():
    controller = await Scripted(takes=1, **{f"key{number}": [] for number in range(WORKERS + 3)}).start()
    assert controller.runner.queue_depth == 3
    await sleep_until(10)
    assert list(controller.started.values()) == [[0]] * WORKERS + [[1]] * 3
    assert controller.runner.queue_depth == 0


@in_virtual_time
async def test_changes_during_a_reconcile_bring_one_more_after_it_and_none_beside_it():
    controller = await Scripted(takes=1, a=[]).start()
    for key in "aaab":
        controller.runner.changed(key)
        await settle()
    await sleep_until(10)
    assert controller.started == {"a": [0, 1], "b": [0]}


@in_virtual_time
async def test_each_key_backs_off_by_itself_up_to_thirty_seconds():
    controller = await Scripted(a=[refusal(500)] * 11, b=[50, refusal(500)]).start()
    await sleep_until(600)
    assert gaps(controller.started["a"]) == [0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 12.8, 25.6, 30, 30]
    assert gaps(controller.started["b"]) == [50, 0.1]


RESULTS = {
    "done": ([None], [], ["ok"]),
    "revisit": ([7, 0], [7, 0], ["ok", "ok", "ok"]),
    "deferred": ([NotYetError()] * 2, [0.1, 0.2], ["deferred", "deferred", "ok"]),
    "refused": ([refusal(403)] * 2, [0.1, 0.2], ["error", "error", "ok"]),
    "crashed": ([KeyError()] * 2, [0.1, 0.2], ["error", "error", "ok"]),
    "Retry-After is longer": ([refusal(429, 9), refusal(500)], [9, 0.2], ["error", "error", "ok"]),
    "Retry-After is shorter": ([refusal(429, 1)] * 5, [1, 1, 1, 1, 1.6], [*["error"] * 5, "ok"]),
    "a success resets the backoff": (
        [refusal(500), refusal(500), 5, refusal(500)],
        [0.1, 0.2, 5, 0.1],
        ["error", "error", "ok", "error", "ok"],
    ),
}


@pytest.mark.parametrize(("results", "delays", "outcomes"), RESULTS.values(), ids=RESULTS)
@in_virtual_time
async def test_a_result_decides_the_outcome_and_the_next_reconcile(results, delays, outcomes):
    controller = await Scripted(a=list(results)).start()
    await sleep_until(600)
    assert (gaps(controller.started["a"]), controller.outcomes) == (delays, outcomes)


@pytest.mark.parametrize(
    ("error", "complaints"),
    [(NotYetError(), []), (refusal(500), [("warning", False)]), (KeyError(), [("error", True)])],
)
@in_virtual_time
async def test_a_deferral_is_quiet_a_refusal_warns_and_a_crash_logs_its_traceback(logged, error, complaints):
    await Scripted(a=[error]).start()
    assert [(line["log_level"], "exc_info" in line) for line in logged if line["log_level"] != "debug"] == complaints


@in_virtual_time
async def test_progress_resets_the_backoff_of_a_reconcile_that_keeps_failing():
    controller = await Scripted(a=[NotYetError()] * 5).start()
    await sleep_until(0.5)
    controller.runner.made_progress("a")
    await sleep_until(10)
    assert gaps(controller.started["a"]) == [0.1, 0.2, 0.4, 0.1, 0.2]


@in_virtual_time
async def test_a_change_brings_a_revisit_forward_and_replaces_it():
    controller = await Scripted(a=[60]).start()
    await sleep_until(5)
    controller.runner.changed("a")
    await sleep_until(600)
    assert controller.started == {"a": [0, 5]}


@in_virtual_time
async def test_a_standby_ignores_changes_before_and_after_a_term():
    controller = Scripted(a=[5])
    controller.runner.changed("before")
    assert controller.runner.queue_depth == 0
    await controller.start()
    await stop(controller.task)
    controller.runner.changed("after")
    assert controller.runner.queue_depth == 0
    await sleep_until(10)
    await controller.start()
    assert controller.started == {"a": [0, 10]}


@in_virtual_time
async def test_a_new_term_starts_without_the_backoff_of_the_last():
    controller = await Scripted(a=[refusal(500)] * 5).start()
    await sleep_until(1)
    await stop(controller.task)
    await controller.start()
    await sleep_until(10)
    assert controller.started["a"] == [0, 0.1, 0.3, 0.7, 1, 1.1]


@in_virtual_time
async def test_a_write_is_withheld_if_leadership_ends_while_it_waits_for_the_rate_limit(server):
    runner = Runner(Api(server), fence_until(1.5), RateLimit(1, now))
    for _ in range(3):
        await runner.api.create(CONFIG_MAPS, "a", WANTED)
    with pytest.raises(ApiError, match="withheld"):
        await runner.api.create(CONFIG_MAPS, "a", WANTED)
    assert server.times("POST") == [0, 0, 1]


@in_virtual_time
async def test_reserved_requests_wait_beforehand_go_at_once_and_are_still_fenced(server):
    api = await Runner(Api(server), fence_until(4), RateLimit(1, now)).reserve(5)
    assert now() == 3
    for _ in range(4):
        await api.create(CONFIG_MAPS, "a", WANTED)
    await sleep_until(4)
    with pytest.raises(ApiError, match="withheld"):
        await api.create(CONFIG_MAPS, "a", WANTED)
    assert server.times("POST") == [3] * 4


@in_virtual_time
async def test_without_a_rate_limit_a_reservation_does_not_wait(server):
    api = await Runner(Api(server)).reserve(1000)
    await api.create(CONFIG_MAPS, "a", WANTED)
    assert server.times("POST") == [0]


@in_virtual_time
async def test_a_write_is_pending_for_its_key_until_the_cache_shows_it(server):
    runner = (await Creator(server).start()).runner
    runner.changed("a")
    await sleep_until(60)
    assert (runner.pending("a"), runner.pending("b")) == ({"create"}, set())
    await server.emit(ALL, ("ADDED", WANTED))
    assert runner.pending("a") == set()
    await sleep_until(600)
    assert len(server.seen("POST")) == 1


@in_virtual_time
async def test_a_write_that_fails_is_not_pending_and_is_retried(server):
    server.on("POST", IN_A, refusal(500), WANTED)
    runner = (await Creator(server).start()).runner
    assert runner.pending("a") == set()
    await sleep_until(60)
    assert gaps(server.times("POST")) == [0.1]


@in_virtual_time
async def test_a_cancelled_write_is_dropped_and_the_others_of_its_key_stay(server):
    runner = Runner(Api(server), clock=now)
    assert await runner.write("a", "done", asyncio.sleep(0, "the answer"), lambda: False) == "the answer"
    writing = await start(runner.write("a", "slow", asyncio.sleep(60), lambda: False))
    assert runner.pending("a") == {"done", "slow"}
    await stop(writing)
    assert runner.pending("a") == {"done"}


@pytest.mark.parametrize(("response_takes", "delay"), [(0, 1), (5, 5)], ids=["after the response", "before it"])
@in_virtual_time
async def test_a_write_that_is_shown_and_undone_between_two_reconciles_is_made_again(server, response_takes, delay):
    server.on("POST", IN_A, after(response_takes, WANTED))
    await Creator(server).start()
    await sleep_until(1)
    # The cache yields to other tasks after the first event of a batch, so the bookmark keeps the other two together.
    await server.emit(ALL, ("BOOKMARK", {"metadata": {}}), ("ADDED", WANTED), ("DELETED", WANTED))
    await sleep_until(60)
    assert gaps(server.times("POST")) == [delay]


@pytest.mark.parametrize(("listed", "writes"), [([], 2), ([WANTED], 1)], ids=["missing", "present"])
@in_virtual_time
async def test_after_a_new_list_a_pending_write_is_repeated_only_if_its_result_is_missing(server, listed, writes):
    await Creator(server).start()
    server.on("GET", ALL, page(*listed))
    await server.expire(ALL)
    await sleep_until(60)
    assert len(server.seen("POST")) == writes


@pytest.mark.parametrize("revisit_in", [None, 50, 1000])
@in_virtual_time
async def test_a_write_that_never_shows_expires_and_is_made_again_unprompted(server, revisit_in):
    controller = Creator(server)
    controller.revisit_in = revisit_in
    await controller.start()
    await sleep_until(2.5 * LONGEST_WAIT)
    assert gaps(server.times("POST")) == [LONGEST_WAIT] * 2


@in_virtual_time
async def test_the_end_of_a_term_forgets_the_pending_writes(server):
    controller = await Creator(server).start()
    assert controller.runner.pending("a") == {"create"}
    await stop(controller.task)
    assert controller.runner.pending("a") == set()


@pytest.mark.parametrize(("error", "second"), [(refusal(429, 9), 9), (refusal(500), 0.05)])
@in_virtual_time
async def test_a_change_ends_a_backoff_but_not_a_retry_after(error, second):
    controller = await Scripted(a=[error]).start()
    await sleep_until(0.05)
    controller.runner.changed("a")
    await sleep_until(20)
    assert controller.started["a"] == [0, second]
