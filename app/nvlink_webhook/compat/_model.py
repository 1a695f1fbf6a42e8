"""Released forms of findings, Events, views of a Pod, gangs and patches."""

from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec import Struct

from nvlink_webhook.compat._stand_in import stand_in_for
from nvlink_webhook.compat._views import joined
from nvlink_webhook.config.flags import decode_config_map
from nvlink_webhook.config.resolution import WorkloadConfig, resolve
from nvlink_webhook.model import _events, _full_pod, names
from nvlink_webhook.model._events import Subject
from nvlink_webhook.model._findings import Finding, Severity, warning
from nvlink_webhook.model._full_pod import FullPod
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.objects import ConfigMap, View
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.policy import _decision, _patch
from nvlink_webhook.policy._decision import Reason
from nvlink_webhook.policy._gangs import GangId, GangPlace, gang_place
from nvlink_webhook.policy._patch import Operation, PodChanges
from nvlink_webhook.policy.cliques import Intent
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.sharing import _rules
from nvlink_webhook.workloads.interface import Size


@stand_in_for(Finding)
def Notice(code: Code, message: str, remedy: str) -> Finding:
    return warning(code, message, remedy)


def from_notice(severity: Severity, subject: str, notice: Finding) -> Finding:
    return notice.about(subject, severity)


@stand_in_for(_events.Event)
def PlannedEvent(about: Subject, reason: Code, message: str, warning: bool = False, topic: str = "") -> _events.Event:
    return _events.Event(about, Finding("warning" if warning else "info", reason, "", message, ""), topic)


@dataclass(frozen=True)
class RecordedEvent:
    namespace: str
    about: dict[str, Any]
    reason: str
    message: str
    warning: bool = False


def from_config_maps(found: Iterable[ConfigMap | None]) -> WorkloadConfig:
    return resolve({each.metadata.name: decode_config_map(each) for each in found if each})


@stand_in_for(_full_pod.AffinityTerm)
def AffinityTerm(label_selector: Any = None, namespaces: Any = None, namespace_selector: Any = None) -> Any:
    return _full_pod.AffinityTerm(label_selector, "", namespaces, namespace_selector)


class RequiredAffinity(View, frozen=True):
    spec: _full_pod._Spec = _full_pod._Spec()

    @property
    def terms(self) -> tuple[_full_pod.AffinityTerm, ...]:
        return FullPod(spec=self.spec).attracted_by


@stand_in_for(GangId)
def GangKey(namespace: str, name: str) -> GangId:
    return GangId.named(namespace, name)


class Belonging(NamedTuple):
    gang: str
    intent: Intent
    part: str
    size: Size
    ours_to_place: bool
    is_unit: bool = False
    in_a_set: bool = False


def as_belonging(place: GangPlace | None) -> Belonging | None:
    if place is None:
        return None
    _, intent, owner, size, ours_to_place, is_unit, in_a_set, *_ = place
    return Belonging(place.gang.name, intent, owner, size, ours_to_place, is_unit, in_a_set)


def as_place(namespace: str, belonging: Belonging | None) -> GangPlace | None:
    return GangPlace(GangId.named(namespace, belonging.gang), *belonging[1:]) if belonging else None


def belonging_of(pod: Pod, gpus: int, policy: Policy) -> Belonging | None:
    return as_belonging(gang_place(pod, gpus, policy))


class ChannelClaim(Struct, frozen=True):
    name: str
    template: str
    containers: Set[str]
    seat: _rules.Seat | None = None


class Placement(Struct, frozen=True):
    partition: str
    required: bool
    claim: ChannelClaim | None
    gated: bool = False


def as_changes(placement: Placement) -> PodChanges:
    old = placement.claim
    seat = old.seat if old else None
    claim = _patch.ChannelClaim(old.name, old.template, old.containers, seat.share if seat else None) if old else None
    ticket = ((names.SEAT_ANNOTATION, seat.ticket),) if seat else ()
    return PodChanges(placement.partition, placement.required, claim, placement.gated, ticket)


def as_placement(changes: PodChanges) -> Placement:
    new, ticket = changes.claim, dict(changes.annotations).get(names.SEAT_ANNOTATION, "")
    seat = _rules.Seat(new.existing, ticket) if new and new.existing else None
    claim = ChannelClaim(new.name, new.template, new.containers, seat) if new else None
    return Placement(changes.partition, changes.required, claim, changes.gated)


def operations(pod: Pod, placement: Placement) -> list[Operation]:
    return _patch.operations(pod, as_changes(placement))


@stand_in_for(_decision.Decision)
def Decision(
    reason: Reason, patch: Any = (), domain: Any = None, warnings: Any = (), denial: Any = None, placement: Any = None
) -> _decision.Decision:
    is_small = any(each.code is Code.SUB_NODE_CLAIM for each in warnings)
    return _decision.Decision(reason, patch, domain, warnings, denial, placement and as_changes(placement), is_small)


def is_candidate(decision: _decision.Decision) -> bool:
    claim = decision.changes.claim if decision.changes else None
    return decision.is_small and not (claim and claim.existing)


def obstacle(pod: Pod, demands: Any, policy: Policy, shared_volumes: Set[str] = frozenset()) -> str | None:
    return _rules.obstacle(joined(pod, demands), policy, shared_volumes)
