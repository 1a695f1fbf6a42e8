"""Where the webhook learns about a namespace."""

from typing import Protocol

from nvlink_webhook.policy.claims import Resolved
from nvlink_webhook.policy.config import WorkloadConfig
from nvlink_webhook.policy.decision import Decision
from nvlink_webhook.policy.pod import Pod
from nvlink_webhook.policy.rules import decide
from nvlink_webhook.policy.settings import Policy


class Source(Protocol):
    async def config(self, namespace: str) -> WorkloadConfig: ...

    async def claims(self, namespace: str, pod: Pod) -> Resolved: ...


async def consult(source: Source, pod: Pod, namespace: str, policy: Policy) -> Decision:
    """Fetch what the rules need, and apply them."""
    config = await source.config(namespace)
    claims = await source.claims(namespace, pod) if pod.spec.resource_claims and not config.opted_out else {}
    return decide(pod, namespace, config, claims, policy)
