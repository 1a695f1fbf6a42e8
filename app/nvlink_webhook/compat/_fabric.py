"""Released forms of the records of Pods and nodes, and of the questions about them."""

import itertools
import math
from collections.abc import Iterable, Iterator, Set
from dataclasses import replace
from typing import Any, Protocol

import msgspec
from msgspec import Raw

from nvlink_webhook.compat._model import Belonging, as_place
from nvlink_webhook.compat._stand_in import stand_in_for
from nvlink_webhook.compat._views import joined
from nvlink_webhook.fabric import _index, _verdict
from nvlink_webhook.fabric._claims import Asked, ClaimRecord, claim_record, with_resolved_claims
from nvlink_webhook.fabric._devices import Device, Offer, offered_by
from nvlink_webhook.fabric._imex import faults_of
from nvlink_webhook.fabric._inquiry import Fault, Inquiry
from nvlink_webhook.fabric._matching import UNKNOWN, Constraints, is_short, own_constraints, selects
from nvlink_webhook.fabric._needs import CHANNEL, ONE, Needs
from nvlink_webhook.fabric._nodes import ELSEWHERE, Host, host_record
from nvlink_webhook.fabric._pods import PodRecord, record_of, salvaged
from nvlink_webhook.fabric._sharers import Sharing
from nvlink_webhook.fabric._sizes import Sizes
from nvlink_webhook.fabric._unmodelled import Unmodelled
from nvlink_webhook.fabric._usage import NodeUse, node_uses
from nvlink_webhook.kube._api import decode
from nvlink_webhook.model import names
from nvlink_webhook.model._bare_pod import BarePod
from nvlink_webhook.model._findings import Finding
from nvlink_webhook.model._full_pod import FullPod
from nvlink_webhook.model._timing import SETTLE
from nvlink_webhook.model.claims import Resolved
from nvlink_webhook.model.objects import Owner
from nvlink_webhook.model.pod import LabelSelector, Pod, PodClaim, PodSpec
from nvlink_webhook.model.scheduling import AllocatedClaim, Node, ResourceSlice
from nvlink_webhook.placement import _planner
from nvlink_webhook.placement._planner import ReleasePlan
from nvlink_webhook.placement._steering import Made
from nvlink_webhook.placement._timers import Timers
from nvlink_webhook.policy._gangs import GangId
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.sharing._steering import ShareAdvice

_UNNAMED = Asked(is_modelled=False)


@stand_in_for(PodRecord)
def Member(
    namespace: str,
    name: str,
    needs: Needs,
    node: str | None = None,
    gpus: int = 0,
    has_channel: bool = False,
    has_claims: bool = False,
    uid: str = "",
    belonging: Belonging | None = None,
    template: str | None = None,
    claim: str | None = None,
    pin: str | None = None,
    gated: bool = False,
    other_gates: tuple[str, ...] = (),
    unschedulable: bool = False,
    terminating: bool = False,
    changed: float = 0,
    owner: Owner | None = None,
    revision: str = "",
    follows_others: bool = False,
    sharing: Sharing | None = None,
) -> PodRecord:
    alike = {key: value for key, value in locals().items() if key not in ("has_claims", "belonging", "follows_others")}
    templates = (template or "",) if has_claims else ()
    return PodRecord(
        **alike, templates=templates, place=as_place(namespace, belonging), unmodelled=Unmodelled(follows_others)
    )


@stand_in_for(PodRecord)
def Claimant(
    name: str,
    uid: str = "",
    templates: tuple[str, ...] = (),
    claims: tuple[str, ...] = (),
    awaited: tuple[str, ...] = (),
    woken_for: str | None = None,
    created: str = "",
    bound: bool = False,
    terminating: bool = False,
    has_controller: bool = False,
    gpus: int = 0,
    generated: tuple[tuple[str, str], ...] = (),
    incomplete: bool = False,
    added_claim: PodClaim | None = None,
    in_a_share: bool = False,
) -> PodRecord:
    alike = {key: value for key, value in locals().items() if key not in ("bound", "has_controller", "in_a_share")}
    owner, sharing = Owner(controller=True) if has_controller else None, Sharing("") if in_a_share else None
    return PodRecord(**alike, node="unknown" if bound else None, owner=owner, sharing=sharing)


def member_of(
    pod: Pod, scheduling: Any, claims: Resolved, policy: Policy, *, in_full: bool = False
) -> PodRecord | None:
    record = record_of(joined(pod, scheduling), policy, in_full=in_full)
    return record and with_resolved_claims(record, claims, policy)


def claimant(pod: Pod, policy: Policy) -> PodRecord | None:
    record = record_of(msgspec.convert(msgspec.to_builtins(pod), FullPod), policy)
    return record if record and record.has_claims else None


def salvage_pod(raw: Raw, policy: Policy) -> PodRecord | None:
    record = salvaged(decode(raw, BarePod))
    return record if record and record.has_claims else None


def owner_of(member: PodRecord) -> dict[str, str]:
    about = member.addressee
    return {"apiVersion": about.api_version, "kind": about.kind, "name": about.name, "uid": about.uid}


def host_of(node: Node, policy: Policy) -> Host | None:
    """Callers did not have to give a Node its limit of Pods, so a missing one is Kubernetes' default."""
    host = host_record(node, policy)
    return None if host is ELSEWHERE else replace(host, allocatable={"pods": 110 * ONE, **host.allocatable})


@stand_in_for(ClaimRecord)
def Held(devices: Iterable[tuple[str, str]], domain_uid: str | None = None, terminating: bool = False) -> ClaimRecord:
    """Each device was only a node and a kind, so they are numbered here."""
    numbered: list[tuple[str, Device]] = []
    for node, kind in devices:
        number = sum(each.resource == kind for _, each in numbered)
        driver, name = (names.CHANNEL_DRIVER, "channel-0") if kind == CHANNEL else ("gpu.nvidia.com", f"gpu-{number}")
        numbered.append((node, Device(driver, name, kind)))
    return ClaimRecord(tuple(numbered), domain_uid, terminating, _UNNAMED)


class Fabric(_index.Fabric):
    """It also takes what `Held` makes, in which no device has a name of its own."""

    def put_claim(self, namespace: str, name: str, held: ClaimRecord | None) -> set[GangId]:
        gangs = super().put_claim(namespace, name, None)
        if held and held.asked is _UNNAMED:
            taken, devices = {each for claim in self.claims.values() for each in claim.devices}, []
            for node, device in held.devices:
                numbered = (device._replace(name=f"{device.name.partition('-')[0]}-{n}") for n in itertools.count())
                devices.append(next((node, each) for each in numbered if (node, each) not in taken))
                taken.add(devices[-1])
            held = held._replace(devices=tuple(devices))
        return gangs | super().put_claim(namespace, name, held)

    def put_slice(self, name: str, offered: Offer | ClaimRecord | None) -> set[GangId]:
        if isinstance(offered, ClaimRecord):
            devices = offered.devices
            offered = Offer(devices[0][0], tuple(device for _, device in devices)) if devices else None
        return super().put_slice(name, offered)


class Cluster(Protocol):
    nodes: list[Node]
    slices: list[ResourceSlice]
    claims: list[AllocatedClaim]

    def pods(self) -> Iterable[tuple[Pod, Resolved]]: ...


def gpu_nodes(snapshot: Cluster, policy: Policy) -> list[NodeUse]:
    fabric = Fabric(policy.gpus_per_node, slices_known=True, gpu_classes=policy.gpu_device_classes)
    for node in snapshot.nodes:
        fabric.put_node(node.metadata.name, host_record(node, policy, in_full=True))
    for each in snapshot.slices:
        fabric.put_slice(each.metadata.name, offered_by(each, policy))
    for claim in snapshot.claims:
        fabric.put_claim(claim.metadata.namespace, claim.metadata.name, claim_record(claim, policy))
    for pod, claims in snapshot.pods():
        record = record_of(msgspec.convert(msgspec.to_builtins(pod), FullPod), policy, in_full=True)
        fabric.put_pod(
            pod.metadata.namespace, pod.metadata.name, record and with_resolved_claims(record, claims, policy)
        )
    return node_uses(fabric)


def constraints_of(pod: Pod, scheduling: Any) -> Constraints:
    found = own_constraints(joined(pod, scheduling))
    return found if is_short(found) else UNKNOWN


def may_use(pod: Pod, scheduling: Any, node: Node) -> bool:
    whole = joined(pod, scheduling)
    pin = (whole.spec.node_selector or {}).get(names.CLIQUE_LABEL)
    return pin in (None, node.clique) and host_record(node, Policy(), in_full=True).admits(own_constraints(whole))


def follows_other_pods(pod: Pod) -> bool:
    terms = msgspec.convert(msgspec.to_builtins(pod), FullPod).attracted_by
    return not all(selects(term.label_selector or LabelSelector(), pod.metadata.labels or {}) for term in terms)


def avoids_more_than_a_node(scheduling: Any) -> bool:
    terms = joined(Pod(spec=PodSpec()), scheduling).repelled_by
    return any(term.topology_key != names.HOSTNAME_LABEL for term in terms)


def plan_releases(
    fabric: _index.Fabric,
    sizes: Sizes,
    timers: Timers,
    now: float,
    wait: float | None,
    made: Made | None = None,
    unsized: Set[GangId] = frozenset(),
) -> ReleasePlan:
    return _planner.plan_releases(fabric, sizes, timers, now, wait, made, unsized, advice=ShareAdvice)


@stand_in_for(_verdict.Verdict)
def Verdict(
    health: Any, bound: int, waiting: int, cliques: Any, idle_gpus: int, notices: Any, settles_at: float, stalls_at: Any
) -> _verdict.Verdict:
    faults = tuple(map(Fault, notices))
    return _verdict.Verdict(health, bound, waiting, cliques, idle_gpus, faults, settles_at, stalls_at)


def judge(
    key: GangId, fabric: _index.Fabric, sizes: Sizes, now: float, settle: float = SETTLE, owed: Set[str] = frozenset()
) -> _verdict.Verdict | None:
    return _verdict.judge(key, fabric, sizes, Inquiry(now, settle), owed)


def channel_faults(member: PodRecord, fabric: _index.Fabric, *, settled: bool) -> Iterator[Finding]:
    inquiry = Inquiry(math.inf if settled else -math.inf)
    return (fault.finding for fault in faults_of(member, fabric, inquiry, settled=settled))
