"""A share and the Pods that wait in it, as seating and planning see them."""

import functools
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import NamedTuple

from nvlink_webhook.fabric._imex import has_lost_its_label
from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._matching import labels_meet
from nvlink_webhook.fabric._needs import Needs, total_of
from nvlink_webhook.fabric._nodes import Host
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.fabric._sharers import BY_ORDINAL, Sharing
from nvlink_webhook.model import domains, names
from nvlink_webhook.model.objects import NamespacedName
from nvlink_webhook.model.pod import Requirement
from nvlink_webhook.policy.cliques import Intent

HELD_AFTER = 5.0
"""Seconds behind a gate, or without its claim, after which a Pod counts as held, and not as on its way to a node."""


class Sitter(NamedTuple):
    """What a Pod asks of a seat, from its admission until it is bound.

    Pods of one template have equal ones, so searches are remembered by it. The ledger stores the first six fields.
    """

    needs: Needs
    gang: str = ""
    """The name of its gang. Empty if no peers tie it to a clique."""
    required: bool = False
    pin: str | None = None
    steer: Requirement | None = None
    seated_in: str | None = None
    """The clique in which the webhook found room for it. Later plans try that first, and so agree with the first."""
    ends_with: str = ""
    """For a Pod that runs to completion, the gang with which alone it may share. Empty for a Pod that serves."""

    @classmethod
    def of(cls, member: PodRecord) -> "Sitter":
        place, sharing = member.place, member.sharing or Sharing("")
        needs, ends_with = Needs(member.needs.requests, member.needs.constraints), company_of(member)
        is_alone = place is None or (place.size == 1 and not place.in_a_set)
        # Placement alone keeps the shares by ordinal together.
        if place is None or is_alone or place.intent is Intent.ANY or sharing.block:
            return cls(needs, pin=member.pin, steer=sharing.steer, ends_with=ends_with)
        required = place.intent is Intent.REQUIRED
        return cls(needs, place.gang.name, required, member.pin, sharing.steer, sharing.seated_in, ends_with)

    @property
    def gpus(self) -> int:
        """Its GPUs, in thousandths."""
        return dict(self.needs.requests).get(names.WHOLE_GPU, 0)

    def afresh(self) -> "Sitter":
        """The same Sitter, without what an earlier seat has left on it."""
        return self._replace(steer=None, seated_in=None)

    def may_use(self, host: Host) -> bool:
        return (
            host.usable
            and self.pin in (None, host.clique)
            and (self.steer is None or labels_meet(host.labels, [self.steer]))
            and host.admits(self.needs.constraints)
        )

    def goes_with(self, other: "Sitter") -> bool:
        """Whether every node that suits the one suits the other. A gang's Pods all get the same pin in the end."""
        same_pin = self.pin == other.pin or bool(self.gang and None in (self.pin, other.pin))
        return self.gang == other.gang and self.needs.constraints == other.needs.constraints and same_pin


def company_of(member: PodRecord) -> str:
    """The Pod's `Sitter.ends_with`."""
    if not (member.sharing and member.sharing.runs_to_completion):
        return ""
    return member.gang.name if member.gang else "-"


@dataclass(eq=False)
class Share:
    """One share at one moment, with the Pods that wait for its node."""

    namespace: str
    name: str
    node: str | None
    is_stale: bool
    """Whether it may seat no more Pods: its claim is being deleted, its domain is gone, or its Pods have lost IMEX.

    The kubelet no longer counts a Pod that has lost IMEX, so when that Pod leaves it would take IMEX from a newcomer.
    """
    waiting: list[Sitter] = field(default_factory=list)
    leaving: Counter[str] = field(default_factory=Counter)
    """What its terminating Pods will give back."""
    is_released: bool = False
    """Whether the scheduler has one of the waiting Pods."""
    is_moving: bool = False
    """Whether it is about to take a node, because a waiting Pod is neither held nor refused by the scheduler."""
    _: KW_ONLY
    fresh_until: float = 0
    """Until this time it counts as moving in any case, because its gates or its claim may only be slow."""
    gangs: frozenset[str] = frozenset()
    company: frozenset[str] = frozenset()
    """The `Sitter.ends_with` of all its Pods."""
    spare_gpus: int = 0
    """If it has a node, the GPUs in thousandths that are left there once all its Pods have come or gone."""

    def __post_init__(self) -> None:
        self.pool = "" if self.age_order.startswith(BY_ORDINAL) else self.name.rpartition("-")[0]
        """What the names of its domain's pooled shares begin with. Empty if its seats go by ordinal."""
        self.wish = wish_of(self.waiting)

    @property
    def age_order(self) -> str:
        return self.name[-16:]

    @property
    def has_a_gang(self) -> bool:
        return any(each.gang for each in self.waiting)

    @property
    def is_mixed(self) -> bool:
        """Whether its waiting Pods differ in their gangs or in the nodes that they may use."""
        return not all(map(self.waiting[0].goes_with, self.waiting)) if self.waiting else False

    def load(self, *more: Sitter) -> Counter[str]:
        return total_of(each.needs for each in (*self.waiting, *more))

    def copy(self) -> "Share":
        return replace(self, waiting=list(self.waiting))

    def add(self, sitter: Sitter) -> None:
        self.waiting.append(sitter)
        self.is_moving, self.wish = True, wish_of(self.waiting)
        self.gangs, self.company = self.gangs | {sitter.gang}, self.company | {sitter.ends_with}
        self.spare_gpus -= sitter.gpus


class Wish:
    """What some Pods together ask of a node. Equal Pods mostly get the same object, which is quick to look up."""

    def __init__(self, sitters: tuple[Sitter, ...]) -> None:
        self.load, self.kinds = total_of(each.needs for each in sitters), tuple(set(sitters))
        self.gpus = self.load[names.WHOLE_GPU]
        self.tied = tuple(each for each in self.kinds if each.gang)
        self.pin = next((each.pin for each in sitters if each.pin), None)


_wish = functools.lru_cache(maxsize=1024)(Wish)


def wish_of(sitters: Iterable[Sitter]) -> Wish:
    return _wish(tuple(sitters))


def read_share(fabric: Fabric, name: NamespacedName, now: float, pins: Mapping[str, str | None]) -> Share:
    """The share with this name. `pins` gives, by Pod uid, the pins that `fabric` does not show yet."""
    members, claim, node = fabric.sharers.of(*name), fabric.claims.get(name), fabric.node_of_share(*name)
    leaving = total_of(member.needs for member in members if member.node and member.terminating)
    sitters, host = [Sitter.of(member) for member in members], fabric.hosts.get(node or "")
    waiting, is_released, is_moving, fresh_until = [], False, False, 0.0
    # Where DRA serves the GPUs, a Pod gets them just before it is bound. They are then no longer free, nor wanted.
    served = {
        user for key in fabric.devices.gpu_holders(node or "") if key[0] == name[0] for user in fabric.claims[key].users
    }
    for member, sitter in zip(members, sitters, strict=True):
        if member.name in served:
            continue
        # A Pod that the node would not take must not keep its seat from others.
        if member.node or member.terminating or (member.unschedulable and _is_shut_out(fabric, host, leaving, sitter)):
            continue
        waiting.append(sitter._replace(pin=member.pin or pins.get(member.uid)))
        is_gated = member.gated or bool(member.other_gates)
        is_released |= not is_gated
        if is_gated or claim is None:  # the scheduler never refuses a Pod whose claim is missing
            fresh_until = max(fresh_until, 0 if member.unschedulable else member.changed + HELD_AFTER)
        else:  # while it allocates the claim for one Pod it refuses the others, so one Pod is enough
            is_moving |= not member.unschedulable
    free = fabric.resources.free(host, names.WHOLE_GPU) if host else 0
    return Share(
        *name,
        node,
        is_stale(fabric, name),
        waiting,
        leaving,
        is_released,
        is_moving or now < fresh_until,
        fresh_until=fresh_until,
        gangs=frozenset(each.gang for each in sitters),
        company=frozenset(each.ends_with for each in sitters),
        spare_gpus=free + leaving[names.WHOLE_GPU] - sum(each.gpus for each in waiting),
    )


def is_stale(fabric: Fabric, name: NamespacedName) -> bool:
    """The share's `Share.is_stale`."""
    members = fabric.sharers.of(*name)
    return has_no_future(fabric, name) or any(has_lost_its_label(member, fabric) for member in members)


def has_no_future(fabric: Fabric, name: NamespacedName) -> bool:
    """Whether the share's claim is being deleted, or is for a domain that is gone. No new Pod can start with it."""
    claim, of = fabric.claims.get(name), domains.for_share(name[1])
    domain = fabric.domains.get((name[0], of.template if of else ""))
    return claim is not None and (claim.terminating or domain is None or domain.uid != claim.domain_uid)


def _is_shut_out(fabric: Fabric, host: Host | None, leaving: Counter[str], sitter: Sitter) -> bool:
    """Whether the share has a node that would not take the Pod, even once the terminating Pods have left."""
    if host is None:
        return False
    has_room = all(
        fabric.resources.free(host, name) + leaving[name] >= amount for name, amount in sitter.needs.requests
    )
    return not (has_room and sitter.may_use(host))
