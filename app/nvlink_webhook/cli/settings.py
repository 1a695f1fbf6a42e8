"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, StringConstraints

from nvlink_webhook.cli.options import CommaSeparated, Settings
from nvlink_webhook.kube.transport import own_namespace
from nvlink_webhook.policy import names
from nvlink_webhook.policy.settings import CpuPodAffinity, Policy
from nvlink_webhook.runtime.logs import LogFormat, LogLevel

Port = Annotated[int, Field(ge=0, le=65535)]
Name = Annotated[str, StringConstraints(pattern=r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$")]


class ClusterSettings(Settings):
    kubeconfig: Path | None = None
    """Kubeconfig file. Without it: the Pod's service account, else $KUBECONFIG or ~/.kube/config."""
    context: str | None = None
    """Context in the kubeconfig."""


class DaemonSettings(ClusterSettings):
    host: str = "127.0.0.1"
    """Address to listen on."""
    health_port: Port = 8080
    """Plain HTTP port for /healthz, /readyz and /metrics."""
    namespace: Name = own_namespace() or names.PRODUCT
    """Our own namespace, which holds the Lease and the certificate Secret. In a Pod, it defaults to the Pod's."""
    watch_namespaces: CommaSeparated[Name] = ()
    """Work in these namespaces only, so that Roles can replace most of the ClusterRoles."""
    watch_silence: float = Field(90, gt=0)
    """Seconds of silence after which a watch counts as dead."""
    log_level: LogLevel = "info"
    """info shows state changes and denials; debug also each decision and no-op."""
    log_format: LogFormat = "auto"
    """auto is console on a terminal, else json."""


class PolicySettings(Settings):
    require_config: bool = False
    """Deny Pods in a namespace that has neither ConfigMap, as NVCA does."""
    cpu_pod_affinity: CpuPodAffinity = "auto"
    """Whether Pods without GPUs get the label and affinity. auto: where nvcf-miniservice-metadata exists."""
    gpu_resources: CommaSeparated[str] = names.GPU_RESOURCES
    """Resource names that mean a GPU; * matches anything."""

    def policy(self) -> Policy:
        return Policy(**{name: getattr(self, name) for name in PolicySettings.model_fields})
