"""What the cluster's operator chooses."""

from dataclasses import dataclass
from typing import Literal

from nvlink_webhook.policy import names

CpuPodAffinity = Literal["auto", "always", "never"]
DomainScope = Literal["namespace", "gang"]
SubNodePods = Literal["claim", "skip"]


@dataclass(frozen=True, slots=True)
class Policy:
    require_config: bool = False
    cpu_pod_affinity: CpuPodAffinity = "auto"
    gpu_resources: tuple[str, ...] = names.GPU_RESOURCES
    gpu_device_classes: tuple[str, ...] = names.GPU_DEVICE_CLASSES
    gpus_per_node: int = 4
    sub_node_pods: SubNodePods = "claim"
    domain_scope: DomainScope = "namespace"
    gang_labels: tuple[str, ...] = ()
