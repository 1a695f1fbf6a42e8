"""The description at /openapi.json, checked against real reviews and the real responses to them."""

import asyncio
import json
import subprocess
import sys

import httpx
import pytest
from fastapi.openapi.models import OpenAPI
from jsonschema import Draft202012Validator

from nvlink_webhook.admission import bodies
from nvlink_webhook.admission.app import Webhook
from nvlink_webhook.offline.directory import ManifestSource
from nvlink_webhook.policy.settings import Policy
from tests.harness import objects
from tests.harness.interface import DATA, SETUPS
from tests.harness.offline import post

RECORDED = sorted(DATA.glob("*reviews/*.json"))
REVIEW = objects.review(objects.pod())


def get(path, app=None):
    async def exchange():
        transport = httpx.ASGITransport(app or Webhook(ManifestSource(), Policy()))
        async with httpx.AsyncClient(transport=transport, base_url="https://webhook") as client:
            return await client.get(path)

    return asyncio.run(exchange())


class Described:
    """POST /mutate, as the served description has it."""

    def __init__(self):
        self.document = get("/openapi.json").raise_for_status().json()
        self.operation = self.document["paths"]["/mutate"]["post"]
        self.request = self.operation["requestBody"]["content"]["application/json"]

    def faults(self, value, content):
        validator = Draft202012Validator(content["schema"] | {"components": self.document["components"]})
        return [error.message for error in validator.iter_errors(value)]

    def faults_of_response(self, response):
        media_type = response.headers["content-type"].partition(";")[0]
        content = self.operation["responses"][str(response.status_code)]["content"][media_type]
        return self.faults(response.json() if media_type == "application/json" else response.text, content)


@pytest.fixture(scope="module")
def described():
    return Described()


def test_the_description_is_openapi_with_valid_schemas(described):
    assert OpenAPI.model_validate(described.document).openapi.startswith("3.1.")
    assert described.operation["responses"].keys() == {"200", "400", "408", "413", "429"}
    for schema in described.document["components"]["schemas"].values():
        Draft202012Validator.check_schema(schema)


def test_the_example_gets_a_claim(described):
    example = described.request["example"]
    response = post(example)
    assert described.faults(example, described.request) + described.faults_of_response(response) == []
    assert response.json()["response"]["auditAnnotations"]["reason"] == "Claimed"


@pytest.mark.parametrize("path", RECORDED, ids=lambda path: path.stem)
def test_a_recorded_review_and_its_responses_fit(described, path):
    review = json.loads(path.read_text())
    assert described.faults(review, described.request) == []
    for manifests, policy in SETUPS.values():
        assert described.faults_of_response(post(review, manifests, **policy).raise_for_status()) == []


class Crashing:
    async def config(self, namespace):
        raise KeyError


def test_each_described_field_of_a_response_is_really_sent(described):
    responses = [
        post(REVIEW, [objects.config_map("nvcf-workload-config", {"config.yaml": ""})]),
        post(objects.review(None)),
        post(REVIEW, source=Crashing()),
    ]
    assert [described.faults_of_response(response) for response in responses] == [[], [], []]
    sent = {field for response in responses for field in response.json()["response"]}
    assert sent == described.document["components"]["schemas"]["AdmissionResponse"]["properties"].keys()


@pytest.mark.parametrize("field", ["uid", "kind", "operation", "namespace", "subResource", "dryRun", "object", "other"])
@pytest.mark.parametrize("value", ["absent", None, "", "text", 7, True, {}, {"kind": 7}], ids=repr)
def test_a_request_fits_exactly_if_the_webhook_takes_it(described, field, value):
    review = objects.review(objects.pod())
    review["request"][field] = value
    if value == "absent":
        del review["request"][field]
    assert post(review).status_code == (400 if described.faults(review, described.request) else 200)


@pytest.mark.parametrize(
    "change",
    [{"allowed": "yes"}, {"patch": None}, {"unknown": 1}, {"auditAnnotations": {"reason": "?"}}, {"status": {}}],
    ids=repr,
)
def test_a_response_of_another_shape_does_not_fit(described, change):
    answer = post(REVIEW).json()
    answer["response"] |= change
    assert described.faults_of_response(httpx.Response(200, json=answer))


@pytest.mark.parametrize(
    ("size", "status"), [(1, 400), (bodies.LARGEST_REVIEW + 1, 413), (bodies.LARGEST_SMALL_REVIEW + 1, 429)]
)
def test_a_refusal_fits(described, monkeypatch, size, status):
    monkeypatch.setattr(bodies, "ROOM_FOR_LARGE_REVIEWS", 0)
    response = post(b" " * size)
    assert (response.status_code, described.faults_of_response(response)) == (status, [])
    assert all(name in response.headers for name in described.operation["responses"][str(status)].get("headers", ()))


def test_a_route_that_is_added_later_is_described_too():
    app = Webhook(ManifestSource(), Policy())
    assert get("/openapi.json", app).json()["paths"].keys() == {"/mutate"}
    app.get("/more")(lambda: "more")
    assert get("/openapi.json", app).json()["paths"].keys() == {"/mutate", "/more"}


@pytest.mark.parametrize("path", ["/docs", "/redoc"])
def test_there_is_no_page_that_loads_from_a_cdn(path):
    assert get(path).status_code == 404


def test_the_models_are_imported_only_when_the_description_is_asked_for():
    program = (
        "import sys; from nvlink_webhook.cli.serve import Webhook; from tests.harness import objects, offline;"
        "loaded = lambda: print('nvlink_webhook.admission._openapi' in sys.modules);"
        "offline.admit(objects.pod()); loaded(); Webhook(None, None).openapi(); loaded()"
    )
    result = subprocess.run([sys.executable, "-c", program], cwd=DATA.parents[1], capture_output=True, text=True)
    assert result.stdout.split()[-2:] == ["False", "True"], result.stderr
