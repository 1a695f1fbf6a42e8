"""The full view of a Pod: all that decides where it runs. Admission reads the small one, which is quicker."""

import msgspec

from nvlink_webhook.model._taints import Taint
from nvlink_webhook.model.objects import View
from nvlink_webhook.model.pod import (
    Affinity,
    Container,
    LabelSelector,
    Pod,
    PodAffinity,
    PodAffinityTerm,
    PodSpec,
    PodStatus,
    Quantity,
    Resources,
)
from nvlink_webhook.model.scheduling import Condition


class AffinityTerm(PodAffinityTerm, frozen=True):
    """A term of affinity or anti-affinity to other Pods, with the namespaces in which it looks for them."""

    namespaces: tuple[str, ...] | None = None
    namespace_selector: LabelSelector | None = None


class _PodAffinity(PodAffinity, frozen=True):
    required_during_scheduling_ignored_during_execution: tuple[AffinityTerm, ...] | None = None


class _Affinity(Affinity, frozen=True):
    pod_affinity: _PodAffinity | None = None
    pod_anti_affinity: _PodAffinity | None = None


class ContainerPort(View, frozen=True):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = msgspec.field(name="hostIP", default="")
    protocol: str = ""


class _Container(Container, frozen=True):
    ports: tuple[ContainerPort, ...] | None = None


class _Spread(View, frozen=True):
    when_unsatisfiable: str = ""


class _VolumeSource(View, frozen=True):
    claim_name: str = ""


class _Volume(View, frozen=True):
    persistent_volume_claim: _VolumeSource | None = None
    ephemeral: View | None = None
    iscsi: View | None = None
    rbd: View | None = None
    aws_elastic_block_store: View | None = None
    gce_persistent_disk: View | None = None


class _Spec(PodSpec, frozen=True):
    containers: tuple[_Container, ...] | None = None
    init_containers: tuple[_Container, ...] | None = None
    affinity: _Affinity | None = None
    tolerations: tuple[Taint, ...] | None = None
    overhead: dict[str, Quantity] | None = None
    resources: Resources | None = None
    priority: int | None = None
    restart_policy: str | None = None
    host_network: bool | None = None
    topology_spread_constraints: tuple[_Spread, ...] | None = None
    volumes: tuple[_Volume, ...] | None = None


class _Waiting(View, frozen=True):
    reason: str = ""


class _ContainerState(View, frozen=True):
    waiting: _Waiting | None = None


class _ContainerStatus(View, frozen=True):
    name: str = ""
    state: _ContainerState = _ContainerState()
    resources: Resources | None = None
    """What it runs with. During a resize in place, this differs from the spec."""


class _Status(PodStatus, frozen=True):
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[_ContainerStatus, ...] = ()
    init_container_statuses: tuple[_ContainerStatus, ...] = ()
    nominated_node_name: str = ""


_NO_STATUS = _Status()
_PREPARING = ("", "ContainerCreating", "PodInitializing")


class FullPod(Pod, frozen=True, kw_only=True):
    spec: _Spec
    status: _Status | None = None

    @property
    def progress(self) -> _Status:
        """Its status, or an empty one."""
        return self.status or _NO_STATUS

    def condition(self, kind: str) -> Condition:
        """The condition of that type, or an empty one."""
        return next((each for each in self.progress.conditions if each.type == kind), Condition())

    @property
    def ready(self) -> bool:
        return self.condition("Ready").status == "True"

    @property
    def waiting_for(self) -> str:
        """The reason that the kubelet gives for a container that does not run, such as ImagePullBackOff."""
        statuses = (*self.progress.init_container_statuses, *self.progress.container_statuses)
        return next((each.state.waiting.reason for each in statuses if each.state.waiting), "")

    @property
    def has_started(self) -> bool:
        return self.progress.phase not in ("", "Pending")

    @property
    def runs_to_completion(self) -> bool:
        return self.spec.restart_policy in ("Never", "OnFailure")

    @property
    def is_prepared(self) -> bool:
        """Whether the kubelet has prepared its claims. It does so before it makes the sandbox or pulls an image."""
        return (
            self.has_started
            or self.condition("PodReadyToStartContainers").status == "True"
            or self.waiting_for not in _PREPARING
            or any(each.state.waiting is None for each in self.progress.init_container_statuses)
        )

    @property
    def attracted_by(self) -> tuple[AffinityTerm, ...]:
        """The terms of its required affinity to other Pods."""
        return _required(self.spec.affinity.pod_affinity if self.spec.affinity else None)

    @property
    def repelled_by(self) -> tuple[AffinityTerm, ...]:
        """The terms of its required anti-affinity to other Pods."""
        return _required(self.spec.affinity.pod_anti_affinity if self.spec.affinity else None)

    @property
    def has_strict_spread(self) -> bool:
        return any(each.when_unsatisfiable == "DoNotSchedule" for each in self.spec.topology_spread_constraints or ())

    @property
    def host_ports(self) -> list[ContainerPort]:
        """The ports that it takes on its node. The API server turns each port on the host's network into one."""
        sidecars = (each for each in self.spec.init_containers or () if each.restart_policy == "Always")
        ports = (port for each in (*sidecars, *(self.spec.containers or ())) for port in each.ports or ())
        return [port for port in ports if port.host_port or self.spec.host_network]

    @property
    def volume_claims(self) -> set[str]:
        sources = (each.persistent_volume_claim for each in self.spec.volumes or ())
        return {each.claim_name for each in sources if each}

    @property
    def has_own_disk(self) -> bool:
        """Whether it has a volume that the scheduler minds, other than a PersistentVolumeClaim that it names."""
        return any(
            each.ephemeral or each.iscsi or each.rbd or each.aws_elastic_block_store or each.gce_persistent_disk
            for each in self.spec.volumes or ()
        )


def _required(affinity: _PodAffinity | None) -> tuple[AffinityTerm, ...]:
    return (affinity and affinity.required_during_scheduling_ignored_during_execution) or ()
