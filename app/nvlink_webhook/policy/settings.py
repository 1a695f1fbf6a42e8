"""What the cluster's operator chooses."""

from dataclasses import dataclass
from typing import Literal

from nvlink_webhook.policy import names

CpuPodAffinity = Literal["auto", "always", "never"]


@dataclass(frozen=True, slots=True)
class Policy:
    require_config: bool = False
    cpu_pod_affinity: CpuPodAffinity = "auto"
    gpu_resources: tuple[str, ...] = names.GPU_RESOURCES
