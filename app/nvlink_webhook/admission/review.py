"""AdmissionReview v1 on the wire."""

from typing import Any, Literal

import msgspec
from msgspec import Raw

from nvlink_webhook.errors import Error
from nvlink_webhook.policy.decision import Decision, Reason
from nvlink_webhook.policy.notices import printable
from nvlink_webhook.policy.objects import View
from nvlink_webhook.policy.pod import Pod


class ReviewError(Error):
    pass


class Kind(View, frozen=True):
    group: str = ""
    kind: str = ""


class Request(View, frozen=True):
    uid: str
    kind: Kind
    operation: str
    namespace: str = ""
    sub_resource: str | None = None
    object: Raw = Raw(b"null")

    @property
    def is_pod_create(self) -> bool:
        return self.operation == "CREATE" and self.kind == _POD and not self.sub_resource


class _Review(View, frozen=True):
    api_version: Literal["admission.k8s.io/v1"]
    kind: Literal["AdmissionReview"]
    request: Request


_POD = Kind("", "Pod")
_decode_review = msgspec.json.Decoder(_Review).decode
_decode_pod = msgspec.json.Decoder(Pod).decode
_encode = msgspec.json.Encoder().encode


def parse_request(body: bytes) -> Request:
    try:
        request = _decode_review(body).request
    except (ValueError, RecursionError) as error:
        raise ReviewError(f"the body is not an admission.k8s.io/v1 AdmissionReview: {_cause(error)}") from None
    if not request.uid:
        raise ReviewError("the AdmissionReview's request.uid is empty")
    return request


def parse_pod(request: Request) -> Pod:
    if not request.namespace:
        raise ReviewError("request.namespace is empty")
    try:
        return _decode_pod(request.object)
    except (ValueError, RecursionError) as error:
        raise ReviewError(f"request.object is not a Pod: {_cause(error)}") from None


def respond(uid: str, decision: Decision) -> bytes:
    audit = {"reason": decision.reason.value}
    response: dict[str, Any] = {"uid": uid, "allowed": decision.allowed, "auditAnnotations": audit}
    if decision.domain:
        audit["domain"] = decision.domain.name
    if decision.patch:
        response["patchType"] = "JSONPatch"
        response["patch"] = _encode(decision.patch)  # bytes become base64
    if decision.warnings:
        response["warnings"] = [f"nvlink-webhook: {notice}" for notice in decision.warnings]
    if decision.denial:
        code = 500 if decision.reason is Reason.INTERNAL_ERROR else 403
        response["status"] = {"code": code, "message": str(decision.denial)}
    return _encode({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})


def _cause(error: Exception) -> str:
    return "it is nested too deeply" if isinstance(error, RecursionError) else printable(str(error)[:300])
