"""The controller of placement, on a scripted transport and in virtual time."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from nvlink_webhook.fabric._pods import record_of
from nvlink_webhook.kube._api import Api, decode
from nvlink_webhook.kube._sizes import SizeReader
from nvlink_webhook.model._full_pod import FullPod
from nvlink_webhook.placement import _controller
from nvlink_webhook.placement._controller import PlacementController
from nvlink_webhook.placement._lookups import HELD_SIZE_LIFETIME
from nvlink_webhook.placement._planner import GATHERING
from nvlink_webhook.placement._steering import Steering
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.runtime.pacing import RateLimit
from tests.harness import objects
from tests.harness.fabrics import NAMESPACE, START, World, key
from tests.harness.fake_api import FakeTransport, after, refusal
from tests.harness.gang_manifests import recorded_pod
from tests.harness.racks import CLIQUE, GATE, indexed_job
from tests.harness.virtual_time import in_virtual_time, now, start

PODS, JOBS = f"/api/v1/namespaces/{NAMESPACE}/pods", f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs"


def clock():
    return START + now()


async def leading(_method):
    """The fence of a process that holds the Lease."""


class Cluster:
    """A World in which each patch shows at once."""

    def __init__(self, **cliques):
        self.world, self.transport, self.events = World(**cliques), FakeTransport(), []
        self.observer = SimpleNamespace(fabric=self.world.fabric, caches=[], listeners=[])
        self.recorder = SimpleNamespace(post=lambda _namespace, event: self.events.append(event))
        self.released = {}

    async def place(self):
        api, limit, policy = Api(self.transport), RateLimit(50, now), Policy(placement="clique")
        sizes = SizeReader(lambda _: policy, clock)
        placer = PlacementController(
            api, limit, leading, self.observer, sizes, Steering(), self.recorder, policy, clock=clock
        )
        await start(placer.run())

    def job(self, name, size, made=None, **fields):
        self.transport.on("GET", f"{JOBS}/{name}", indexed_job(name, size))
        for number in range(size):
            self.transport.on("PATCH", f"{PODS}/{name}-{number}", self.patch)
        self.world.job(name, size, made, **fields)
        self.changed(name)

    def patch(self, request):
        name, selector = request.path.rpartition("/")[2], request.body["spec"].get("nodeSelector", {})
        self.world.change(name, "spec", schedulingGates=[], nodeSelector=selector)
        self.released[name] = selector.get(CLIQUE)
        self.changed(name.rpartition("-")[0])
        return {}

    def changed(self, job):
        for listener in self.observer.listeners:
            listener({key(job)})


@in_virtual_time
async def test_once_a_gang_is_released_no_request_is_made():
    cluster = Cluster(a=2)
    await cluster.place()
    cluster.job("j", 2)
    await asyncio.sleep(3600)
    assert cluster.released == {"j-0": "a", "j-1": "a"}
    assert [each.method for each in cluster.transport.requests] == ["GET", "PATCH", "PATCH"]


@pytest.mark.parametrize("status", [413, 500])
@in_virtual_time
async def test_a_pod_whose_patch_keeps_failing_holds_up_no_other_gang(status):
    cluster = Cluster(a=2, b=3)
    await cluster.place()
    cluster.job("broken", 2, intent="required")
    cluster.transport.on("PATCH", f"{PODS}/broken-0", refusal(status))
    await asyncio.sleep(100)
    cluster.job("pinned", 3, made=1)
    cluster.job("unpinned", 4, made=1)
    await asyncio.sleep(1)
    assert cluster.released == {"broken-1": "a", "pinned-0": "b", "unpinned-0": None}
    assert len(cluster.transport.seen("PATCH", f"{PODS}/broken-0")) < 20

    cluster.transport.on("PATCH", f"{PODS}/broken-0", cluster.patch)
    await asyncio.sleep(31)
    assert cluster.released["broken-0"] == "a"


@pytest.mark.parametrize("status", [0, 429, 503])
@pytest.mark.parametrize("good_reads", [0, 1])
@in_virtual_time
async def test_an_owner_that_does_not_answer_for_a_moment_does_not_set_a_required_gang_loose(status, good_reads):
    cluster = Cluster(a=3)
    cluster.world.fill("a-0")
    await cluster.place()
    cluster.job("j", 3, intent="required")
    job = indexed_job("j", 3)
    cluster.transport.on("GET", f"{JOBS}/j", *[job] * good_reads, refusal(status), job)
    await asyncio.sleep(3 * HELD_SIZE_LIFETIME)
    assert cluster.released == {}
    assert len(cluster.transport.seen("GET")) <= 5


@pytest.mark.parametrize("answers", [[refusal(500)], [indexed_job("j", 3), refusal(404)]], ids=["broken", "gone"])
@in_virtual_time
async def test_an_owner_that_never_answers_or_is_gone_holds_no_gang(answers):
    cluster = Cluster(a=3)
    cluster.world.fill("a-0")
    await cluster.place()
    cluster.job("j", 3, intent="required")
    cluster.transport.on("GET", f"{JOBS}/j", *answers)
    await asyncio.sleep(HELD_SIZE_LIFETIME + 1)
    assert cluster.released == {"j-0": "a", "j-1": "a", "j-2": "a"}


@in_virtual_time
async def test_a_job_that_is_made_again_under_its_name_is_placed_by_its_new_size():
    cluster = Cluster(a=2, b=4)
    await cluster.place()
    cluster.job("j", 2)
    await asyncio.sleep(1)
    for number in (0, 1):
        cluster.world.change(f"j-{number}", "spec", nodeName=f"a-{number}")
    cluster.changed("j")
    await asyncio.sleep(1)
    cluster.world.remove("j-0"), cluster.world.remove("j-1")
    cluster.job("j", 4, made=1)
    await asyncio.sleep(1)
    assert cluster.released["j-0"] == "b"


@in_virtual_time
async def test_a_new_list_does_not_make_it_forget_a_release_that_the_pods_do_not_show_yet():
    cluster = Cluster(a=2, b=3)
    cache = SimpleNamespace(synced=asyncio.Event(), on_list=lambda: None)
    cache.synced.set()
    cluster.observer.caches.append(cache)
    await cluster.place()
    cluster.job("j", 2, made=1, intent="required")
    cluster.transport.on("PATCH", f"{PODS}/j-0", {})
    await asyncio.sleep(1)
    cluster.world.fill("a-0")
    cache.on_list()
    cluster.world.member("j", 1, intent="required")
    cluster.changed("j")
    await asyncio.sleep(1)
    assert [each.body["spec"]["nodeSelector"] for each in cluster.transport.seen("PATCH")] == [{CLIQUE: "a"}] * 2


@in_virtual_time
async def test_a_refused_replica_of_a_set_keeps_no_room():
    cluster, policy = Cluster(a=3), Policy(extra_gangs=("llm-d",))
    await cluster.place()
    leader = recorded_pod("lws-leader")
    leader["metadata"]["labels"]["llm-d.ai/model"] = "kiln"
    leader["metadata"] |= {"name": "leader", "namespace": NAMESPACE, "uid": "leader"}
    leader["spec"] = objects.pod(templates={"channel": objects.TEMPLATE}, schedulingGates=[GATE])["spec"]
    record = record_of(decode(json.dumps(leader), FullPod), policy)
    assert (record.place.size, record.placed_with != record.gang) == (3, True)
    cluster.transport.on("PATCH", f"{PODS}/leader", refusal(403))
    cluster.world.fabric.put_pod(NAMESPACE, "leader", record)
    cluster.changed("none")
    await asyncio.sleep(1)
    assert cluster.transport.seen("PATCH")[0].body["spec"]["nodeSelector"] == {CLIQUE: "a"}
    cluster.job("j", 2, intent="required")
    await asyncio.sleep(1)
    assert cluster.released == {"j-0": "a", "j-1": "a"}


def rival_gang(cluster, name, size, answer):
    """A gang of another namespace, for each of whose requests the API server does this."""
    cluster.transport.on("GET", f"/apis/batch/v1/namespaces/rival/jobs/{name}", answer("GET", indexed_job(name, size)))
    for number in range(size):
        pod = objects.pod(f"{name}-{number}", labels={"batch.kubernetes.io/job-name": name}, schedulingGates=[GATE])
        pod["metadata"] |= {"namespace": "rival", "uid": f"rival-{name}-{number}"}
        cluster.transport.on("PATCH", f"/api/v1/namespaces/rival/pods/{name}-{number}", answer("PATCH", {}))
        cluster.world.fabric.put_pod("rival", f"{name}-{number}", record_of(decode(json.dumps(pod), FullPod), Policy()))
    cluster.changed(name)


@pytest.mark.parametrize("hangs", ["GET", "PATCH", "nothing"])
@pytest.mark.parametrize(("gangs", "size"), [(40, 2), (1, 400)], ids=["many gangs", "a huge one"])
@in_virtual_time
async def test_a_namespace_whose_requests_hang_or_are_many_delays_no_others_release(hangs, gangs, size):
    cluster = Cluster(a=100)
    await cluster.place()
    for number in range(gangs):
        rival_gang(
            cluster, f"r{number}", size, lambda method, body: after(30, refusal(500)) if method == hangs else body
        )
    await asyncio.sleep(3)
    cluster.job("j", 2)
    await asyncio.sleep(GATHERING + 0.1)
    assert cluster.released == {"j-0": "a", "j-1": "a"}


@in_virtual_time
async def test_beside_gangs_that_fit_nowhere_an_unrelated_pod_causes_no_plan(monkeypatch):
    cluster, plans = Cluster(a=2), []
    await cluster.place()
    cluster.job("huge", 5, intent="required")
    await asyncio.sleep(1)
    plan = _controller.plan_releases
    monkeypatch.setattr(_controller, "plan_releases", lambda *args, **kwargs: plans.append(1) or plan(*args, **kwargs))
    cluster.world.fill("a-0")
    cluster.observer.listeners[0](set())
    await asyncio.sleep(1)
    assert plans == []

    cluster.world.remove("filler-a-0")
    for number in range(2, 5):
        cluster.world.node(f"a-{number}", "a")
    cluster.observer.listeners[0](set())
    await asyncio.sleep(2)
    assert list(cluster.released.values()) == ["a"] * 5
