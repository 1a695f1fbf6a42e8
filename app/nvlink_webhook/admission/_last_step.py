"""The place at which an addition joins the webhook."""

from typing import Protocol

import msgspec
from prometheus_client import Counter

from nvlink_webhook.admission import review
from nvlink_webhook.model._full_pod import FullPod
from nvlink_webhook.model.objects import View
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.policy._decision import Decision

SEATS = Counter("nvlink_webhook_seats", "Reviews of Pods smaller than a node, by their claim.", ["claim"])
"""Sharing counts these. It is here so that every webhook exports it, also one that never imports sharing."""
for _claim in ("shared", "own"):
    SEATS.labels(_claim)


class _Request(View, frozen=True):
    object: FullPod


class _Review(View, frozen=True):
    request: _Request


class LastStep(Protocol):
    """Amends the decision on a Pod before it is sent. With sharing on, this gives a small Pod its seat."""

    async def offer(self, request: review.Request, pod: Pod, decision: Decision) -> Decision: ...


def full_pod_of(request: review.Request) -> FullPod | None:
    """The full view of the Pod under review. None if the further fields are malformed."""
    try:
        return msgspec.json.decode(request.body, type=_Review).request.object
    except (ValueError, RecursionError):
        return None
