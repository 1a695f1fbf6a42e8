"""What the caches keep of an object is small, whatever a tenant put in it."""

import pickle

import pytest

from nvlink_webhook.admission.cluster import ClusterSource
from nvlink_webhook.kube._api import Api
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.reconciler.domains.observer import Observer
from tests.harness import objects
from tests.harness.fake_api import FakeTransport, page
from tests.harness.virtual_time import in_virtual_time, sleep_until, start

LONG = "x" * 100_000
OUR_KEYS = [*objects.OURS, *objects.FROM_NVCA, "nvlink-webhook.io/evict-until", "nvlink-webhook.io/template-uid"]
PADDING = dict.fromkeys(OUR_KEYS, LONG) | {f"key-{number}": "value" for number in range(5000)}
ROOTS = {"pods": "/api/v1", "computedomains": "/apis/resource.nvidia.com/v1beta1"}


def long_name(number):
    return str(number).rjust(253, "x")


def largest_template():
    """The API server allows 32 requests with 8 alternatives each, and 32 configs of 10 kB."""
    choices = [{"name": "one", "deviceClassName": long_name(number)} for number in range(8)]
    requests = [{"name": f"request-{number}", "firstAvailable": choices} for number in range(32)]
    config = [
        {"opaque": {"driver": objects.CHANNEL_DRIVER, "parameters": {"domainID": str(number).ljust(10_000, "x")}}}
        for number in range(32)
    ]
    return objects.claim_template("huge", *requests, config=config)


def pod_with_many_claims():
    templates = {f"claim-{number}": long_name(number) for number in range(10_000)} | {"last": objects.TEMPLATE}
    return objects.pod("huge", annotations=PADDING, templates=templates)


def reconcilers_caches():
    return Observer("system", [], Policy(), lambda _: None, lambda _: None).caches


async def kept(plural, manifest, caches):
    server, root = FakeTransport(), ROOTS.get(plural, "/apis/resource.k8s.io/v1")
    server.on("GET", root, {"resources": [{"name": plural}]})
    server.on("GET", f"{root}/{plural}", page(manifest | {"metadata": manifest["metadata"] | {"namespace": "a"}}))
    (cache,) = [each for each in caches if each.name == plural]
    await start(cache.run(Api(server), silence=3600))
    await sleep_until(1)
    return cache["a"]["huge"]


HUGE = {
    "computedomains": lambda: objects.domain("huge", LONG, labels=PADDING, annotations=PADDING),
    "pods": pod_with_many_claims,
    "resourceclaimtemplates": largest_template,
    "resourceclaims": lambda: largest_template() | {"spec": largest_template()["spec"]["spec"]},
}


@pytest.mark.parametrize("plural", HUGE)
@in_virtual_time
async def test_a_huge_object_leaves_less_than_ten_kilobytes(plural):
    assert len(pickle.dumps(await kept(plural, HUGE[plural](), reconcilers_caches()))) < 10_000


@in_virtual_time
async def test_the_webhook_keeps_little_of_a_domain_with_a_huge_template_name():
    caches = ClusterSource(Api(FakeTransport())).caches
    assert len(pickle.dumps(await kept("computedomains", HUGE["computedomains"](), caches))) < 1000


@in_virtual_time
async def test_a_pod_with_too_many_claims_still_asks_for_our_domain():
    assert objects.TEMPLATE in (await kept("pods", pod_with_many_claims(), reconcilers_caches())).awaited
