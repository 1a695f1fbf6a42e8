"""The released views of a Pod's further fields, which `FullPod` has replaced."""

from typing import Any

import msgspec
from msgspec import Raw

from nvlink_webhook.admission import review
from nvlink_webhook.admission._last_step import full_pod_of
from nvlink_webhook.inspection._snapshot import read_pod
from nvlink_webhook.model._full_pod import FullPod
from nvlink_webhook.model._taints import Taint
from nvlink_webhook.model.objects import View
from nvlink_webhook.model.pod import Gate, Pod, PodAffinity, Quantity, Resources
from nvlink_webhook.model.scheduling import Condition


class _Affinity(View, frozen=True):
    pod_anti_affinity: PodAffinity | None = None


class _Scheduling(View, frozen=True):
    affinity: _Affinity | None = None
    node_selector: dict[str, str] | None = None
    tolerations: tuple[Taint, ...] = ()
    scheduling_gates: tuple[Gate, ...] = ()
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


def joined(pod: Pod, scheduling: PodScheduling) -> FullPod:
    """The full view, from the two that it has replaced. Where both have a field, the small one counts."""

    def over(base: Any, top: Any) -> Any:
        if isinstance(base, dict) and isinstance(top, dict):
            return base | {key: over(base.get(key), value) for key, value in top.items()}
        if isinstance(base, tuple) and isinstance(top, tuple) and len(base) == len(top):
            return tuple(map(over, base, top))
        return base if top is None else top

    return msgspec.convert(over(msgspec.to_builtins(scheduling), msgspec.to_builtins(pod)), FullPod)


def further_fields(pod: FullPod) -> PodDemands:
    def without_nulls(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: without_nulls(item) for key, item in value.items() if item is not None}
        return tuple(map(without_nulls, value)) if isinstance(value, tuple) else value

    return msgspec.convert(without_nulls(msgspec.to_builtins(pod)), PodDemands)


def read_scheduling(raw: Raw) -> PodDemands:
    return further_fields(read_pod(raw))


def demands_of(request: review.Request) -> PodDemands | None:
    pod = full_pod_of(request)
    return further_fields(pod) if pod else None
