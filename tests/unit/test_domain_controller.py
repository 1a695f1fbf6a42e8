"""The controller of domains with its real caches and runner: what it writes, and when."""

from collections import Counter
from types import SimpleNamespace

import pytest

from nvlink_webhook.kube import _fabric
from nvlink_webhook.kube._api import Api
from nvlink_webhook.kube.transport import ApiError
from nvlink_webhook.model.domains import Group
from nvlink_webhook.reconciler.domains._plan_types import DomainOptions
from nvlink_webhook.reconciler.domains.controller import DomainController
from nvlink_webhook.runtime.pacing import RateLimit
from tests.harness import objects
from tests.harness.fake_api import FakeTransport, after, page, refusal
from tests.harness.objects import DOMAIN, ENROLLED, OURS, TEMPLATE
from tests.harness.virtual_time import gaps, in_virtual_time, now, sleep_until, start

NVIDIA = "/apis/resource.nvidia.com/v1beta1"
DRA = "/apis/resource.k8s.io/v1"
NAMESPACES = "/api/v1/namespaces"
CONFIG_MAPS = f"{NAMESPACES}/a/configmaps"
PODS = f"{NAMESPACES}/a/pods"
DOMAINS = f"{NVIDIA}/namespaces/a/computedomains"
TEMPLATES = f"{DRA}/namespaces/a/resourceclaimtemplates"
GROUP = Group("group", ("a",)).domain()
IN_USE = {"nvlink-webhook.io/in-use": "true"}


def stored(manifest, version="1", **metadata):
    """A manifest as the API server would return it from the namespace `a`."""
    given = {"namespace": "a", "uid": f"uid-{manifest['metadata']['name']}", "resourceVersion": version}
    return manifest | {"metadata": manifest["metadata"] | given | metadata}


def waiting_pod(name, **metadata):
    pod = objects.pod(name, templates={"channel": TEMPLATE})
    return stored(pod, creationTimestamp="2026-01-01T00:00:00Z", **metadata)


def namespace(labels):
    return {"metadata": {"name": "a", "resourceVersion": "1", "labels": labels}}


OUR_DOMAIN = stored(objects.domain(labels=OURS))


@pytest.fixture
def server():
    """The enrolled namespace `a`, with nothing in it. No write shows in a watch unless the test sends the event."""
    server = FakeTransport()
    server.on("GET", NVIDIA, {"resources": [{"name": "computedomains"}]})
    server.on("GET", DRA, {"resources": [{"name": "resourceclaims"}, {"name": "resourceclaimtemplates"}]})
    server.on("GET", NAMESPACES, page(namespace(ENROLLED)))
    for path in (CONFIG_MAPS, PODS, DOMAINS, TEMPLATES, f"{DRA}/namespaces/a/resourceclaims", "/api/v1/nodes"):
        server.on("GET", path, page())
    server.on("POST", DOMAINS, OUR_DOMAIN)
    return server


@pytest.fixture
def unwanted(server):
    """The namespace has lost its label, and still has our domain."""
    server.on("GET", NAMESPACES, page(namespace({})))
    server.on("GET", f"{NAMESPACES}/a", namespace({}))
    server.on("GET", DOMAINS, page(OUR_DOMAIN))
    for name in ("nvcf-workload-config", "nvcf-miniservice-metadata"):
        server.on("GET", f"{CONFIG_MAPS}/{name}", refusal(404))
    server.on("DELETE", f"{DOMAINS}/{DOMAIN}", {})
    server.on("PATCH", f"{DOMAINS}/{DOMAIN}", {})


async def lead(server, **options):
    """Start the controller, and return the list to which it adds the reason of each Event."""

    async def open_fence(_method):
        pass

    api, reasons = Api(server), []
    recorder = SimpleNamespace(post=lambda _namespace, event: reasons.append(event.reason))
    options = DomainOptions(**{"delete_grace": 0} | options)
    controller = DomainController(api, RateLimit(50, now), open_fence, recorder, options, "system", ["a"], now)
    for cache in controller.caches:
        await start(cache.run(api, silence=3600))
    await start(controller.run())
    return reasons


@pytest.mark.parametrize("count", [1, 20, 21, 150])
@in_virtual_time
async def test_each_waiting_pod_gets_one_patch_while_the_watch_of_pods_is_silent(server, count):
    names = [f"pod-{number}" for number in range(count)]
    template = stored(objects.channel_template(TEMPLATE, f"uid-{DOMAIN}"), creationTimestamp="2026-01-01T00:00:05Z")
    server.on("GET", DOMAINS, page(stored(objects.domain(labels=OURS | IN_USE))))
    server.on("GET", PODS, page(*map(waiting_pod, names)))
    for name in names:
        server.on("PATCH", f"{PODS}/{name}/status", {})
    await lead(server)
    await server.emit(TEMPLATES, ("ADDED", template))
    await sleep_until(10)
    await server.emit(TEMPLATES, ("ADDED", stored(objects.claim_template("unrelated"))))
    await sleep_until(20)
    assert Counter(each.path for each in server.seen("PATCH")) == {f"{PODS}/{name}/status": 1 for name in names}


@in_virtual_time
async def test_a_domain_is_created_once_while_the_watch_of_domains_is_silent(server):
    reasons = await lead(server)
    await server.emit(PODS, ("ADDED", waiting_pod("pod")))
    await sleep_until(10)
    assert [each.body["metadata"]["name"] for each in server.seen("POST")] == [DOMAIN]
    assert reasons == ["DomainCreated"]


@in_virtual_time
async def test_a_domain_that_is_deleted_as_soon_as_it_shows_is_created_again(server):
    server.on("POST", DOMAINS, after(1, OUR_DOMAIN))
    await lead(server)
    await server.emit(DOMAINS, ("ADDED", OUR_DOMAIN), ("DELETED", OUR_DOMAIN))
    await sleep_until(10)
    assert gaps(server.times("POST")) == [1]


@in_virtual_time
async def test_a_domain_that_a_new_list_does_not_show_is_created_again(server):
    await lead(server)
    await server.expire(DOMAINS)
    await sleep_until(10)
    assert gaps(server.times("POST")) == [0.1]


@in_virtual_time
async def test_a_refused_creation_is_retried_with_backoff_and_reported_once(server):
    server.on("POST", DOMAINS, *[refusal(403)] * 3, OUR_DOMAIN)
    reasons = await lead(server)
    await sleep_until(10)
    assert (gaps(server.times("POST")), reasons) == ([0.1, 0.2, 0.4], ["ReconcileFailed", "DomainCreated"])


@pytest.mark.usefixtures("unwanted")
@in_virtual_time
async def test_an_unused_domain_is_deleted_once_and_by_its_uid(server):
    reasons = await lead(server)
    await server.emit(TEMPLATES, ("ADDED", stored(objects.claim_template("unrelated"))))
    await sleep_until(10)
    assert [each.body for each in server.seen("DELETE")] == [{"preconditions": {"uid": f"uid-{DOMAIN}"}}]
    assert reasons == ["DomainDraining", "DomainDeleted"]


@pytest.mark.parametrize("live", [page(waiting_pod("pod")), refusal(0)], ids=["finds a Pod", "fails"])
@pytest.mark.usefixtures("unwanted")
@in_virtual_time
async def test_a_domain_stays_until_a_live_read_agrees_that_it_is_unused(server, live):
    server.on("GET", PODS, page(), live)
    await lead(server)
    await sleep_until(10)
    assert server.seen("DELETE") == []
    server.on("GET", PODS, page())
    await sleep_until(20)
    assert len(server.seen("DELETE")) == 1


@pytest.mark.usefixtures("unwanted")
@in_virtual_time
async def test_a_domain_stays_if_a_pod_arrives_during_the_live_read(server):
    server.on("GET", PODS, page(), after(1, page()))
    await lead(server)
    await server.emit(PODS, ("ADDED", waiting_pod("pod")))
    await sleep_until(10)
    assert server.seen("DELETE") == []
    assert [each.body["metadata"]["labels"] for each in server.seen("PATCH")] == [IN_USE]


@pytest.mark.usefixtures("unwanted")
@in_virtual_time
async def test_the_grace_runs_on_the_given_clock_and_starts_again_when_a_live_read_finds_a_user(server):
    server.on("GET", PODS, page(), page(waiting_pod("pod")), page())
    await lead(server, delete_grace=30)
    await sleep_until(100)
    assert server.times("DELETE") == [pytest.approx(60.1)]


@pytest.mark.parametrize(("labels", "created_at"), [(ENROLLED, 0), (objects.NVCF, 10)])
@in_virtual_time
async def test_nvca_has_a_head_start_only_in_its_own_namespaces(server, labels, created_at):
    server.on("GET", NAMESPACES, page(namespace(labels)))
    await lead(server)
    await sleep_until(60)
    assert server.times("POST") == [pytest.approx(created_at, abs=0.01)]


@in_virtual_time
async def test_a_retry_after_holds_for_the_other_actions_and_through_changes(server):
    server.on("GET", PODS, page(stored(objects.pod("member", templates={"channel": GROUP.template}))))
    server.on("POST", DOMAINS, refusal(429, 9), OUR_DOMAIN)
    await lead(server)
    await server.emit(PODS, ("ADDED", waiting_pod("pod")))
    await sleep_until(20)
    assert gaps(server.times("POST")) == [9, 0]


REFUSALS = {
    "a policy": (ApiError(422, "ValidatingAdmissionPolicy 'frozen' denied request"), ["ReconcileFailed"]),
    "another uid": (ApiError(422, 'is invalid: metadata.uid: Invalid value: "x": field is immutable'), []),
    "gone": (refusal(404), []),
}


@pytest.mark.parametrize("path", [f"{DOMAINS}/{DOMAIN}", f"{PODS}/pod/status"])
@pytest.mark.parametrize(("error", "reported"), REFUSALS.values(), ids=REFUSALS)
@in_virtual_time
async def test_a_refused_patch_is_reported_unless_its_object_was_replaced(server, path, error, reported):
    template = stored(objects.channel_template(TEMPLATE, f"uid-{DOMAIN}"), creationTimestamp="2026-01-01T00:00:05Z")
    server.on("GET", TEMPLATES, page(template))
    server.on("GET", DOMAINS, page(OUR_DOMAIN))
    server.on("GET", PODS, page(waiting_pod("pod")))
    server.on("PATCH", f"{DOMAINS}/{DOMAIN}", {})
    server.on("PATCH", f"{PODS}/pod/status", {})
    server.on("PATCH", path, error)
    reasons = await lead(server)
    await sleep_until(10)
    assert server.seen("PATCH", path)
    assert reasons == reported


def pod_naming(template, **spec):
    pod = stored(objects.pod("odd", templates={"channel": template}))
    return pod | {"spec": pod["spec"] | spec}


def odd_template(uid, **devices):
    template = stored(objects.channel_template("odd", uid))
    template["spec"]["spec"]["devices"] |= devices
    return template


MANY = {f"claim-{number}": "other" for number in range(100)}
# name: the Pod, a template, and whether they hold the domain
UNREADABLE = {
    "a Pod that names our template": (pod_naming(TEMPLATE, containers=7), None, True),
    "a Pod's quantity": (pod_naming(TEMPLATE, containers=[objects.container(gpus="many")]), None, True),
    "a Pod that names another": (pod_naming("other", containers=7), None, False),
    "a Pod's claims": (pod_naming("other", resourceClaims=7), None, True),
    "too many claims": (stored(objects.pod("odd", templates=MANY)), None, True),
    "a template that names our domain": (pod_naming("odd"), odd_template(f"uid-{DOMAIN}", requests=7), True),
    "a template that names another": (pod_naming("odd"), odd_template("other", requests=7), False),
    "a template's config": (pod_naming("odd"), odd_template("other", config=7), True),
}


@pytest.mark.parametrize("cached", [True, False], ids=["cached", "only live"])
@pytest.mark.parametrize(("pod", "template", "holds"), UNREADABLE.values(), ids=UNREADABLE)
@pytest.mark.usefixtures("unwanted")
@in_virtual_time
async def test_what_cannot_be_read_holds_what_it_names_or_else_every_domain(server, pod, template, holds, cached):
    at_first = [] if cached else [page()]
    server.on("GET", PODS, *at_first, page(pod))
    server.on("GET", TEMPLATES, *at_first, page(template) if template else page())
    await lead(server)
    await sleep_until(10)
    assert len(server.seen("DELETE")) == (0 if holds else 1)
    assert [each.body["metadata"]["labels"] for each in server.seen("PATCH")] == ([IN_USE] if holds and cached else [])


@pytest.mark.usefixtures("unwanted")
@in_virtual_time
async def test_a_pod_holds_its_domain_whatever_its_trimming_raises(server, monkeypatch):
    monkeypatch.setattr(_fabric, "record_of", lambda pod, policy: 1 / 0)
    server.on("GET", PODS, page(waiting_pod("pod")))
    await lead(server)
    await sleep_until(10)
    assert [each.body["metadata"]["labels"] for each in server.seen("PATCH")] == [IN_USE]
    assert server.seen("DELETE") == []


@in_virtual_time
async def test_the_record_of_an_eviction_stays_until_a_live_read_agrees_that_the_opt_out_is_over(server):
    until = "nvlink-webhook.io/evict-until"
    server.on("GET", DOMAINS, page(stored(objects.domain(labels=OURS, annotations={until: "5"}))))
    server.on("GET", f"{NAMESPACES}/a", namespace(ENROLLED))
    server.on("GET", f"{CONFIG_MAPS}/nvcf-miniservice-metadata", refusal(404))
    server.on("GET", f"{CONFIG_MAPS}/nvcf-workload-config", stored(objects.workload_config(True)), refusal(404))
    server.on("PATCH", f"{DOMAINS}/{DOMAIN}", {})
    await lead(server, evict=True)
    await sleep_until(700)
    (patch,) = server.seen("PATCH")
    assert (patch.at, patch.body["metadata"]["annotations"]) == (pytest.approx(600.1), {until: None})
