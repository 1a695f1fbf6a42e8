"""What placement knows about a Pod: what it needs of a node, where it is, and which gang it is in."""

import functools
import math
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, TypeVar

from nvlink_webhook.model import domains, names
from nvlink_webhook.model.claims import CHANNEL, Resolved
from nvlink_webhook.model.objects import LONGEST_NAME, Metadata, Owner
from nvlink_webhook.model.pod import NodeSelectorTerm, Pod, Quantity, Requirement
from nvlink_webhook.model.scheduling import PodScheduling
from nvlink_webhook.placement.matching import (
    Constraints,
    avoids_more_than_a_node,
    constraints_of,
    follows_other_pods,
    is_small,
)
from nvlink_webhook.policy.cliques import Belonging, belonging_of
from nvlink_webhook.policy.gpus import amount, gpu_use
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.workloads.registry import is_replaced_at_no_cost

CLAIMED_GPUS = "GPUs through DRA"
"""Stands among the resource names for the GPUs that a node publishes as devices, and a Pod takes by a claim."""
_MOST_RESOURCES = 16
_MOST_GATES = 16

T = TypeVar("T")
Amounts = tuple[tuple[str, int], ...]
"""Resource names, each with an amount in thousandths."""


class Needs(NamedTuple):
    """What a Pod asks of a node. Pods made from one template share one of these."""

    requests: Amounts
    constraints: Constraints


def total_of(pods: Iterable[Needs]) -> Counter[str]:
    total: Counter[str] = Counter()
    for each in pods:
        total.update(dict(each.requests))
    return total


def together(pods: Sequence[Needs]) -> Needs:
    """What a gang's Pods in one share ask of their node. The first stands for all in its constraints."""
    return Needs(tuple(sorted(total_of(pods).items())), pods[0].constraints)


class GangKey(NamedTuple):
    namespace: str
    name: str


class Sharing(NamedTuple):
    """What is kept of a Pod that sits in a share."""

    share: str
    steer: Requirement | None = None
    node_terms: tuple[NodeSelectorTerm, ...] = ()
    """While it is gated, its whole required node affinity, to which a steer is added."""
    is_replaceable: bool = False
    seated_in: str | None = None
    """The clique that its ticket names."""


@dataclass(frozen=True, slots=True)
class Member:
    """An unfinished Pod. One that is in no gang only takes room on its node."""

    namespace: str
    name: str
    needs: Needs
    node: str | None = None
    gpus: int = 0
    has_channel: bool = False
    has_claims: bool = False
    uid: str = ""
    belonging: Belonging | None = None
    template: str | None = None
    """The template of the domain that it claims. Another's domain is seen only where the claims are resolved."""
    claim: str | None = None
    """The ResourceClaim that has been made for it from that template."""
    pin: str | None = None
    """The clique in its nodeSelector."""
    gated: bool = False
    """Whether it is behind our gate."""
    other_gates: tuple[str, ...] = ()
    unschedulable: bool = False
    """The scheduler has tried, and found no node."""
    terminating: bool = False
    changed: float = 0
    """When it was created or bound, whichever is later, in seconds since 1970."""
    owner: Owner | None = None
    revision: str = ""
    follows_others: bool = False
    """Where it may go depends on other Pods, by required affinity or anti-affinity that a pin could contradict."""
    sharing: Sharing | None = None

    @property
    def gang(self) -> GangKey | None:
        return GangKey(self.namespace, self.belonging.gang) if self.belonging else None

    @property
    def placed_with(self) -> GangKey | None:
        """The Pods for which one clique is chosen: its gang, or in a set of prefill and decode, its replica."""
        if self.belonging and self.belonging.in_a_set:
            return GangKey(self.namespace, f"{self.belonging.gang}/{self.belonging.part}")
        return self.gang


def member_of(
    pod: Pod, scheduling: PodScheduling, claims: Resolved, policy: Policy, *, in_full: bool = False
) -> Member | None:
    """None for a Pod that is finished, or that is in no gang or share, on no node and not behind our gate.

    `claims` may be empty. A Pod that has our channel and no other sign of GPUs then counts as taking a whole node's.
    With `in_full`, as for a report, a Pod in no gang is kept with all its details too.
    """
    if pod.finished:
        return None
    metadata, spec = pod.metadata, pod.without_withdrawn_claims().spec
    ours = next((each for each in spec.resource_claims or () if domains.for_claim(each)), None)
    domain = domains.for_claim(ours) if ours else None
    share = ours.resource_claim_name if ours else None
    plain_gpus = gpu_use(pod, {}, policy).count
    gpus = gpu_use(pod, claims, policy).count if claims else plain_gpus
    if ours and not gpus:
        gpus = policy.gpus_per_node
    requests = _requests(pod, scheduling, gpus - plain_gpus)
    has_channel = bool(ours) or any(each.has_channel for each in claims.values())
    # A Pod without GPUs matters to a gang only if its index ties the gang to its clique.
    in_a_gang = gpus or (metadata.annotation(names.INDEX_ANNOTATION) and metadata.label(names.PARTITION_LABEL))
    belonging = belonging_of(pod, gpus, policy) if in_a_gang else None
    gates = [gate.name for gate in spec.scheduling_gates or ()]
    namespace, node = sys.intern(metadata.namespace), sys.intern(spec.node_name) if spec.node_name else None
    if belonging is None and names.PLACEMENT_GATE not in gates and not (share or in_full):
        needs = _shared(Needs(requests, Constraints()))
        return Member(namespace, metadata.name, needs, node, gpus, has_channel) if node else None

    channel = ours or next((each for each in spec.resource_claims or () if claims.get(each.name) is CHANNEL), None)
    own_template = channel.resource_claim_template_name if channel else None
    scheduled = next((each for each in scheduling.status.conditions if each.type == "PodScheduled"), None)
    bound_at = scheduled.last_transition_time if scheduled and node else None
    return Member(
        namespace,
        metadata.name,
        _shared(Needs(requests, constraints_of(pod, scheduling))),
        node,
        gpus,
        has_channel,
        has_claims=bool(spec.resource_claims),
        uid=metadata.uid,
        belonging=belonging and _shared(belonging),
        template=domain.template if domain else own_template,
        claim=share or (pod.generated_claims.get(channel.name) if channel else None),
        pin=(spec.node_selector or {}).get(names.CLIQUE_LABEL),
        gated=names.PLACEMENT_GATE in gates,
        other_gates=tuple(gate for gate in gates if gate != names.PLACEMENT_GATE)[:_MOST_GATES],
        unschedulable=scheduled is not None and scheduled.reason == "Unschedulable",
        terminating=metadata.deletion_timestamp is not None,
        changed=max(_seconds(metadata.creation_timestamp), _seconds(bound_at)),
        owner=_owner(metadata),
        follows_others=follows_other_pods(pod) or avoids_more_than_a_node(scheduling),
        revision=metadata.label("controller-revision-hash") or metadata.label("pod-template-hash") or "",
        sharing=_sharing(pod, share) if share else None,
    )


def _sharing(pod: Pod, share: str) -> Sharing:
    if pod.spec.node_name:
        return Sharing(sys.intern(share))
    terms = pod.spec.node_terms or ()
    if not is_small(terms):
        terms = ()
    steer = next((each for term in terms for each in term.match_expressions or () if each.is_steer), None)
    to_steer = _shared(terms) if pod.spec.scheduling_gates else ()
    clique = (pod.metadata.annotation(names.SEAT_ANNOTATION) or "")[: names.LONGEST_TICKET].partition("@")[2]
    return Sharing(sys.intern(share), steer, to_steer, is_replaced_at_no_cost(pod.metadata), clique or None)


@functools.lru_cache(maxsize=1024)
def _shared(value: T) -> T:
    """The first of the equal values that we have seen lately, so that many Pods keep one copy."""
    return value


def _requests(pod: Pod, scheduling: PodScheduling, claimed_gpus: int) -> Amounts:
    """As the scheduler adds them up: the containers and sidecars, or an init container if that needs more."""
    running: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for is_init, containers in ((True, pod.spec.init_containers), (False, pod.spec.containers)):
        for container in containers or ():
            resources = container.resources
            own = thousandths((resources.limits or {}) | (resources.requests or {})) if resources else Counter()
            peak |= running + own
            if not is_init or container.restart_policy == "Always":
                running += own
    if whole_pod := scheduling.spec.resources:
        peak |= thousandths(whole_pod.requests or {})
    peak += thousandths(scheduling.spec.overhead or {})
    peak[CLAIMED_GPUS] += 1000 * claimed_gpus
    for name in [name for name in peak if name.startswith(names.DEVICE_CLASS_RESOURCE_PREFIX)]:
        peak[CLAIMED_GPUS] += peak.pop(name)
    return tuple(sorted((+peak).items(), key=lambda item: ("/" in item[0], item[0]))[:_MOST_RESOURCES])


def thousandths(quantities: Mapping[str, Quantity]) -> Counter[str]:
    return Counter({sys.intern(name): math.ceil(round(1000 * amount(value), 3)) for name, value in quantities.items()})


def _seconds(timestamp: str | None) -> float:
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else 0


def _owner(metadata: Metadata) -> Owner | None:
    owner = metadata.controller
    if owner is None or any(
        len(each) > LONGEST_NAME for each in (owner.api_version, owner.kind, owner.name, owner.uid)
    ):
        return None
    shared: Owner = _shared(owner)
    return shared
