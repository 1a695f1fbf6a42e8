"""Where the webhook learns about a namespace."""

from collections.abc import Awaitable
from typing import Protocol

from nvlink_webhook.config.resolution import WorkloadConfig
from nvlink_webhook.model.claims import Resolved
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.policy.decision import Decision
from nvlink_webhook.policy.rules import decide
from nvlink_webhook.policy.settings import Policy


class Source(Protocol):
    def config(self, namespace: str) -> Awaitable[WorkloadConfig]: ...

    def claims(self, namespace: str, pod: Pod) -> Awaitable[Resolved]: ...


async def consult(source: Source, pod: Pod, namespace: str, policy: Policy) -> Decision:
    """Fetch what the rules need, and apply them."""
    config = await source.config(namespace)
    claims = await source.claims(namespace, pod) if pod.spec.resource_claims and not config.opted_out else {}
    return decide(pod, namespace, config, claims, policy)
