"""AdmissionReview v1 on the wire."""

from typing import Annotated, Generic, Literal, TypeVar

import msgspec
from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from nvlink_webhook.errors import Error
from nvlink_webhook.model._text import printable
from nvlink_webhook.model.objects import View
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.policy._decision import Decision, Reason, deny

T = TypeVar("T")


class ReviewError(Error):
    """The body is not an AdmissionReview that we can answer."""


class UnreadableError(ReviewError):
    """The body is either not JSON, or JSON that can be read only after `kube.repair` has mended it."""


class Request(Struct, frozen=True, gc=False):
    """What the webhook needs of one review."""

    uid: str
    namespace: str
    subject: Pod | Decision
    """The Pod that is being created; for anything else, the answer."""
    dry_run: bool = False
    body: bytes = b""


class _Kind(View, frozen=True):
    group: str = ""
    kind: str = ""


class _Request(View, Generic[T], frozen=True):
    uid: Annotated[str, Meta(min_length=1)]
    kind: _Kind
    operation: str
    namespace: str = ""
    sub_resource: str | None = None
    dry_run: bool | None = None
    object: T | UnsetType = UNSET


class _Review(View, Generic[T], frozen=True):
    api_version: Literal["admission.k8s.io/v1"]
    kind: Literal["AdmissionReview"]
    request: _Request[T]


_POD = _Kind("", "Pod")
_with_pod = msgspec.json.Decoder(_Review[Pod]).decode
_with_anything = msgspec.json.Decoder(_Review[Raw]).decode
_encode = msgspec.json.Encoder().encode


def parse(body: bytes) -> Request:
    """Read a review, in one pass if it is of a Pod. If that fails, a second tells a bad review from a bad Pod."""
    fault = None
    request: _Request[Pod] | _Request[Raw]
    try:
        request = _with_pod(body).request
    except (ValueError, RecursionError) as first:
        fault = f"request.object is not a Pod: {_cause(first)}"
        try:
            request = _with_anything(body).request
        except (ValueError, RecursionError) as error:
            kind = ReviewError if isinstance(error, msgspec.ValidationError) else UnreadableError
            raise kind(f"the body is not an admission.k8s.io/v1 AdmissionReview: {_cause(error)}") from None
    subject: Pod | Decision
    if request.operation != "CREATE" or request.kind != _POD or request.sub_resource:
        subject = Decision(Reason.NOT_POD_CREATE)
    elif isinstance(request.object, Pod) and request.namespace:
        subject = request.object
    else:
        subject = deny(
            Reason.INVALID_POD, fault or "request.object or request.namespace is missing", "correct the request"
        )
    return Request(request.uid, request.namespace, subject, request.dry_run is True, body)


class _Response(View, frozen=True, omit_defaults=True):
    uid: str
    allowed: bool
    audit_annotations: dict[str, str]
    patch_type: str | None = None
    patch: bytes | None = None
    """The JSONPatch, which is sent as base64."""
    warnings: list[str] | None = None
    status: dict[str, object] | None = None


def respond(uid: str, decision: Decision) -> bytes:
    audit: dict[str, str] = {"reason": decision.reason}
    if decision.domain:
        audit["domain"] = decision.domain.name
    patch = _encode(decision.patch) if decision.patch else None
    warnings = [f"nvlink-webhook: {notice}" for notice in decision.warnings] if decision.warnings else None
    status: dict[str, object] | None = None
    if decision.denial:
        status = {"code": 500 if decision.reason is Reason.INTERNAL_ERROR else 403, "message": str(decision.denial)}
    response = _Response(uid, status is None, audit, "JSONPatch" if patch else None, patch, warnings, status)
    return b'{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":%b}' % _encode(response)


def _cause(error: Exception) -> str:
    return "it is nested too deeply" if isinstance(error, RecursionError) else printable(str(error)[:300])
