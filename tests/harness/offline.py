"""The webhook's application in the test's own process, with objects from manifests."""

import asyncio
import base64
import json

import httpx
import jsonpatch
import msgspec

from nvlink_webhook.admission.app import Webhook
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.offline.directory import ManifestSource
from nvlink_webhook.policy._gangs import gang_place
from nvlink_webhook.policy.gpus import gpu_use
from nvlink_webhook.policy.settings import Policy
from tests.harness import objects


def post(body, manifests=(), source=None, **policy):
    if source is None:
        source = ManifestSource()
        for manifest in manifests:
            source.add(manifest)
    return send(Webhook(source, Policy(**policy)), body)


def send(app, body):
    async def exchange():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="https://webhook") as client:
            return await client.post("/mutate", content=json.dumps(body) if isinstance(body, dict) else body)

    return asyncio.run(exchange())


class Admitted:
    def __init__(self, review, manifests=(), **policy):
        self.response = post(review, manifests, **policy).raise_for_status().json()["response"]
        self.allowed = self.response["allowed"]
        self.reason = self.response["auditAnnotations"]["reason"]
        self.domain = self.response["auditAnnotations"].get("domain")
        self.message = self.response.get("status", {}).get("message")
        self.warnings = self.response.get("warnings", [])
        self.patch = json.loads(base64.b64decode(self.response["patch"])) if "patch" in self.response else []
        self.pod = jsonpatch.apply_patch(review["request"]["object"], self.patch)


def admit(pod, *manifests, **policy):
    return Admitted(objects.review(pod), manifests, **policy)


def place_of(pod):
    view = msgspec.convert(pod | {"metadata": pod["metadata"] | {"namespace": "team"}}, Pod)
    return gang_place(view, gpu_use(view, {}, Policy()).count, Policy())
