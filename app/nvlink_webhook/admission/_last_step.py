"""The place at which an addition joins the webhook."""

from typing import Protocol

from nvlink_webhook.admission import review
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.policy._decision import Decision


class LastStep(Protocol):
    """Amends the decision on a Pod before it is sent. With sharing on, this gives a small Pod its seat."""

    async def offer(self, request: review.Request, pod: Pod, decision: Decision) -> Decision: ...
