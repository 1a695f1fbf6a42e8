"""Views of what decides where a Pod runs: Nodes, their devices, allocated claims, and more of the Pod."""

from typing import Any

from nvlink_webhook.model import names
from nvlink_webhook.model.claims import ResourceClaim
from nvlink_webhook.model.objects import ComputeDomain, Object, View
from nvlink_webhook.model.pod import PodAffinity, Quantity, Resources


class Taint(View, frozen=True):
    """A Node's taint, or a Pod's toleration, which has the same fields and an operator."""

    key: str = ""
    value: str = ""
    effect: str = ""
    operator: str = "Equal"


class Condition(View, frozen=True):
    type: str = ""
    status: str = ""
    message: str = ""
    reason: str = ""
    last_transition_time: str | None = None


class _NodeSpec(View, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class _NodeStatus(View, frozen=True):
    allocatable: dict[str, Quantity] | None = None
    conditions: tuple[Condition, ...] | None = None


class Node(Object, frozen=True):
    spec: _NodeSpec = _NodeSpec()
    status: _NodeStatus = _NodeStatus()

    @property
    def clique(self) -> str | None:
        return self.metadata.label(names.CLIQUE_LABEL)

    @property
    def ready(self) -> bool:
        return any(each.type == "Ready" and each.status == "True" for each in self.status.conditions or ())


class _Named(View, frozen=True):
    name: str = ""
    uid: str = ""


class _SliceSpec(View, frozen=True):
    driver: str = ""
    node_name: str = ""
    devices: tuple[_Named, ...] | None = None


class ResourceSlice(Object, frozen=True):
    spec: _SliceSpec = _SliceSpec()


class _Allocated(View, frozen=True):
    driver: str = ""
    pool: str = ""
    device: str = ""


class _AllocatedDevices(View, frozen=True):
    results: tuple[_Allocated, ...] | None = None


class _Allocation(View, frozen=True):
    devices: _AllocatedDevices = _AllocatedDevices()


class _ClaimStatus(View, frozen=True):
    allocation: _Allocation = _Allocation()
    reserved_for: tuple[_Named, ...] = ()


class AllocatedClaim(ResourceClaim, frozen=True):
    status: _ClaimStatus = _ClaimStatus()

    @property
    def devices(self) -> tuple[_Allocated, ...]:
        return self.status.allocation.devices.results or ()


class _Affinity(View, frozen=True):
    pod_anti_affinity: PodAffinity | None = None


class _Scheduling(View, frozen=True):
    affinity: _Affinity | None = None
    node_selector: dict[str, str] | None = None
    tolerations: tuple[Taint, ...] = ()
    scheduling_gates: tuple[_Named, ...] = ()
    overhead: dict[str, Quantity] | None = None
    resources: Resources | None = None


class _Progress(View, frozen=True):
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[dict[str, Any], ...] = ()
    init_container_statuses: tuple[dict[str, Any], ...] = ()


class PodScheduling(View, frozen=True):
    """The fields of a Pod that admission does not need. They are apart from `Pod` to keep that quick to decode."""

    spec: _Scheduling = _Scheduling()
    status: _Progress = _Progress()

    @property
    def ready(self) -> bool:
        return any(each.type == "Ready" and each.status == "True" for each in self.status.conditions)


class DomainNode(View, frozen=True):
    name: str = ""
    status: str = ""


class _DomainStatus(View, frozen=True):
    status: str | None = None
    nodes: tuple[DomainNode | None, ...] | None = None


class ReportedDomain(ComputeDomain, frozen=True):
    """A ComputeDomain with the status that NVIDIA's controller writes."""

    status: _DomainStatus | None = None

    @property
    def driver_status(self) -> str | None:
        """Ready or NotReady. None until the controller has said."""
        return self.status.status if self.status else None


class _Port(View, frozen=True):
    host_port: int = 0


class _Ports(View, frozen=True):
    ports: tuple[_Port, ...] | None = None


class _Spread(View, frozen=True):
    when_unsatisfiable: str = ""


class _VolumeSource(View, frozen=True):
    claim_name: str = ""


class _Volume(View, frozen=True):
    persistent_volume_claim: _VolumeSource | None = None


class _Demands(_Scheduling, frozen=True):
    containers: tuple[_Ports, ...] | None = None
    init_containers: tuple[_Ports, ...] | None = None
    host_network: bool = False
    topology_spread_constraints: tuple[_Spread, ...] | None = None
    volumes: tuple[_Volume, ...] | None = None


class PodDemands(PodScheduling, frozen=True):
    """With the further fields that decide whether a Pod can run on the same node as others."""

    spec: _Demands = _Demands()

    @property
    def volume_claims(self) -> set[str]:
        sources = (each.persistent_volume_claim for each in self.spec.volumes or ())
        return {each.claim_name for each in sources if each}


class _Access(View, frozen=True):
    access_modes: tuple[str, ...] = ()


class VolumeClaim(Object, frozen=True):
    spec: _Access = _Access()

    @property
    def is_for_many_nodes(self) -> bool:
        return not {"ReadWriteMany", "ReadOnlyMany"}.isdisjoint(self.spec.access_modes)
