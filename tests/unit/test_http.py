import json

import pytest

from nvlink_webhook.admission.app import Webhook
from nvlink_webhook.offline.directory import ManifestSource
from nvlink_webhook.policy.settings import Policy
from tests.harness import objects
from tests.harness.offline import Admitted, admit, post, send

REVIEW = objects.review(objects.pod())
LIMIT = 7 * 1024 * 1024


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "truncated"),
        (b"<html>", "malformed"),
        (b"[]", "Expected `object`"),
        (REVIEW | {"apiVersion": "admission.k8s.io/v1beta1"}, "apiVersion"),
        (REVIEW | {"kind": "Pod"}, "kind"),
        ({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}, "request"),
        (objects.review(objects.pod(), uid=7), "request.uid"),
        (objects.review(objects.pod(), uid=""), "request.uid"),
        pytest.param(b'{"x":' + b"[" * 200_000, "nested too deeply", id="deep"),
    ],
)
def test_a_body_that_is_no_review_gets_a_400_with_the_cause(body, cause):
    response = post(body)
    assert response.status_code == 400
    assert cause in response.text


@pytest.mark.parametrize(("size", "status"), [(LIMIT, 200), (LIMIT + 1, 413)])
def test_the_limit_is_7_mib(size, status):
    assert post(json.dumps(REVIEW).encode().ljust(size)).status_code == status


def test_the_limit_holds_without_a_content_length():
    async def chunks():
        for _ in range(8):
            yield b" " * 1024 * 1024

    assert post(chunks()).status_code == 413


@pytest.mark.parametrize(
    "request_",
    [
        {"operation": "UPDATE"},
        {"operation": "DELETE", "object": None},
        {"subResource": "binding"},
        {"kind": {"group": "apps", "version": "v1", "kind": "Deployment"}},
        {"kind": {"group": "example.com", "version": "v1", "kind": "Pod"}},
    ],
)
def test_anything_but_a_pod_create_is_allowed_unchanged(request_):
    admitted = Admitted(objects.review(objects.pod(), **request_))
    assert (admitted.allowed, admitted.reason, admitted.patch) == (True, "NotPodCreate", [])


@pytest.mark.parametrize(
    ("subject", "cause"), [(None, "got `null`"), ({}, "spec"), ({"spec": {"containers": {}}}, "spec.containers")]
)
def test_an_object_that_is_no_pod_is_denied_with_the_cause(subject, cause):
    admitted = admit(subject)
    assert (admitted.allowed, admitted.reason) == (False, "InvalidPod")
    assert cause in admitted.message


def test_a_crash_denies_that_pod_and_leaks_nothing():
    class Crashing:
        async def config(self, namespace):
            raise KeyError("hunter2")

    response = post(REVIEW, source=Crashing()).raise_for_status().json()["response"]
    assert response["allowed"] is False
    assert response["auditAnnotations"] == {"reason": "InternalError"}
    assert REVIEW["request"]["uid"] in response["status"]["message"]
    assert "hunter2" not in response["status"]["message"]


def test_unknown_fields_survive():
    subject = objects.pod(affinity={"future": 1, "nodeAffinity": {"future": 2}, "podAffinity": {"future": 3}}, future=4)
    subject["spec"]["containers"][0]["resources"]["future"] = 5
    spec = admit(subject).pod["spec"]
    holders = [spec["affinity"], spec["affinity"]["nodeAffinity"], spec["affinity"]["podAffinity"], spec]
    assert [each["future"] for each in [*holders, spec["containers"][0]["resources"]]] == [1, 2, 3, 4, 5]


def test_middleware_applies_to_reviews():
    app = Webhook(ManifestSource(), Policy())

    @app.middleware("http")
    async def stamp(request, call_next):
        response = await call_next(request)
        response.headers["x-seen"] = request.url.path
        return response

    response = send(app, REVIEW)
    assert response.headers["x-seen"] == "/mutate"
    assert response.json()["response"]["auditAnnotations"]["reason"] == "Claimed"
