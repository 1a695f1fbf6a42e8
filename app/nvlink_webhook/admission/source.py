"""Where the webhook learns about a namespace."""

from typing import Protocol

from nvlink_webhook.policy.config import WorkloadConfig


class Source(Protocol):
    async def config(self, namespace: str) -> WorkloadConfig: ...
