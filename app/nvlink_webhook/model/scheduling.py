"""Views of what decides where a Pod runs: Nodes, their devices, allocated claims, domains and volumes."""

from nvlink_webhook.model import names
from nvlink_webhook.model._taints import Taint
from nvlink_webhook.model.claims import ResourceClaim
from nvlink_webhook.model.objects import ComputeDomain, Object, View
from nvlink_webhook.model.pod import Quantity


class Condition(View, frozen=True):
    type: str = ""
    status: str = ""
    message: str = ""
    reason: str = ""
    last_transition_time: str | None = None


class _NodeSpec(View, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class _NodeInfo(View, frozen=True):
    kubelet_version: str = ""


class _NodeStatus(View, frozen=True):
    allocatable: dict[str, Quantity] | None = None
    conditions: tuple[Condition, ...] | None = None
    node_info: _NodeInfo = _NodeInfo()


class Node(Object, frozen=True):
    spec: _NodeSpec = _NodeSpec()
    status: _NodeStatus = _NodeStatus()

    @property
    def clique(self) -> str | None:
        return self.metadata.label(names.CLIQUE_LABEL)

    @property
    def ready(self) -> bool:
        return self.readiness.status == "True"

    @property
    def readiness(self) -> Condition:
        return next((each for each in self.status.conditions or () if each.type == "Ready"), Condition())


class _Named(View, frozen=True):
    name: str = ""
    uid: str = ""


class _Attribute(View, frozen=True):
    string: str | None = None


class _Details(View, frozen=True):
    attributes: dict[str, _Attribute] | None = None
    taints: tuple[Taint, ...] | None = None


class _Device(_Details, frozen=True):
    """One device of a slice. The v1beta1 API keeps its details under `basic`, and later versions on the device."""

    name: str = ""
    basic: _Details | None = None


class _Pool(View, frozen=True):
    generation: int = 0


class _SliceSpec(View, frozen=True):
    driver: str = ""
    node_name: str = ""
    devices: tuple[_Device, ...] | None = None
    pool: _Pool = _Pool()


class ResourceSlice(Object, frozen=True):
    spec: _SliceSpec = _SliceSpec()


class _Allocated(View, frozen=True):
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool | None = None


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


class _Access(View, frozen=True):
    access_modes: tuple[str, ...] = ()
    volume_name: str = ""


class VolumeClaim(Object, frozen=True):
    spec: _Access = _Access()

    @property
    def is_for_many_nodes(self) -> bool:
        return not {"ReadWriteMany", "ReadOnlyMany"}.isdisjoint(self.spec.access_modes)
