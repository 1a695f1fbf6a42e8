"""Leader election, in virtual time. A Lease lasts 15 s, so it is renewed every 2 s and a term ends after 10 s."""

import asyncio

import pytest

from nvlink_webhook.kube._api import Api
from nvlink_webhook.kube.lease import Election
from nvlink_webhook.kube.transport import ApiError
from tests.harness.fake_api import FakeTransport, after, refusal
from tests.harness.virtual_time import gaps, in_virtual_time, now, pause_process, sleep_until, start, stop

LEASES = "/apis/coordination.k8s.io/v1/namespaces/system/leases"
LEASE = f"{LEASES}/lock"


class Store:
    """One Lease, which refuses a write that is based on an old version."""

    def __init__(self):
        self.lease = None
        self._version = 0

    @property
    def spec(self):
        return self.lease["spec"]

    def set(self, **spec):
        self._version += 1
        self.lease = {"metadata": {"name": "lock", "resourceVersion": str(self._version)}, "spec": spec}
        return self.lease

    def get(self, _request):
        return self.lease or refusal(404)

    def create(self, request):
        return refusal(409) if self.lease else self.set(**request.body["spec"])

    def update(self, request):
        if not self.lease:
            return refusal(404)
        if request.body["metadata"] != self.lease["metadata"]:
            return refusal(409)
        return self.set(**request.body["spec"])


class Replica:
    """An Election with a connection of its own. `history` has the moments at which its work started and stopped."""

    def __init__(self, store, identity="us"):
        self.store = store
        self.server = FakeTransport()
        self.election = Election(Api(self.server), "system", "lock", identity, 15, clock=now)
        self.history = []
        self.connect()

    def connect(self):
        self.server.on("GET", LEASE, self.store.get)
        self.server.on("POST", LEASES, self.store.create)
        self.server.on("PUT", LEASE, self.store.update)

    def cut_off(self, answer):
        for method, path in [("GET", LEASE), ("POST", LEASES), ("PUT", LEASE)]:
            self.server.on(method, path, answer)

    async def start(self):
        self.task = await start(self.election.run(self._work))
        return self

    async def _work(self):
        self.history.append(("started", round(now(), 3)))
        try:
            await asyncio.Future()
        finally:
            self.history.append(("stopped", round(now(), 3)))


@pytest.fixture
def store():
    return Store()


@pytest.mark.parametrize(
    ("spec", "transitions"),
    [
        pytest.param(None, 0, id="missing"),
        pytest.param({}, 0, id="empty"),
        pytest.param({"holderIdentity": "", "leaseTransitions": 4}, 5, id="released"),
        pytest.param({"holderIdentity": "us", "leaseTransitions": 4}, 4, id="ours already"),
    ],
)
@in_virtual_time
async def test_a_free_lease_is_taken_at_once(store, spec, transitions):
    if spec is not None:
        store.set(**spec)
    us = await Replica(store).start()
    assert (us.election.leading, us.history) == (True, [("started", 0)])
    assert (store.spec["holderIdentity"], store.spec["leaseDurationSeconds"]) == ("us", 15)
    assert store.spec["leaseTransitions"] == transitions


@in_virtual_time
async def test_the_leader_renews_with_one_request_every_two_seconds(store):
    us = await Replica(store).start()
    acquired = store.spec["acquireTime"]
    await sleep_until(61)
    assert (gaps(us.server.times("PUT")), len(us.server.seen("GET"))) == ([2] * 29, 1)
    assert (store.spec["acquireTime"], store.spec["leaseTransitions"]) == (acquired, 0)
    assert us.history == [("started", 0)]


@in_virtual_time
async def test_a_standby_writes_nothing_while_the_leader_renews(store):
    await Replica(store, "them").start()
    us = await Replica(store).start()
    await sleep_until(100)
    assert (us.history, {each.method for each in us.server.requests}) == ([], {"GET"})


@pytest.mark.parametrize("renewed", ["1999-01-01T00:00:00.000000Z", "2999-01-01T00:00:00.000000Z"])
@pytest.mark.parametrize(("duration", "taken_at"), [(15, 16), (5, 6), (41, 42)])
@in_virtual_time
async def test_a_silent_holder_gets_its_own_duration_whatever_its_clock_says(store, renewed, duration, taken_at):
    store.set(holderIdentity="them", leaseDurationSeconds=duration, renewTime=renewed, leaseTransitions=0)
    us = await Replica(store).start()
    await sleep_until(60)
    assert us.history == [("started", taken_at)]
    assert (store.spec["holderIdentity"], store.spec["leaseTransitions"]) == ("us", 1)


@pytest.mark.parametrize("exists", [False, True], ids=["creating", "updating"])
@in_virtual_time
async def test_only_one_of_two_replicas_that_start_together_leads(store, exists):
    if exists:
        store.set(holderIdentity="")
    replicas = await asyncio.gather(Replica(store, "a").start(), Replica(store, "b").start())
    assert [each.server.requests[-1].method for each in replicas] == ["PUT" if exists else "POST"] * 2
    await sleep_until(60)
    assert sorted(each.history for each in replicas) == [[], [("started", 0)]]


@pytest.mark.parametrize("answer", [refusal(0), refusal(500), after(3600, {})], ids=["away", "failing", "hanging"])
@in_virtual_time
async def test_a_leader_that_cannot_renew_stops_at_two_thirds_and_before_a_standby_starts(store, answer):
    us = await Replica(store).start()
    await sleep_until(0.5)
    them = await Replica(store, "them").start()
    await sleep_until(1)
    us.cut_off(answer)
    await sleep_until(30)
    assert us.history == [("started", 0), ("stopped", 10)]
    assert them.history == [("started", 16.5)]


@in_virtual_time
async def test_a_term_counts_from_when_the_renewal_was_sent(store):
    async def slow_update(request):
        answer = store.update(request)
        await asyncio.sleep(3)
        return answer

    us = await Replica(store).start()
    us.server.on("PUT", LEASE, slow_update, refusal(500))
    await sleep_until(30)
    assert us.history == [("started", 0), ("stopped", 12)]


@in_virtual_time
async def test_a_claim_that_is_answered_after_its_term_starts_no_work(store):
    us = Replica(store)
    us.server.on("POST", LEASES, lambda request: after(11, store.create(request))(request))
    await us.start()
    await sleep_until(12)
    assert (us.election.leading, us.history) == (False, [])


@pytest.mark.parametrize(
    ("back_at", "history"),
    [(7, [("started", 0)]), (21, [("started", 0), ("stopped", 10), ("started", 22)])],
    ids=["a short one goes unnoticed", "a long one restarts the work"],
)
@in_virtual_time
async def test_the_leader_leads_again_after_an_outage(store, back_at, history):
    us = await Replica(store).start()
    us.cut_off(refusal(0))
    await sleep_until(back_at)
    us.connect()
    await sleep_until(60)
    assert us.history == history


@pytest.mark.parametrize(("holder", "history"), [("us", [("started", 0)]), ("them", [("started", 0), ("stopped", 2)])])
@in_virtual_time
async def test_an_edit_ends_the_term_only_if_it_names_another_holder(store, holder, history):
    us = await Replica(store).start()
    store.set(**store.spec | {"holderIdentity": holder})
    await sleep_until(14)
    assert (us.history, store.spec["holderIdentity"]) == (history, holder)


@in_virtual_time
async def test_the_leader_makes_a_deleted_lease_again_and_the_standby_lets_it(store):
    us = await Replica(store).start()
    await sleep_until(1)
    them = await Replica(store, "them").start()
    await sleep_until(2.5)
    store.lease = None
    await sleep_until(60)
    assert (us.history, them.history, store.spec["holderIdentity"]) == ([("started", 0)], [], "us")


@in_virtual_time
async def test_a_standby_waits_out_the_holder_of_a_deleted_lease(store):
    store.set(holderIdentity="them", leaseDurationSeconds=15)
    us = await Replica(store).start()
    store.lease = None
    await sleep_until(30)
    assert us.history == [("started", 16)]


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
@in_virtual_time
async def test_a_leader_that_wakes_from_a_pause_may_read_but_not_write(store, method):
    us = await Replica(store).start()
    await us.election.fence(method)
    pause_process(10)
    await us.election.fence("GET")
    with pytest.raises(ApiError, match=f"{method} withheld"):
        await us.election.fence(method)
    assert us.history == [("started", 0)], "the fence must not depend on the work having been cancelled"


@in_virtual_time
async def test_a_clean_stop_ends_the_work_and_then_hands_the_lease_over(store):
    def release(request):
        at_release.append((us.history[-1], us.election.leading))
        return store.update(request)

    at_release = []
    us = await Replica(store).start()
    them = await Replica(store, "them").start()
    await sleep_until(5)
    us.server.on("PUT", LEASE, release)
    await stop(us.task)
    assert (at_release, store.spec["holderIdentity"]) == ([(("stopped", 5), False)], "")
    await sleep_until(7)
    assert them.history == [("started", 6)]


@in_virtual_time
async def test_a_standby_that_stops_leaves_the_lease_alone(store):
    before = store.set(holderIdentity="them")
    us = await Replica(store).start()
    await stop(us.task)
    assert store.lease == before


@pytest.mark.parametrize(("answer", "delay"), [(refusal(500), 0), (after(3600, {}), 3)], ids=["failing", "hanging"])
@in_virtual_time
async def test_a_release_that_fails_delays_the_stop_by_at_most_three_seconds(store, answer, delay):
    us = await Replica(store).start()
    us.cut_off(answer)
    await stop(us.task)
    assert (now(), store.spec["holderIdentity"]) == (pytest.approx(delay, abs=0.001), "us")


@in_virtual_time
async def test_work_that_crashes_releases_the_lease_and_is_not_silent(store):
    async def crash():
        raise RuntimeError("a bug")

    with pytest.RaisesGroup(RuntimeError):
        await Replica(store).election.run(crash)
    assert store.spec["holderIdentity"] == ""
