"""One Pod template of the input, with the webhook's decision on it."""

from typing import NamedTuple

from nvlink_webhook.model.claims import Resolved
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.policy.cliques import Belonging
from nvlink_webhook.policy.decision import Decision
from nvlink_webhook.policy.gpus import GpuUse
from nvlink_webhook.workloads.interface import Workload


class Decided(NamedTuple):
    name: str
    """The object that holds the template, as Kind/name."""
    namespace: str
    workload: Workload
    pod: Pod
    claims: Resolved
    decision: Decision
    gpus: int
    brings_channel: bool
    belonging: Belonging | None
    use: GpuUse

    @property
    def pods(self) -> int:
        """How many Pods are made from the template."""
        return max(0, self.workload.replicas) * max(0, self.workload.copies) * max(0, self.workload.gangs)

    @property
    def subject(self) -> str:
        return f"{self.name} ({self.workload.role})" if self.workload.role else self.name
