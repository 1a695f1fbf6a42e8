"""What one plan hands to the next. All times are in seconds since 1970."""

from dataclasses import dataclass, field
from typing import NamedTuple

from nvlink_webhook.fabric._gangs import Gang
from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._kept import PodsByClique
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.fabric._sizes import Declared, OwnerKey, Sizes
from nvlink_webhook.fabric._wants import Wants
from nvlink_webhook.policy._gangs import GangId

PROMISE = 600.0
"""Seconds for which room is kept: for an unbound Pod after its release, and for Pods to come after their gang grew."""


class Basis(NamedTuple):
    """What a gang's needs were worked out from. While none of it changes, they need not be worked out again."""

    pods: int
    layout: int
    sizes: tuple[tuple[OwnerKey, int | Declared | None], ...]

    @classmethod
    def of(cls, key: GangId, gang: Gang, fabric: Fabric, sizes: Sizes) -> "Basis":
        read = tuple((owner, sizes.get(owner)) for owner in gang.owners)
        return cls(fabric.serials[key], fabric.room_when_empty.serial, read)

    def still_holds(self, key: GangId, fabric: Fabric, sizes: Sizes) -> bool:
        if self.pods != fabric.serials[key] or self.layout != fabric.room_when_empty.serial:
            return False
        return all(sizes.get(owner) == size for owner, size in self.sizes)


class Growth(NamedTuple):
    """How far an incomplete gang has come. It outlasts the gang's Pods, since its only one may be replaced."""

    controllers: frozenset[str]
    """The uids of its Pods' controllers. With others, it is a new gang under an old name."""
    most: int
    """The most Pods that it has had."""
    until: float
    """When the promise for its Pods to come ends."""
    gone_since: float | None = None


class Promise(NamedTuple):
    """The room that was kept for a gang in the last plan."""

    pods: PodsByClique
    basis: Basis | None
    """None if it must be worked out again in every plan."""
    until: float


class Parked(NamedTuple):
    """A held gang that is not looked at again until it changes, its wait ends, or enough nodes are free."""

    basis: Basis
    priority: int
    size: int
    until: float | None
    wants: Wants
    least: Wants
    """The fewest free nodes with which any of its Pods could go."""
    has_started: bool = False
    is_outranked: bool = False
    """Whether it would go at once if no room were kept for a gang of higher priority."""
    rests_until: float = 0
    """Until then it stays parked even if it changes; see `rest_after`."""

    @property
    def is_hopeless(self) -> bool:
        """Whether no free node could help it."""
        return not (self.least.cliques or self.is_outranked)


@dataclass(frozen=True)
class Timers:
    """The waits and the promises, with what has been worked out for them."""

    held_since: dict[GangId, float] = field(default_factory=dict)
    promised_until: dict[GangId, float] = field(default_factory=dict)
    growth: dict[GangId, Growth] = field(default_factory=dict)
    promises: dict[GangId, Promise] = field(default_factory=dict)
    parked: dict[GangId, Parked] = field(default_factory=dict)
    room_since: dict[GangId, float] = field(default_factory=dict)
    """When each gang that had to wait first had room."""
    rests_until: dict[GangId, float] = field(default_factory=dict)
    """When each huge gang that has just had Pods released is looked at again; see `rest_after`."""

    def drop_promise(self, pod: PodRecord) -> None:
        """Keep no more room for the Pods that this one is placed with."""
        if pod.placed_with:
            self.promised_until.pop(pod.placed_with, None)

    def note_release(self, key: GangId, gang: Gang, now: float) -> None:
        """Renew the promise for the gang's Pods to come, if it has more Pods than ever before."""
        before = self.growth.pop(key, None)
        controllers = frozenset(pod.owner.uid if pod.owner else "" for pod in gang.pods)
        if gang.is_growing:
            is_stuck = before and before.controllers & controllers and len(gang.pods) <= before.most
            self.growth[key] = before if before and is_stuck else Growth(controllers, len(gang.pods), now + PROMISE)


def timers_of_a_new_leader(fabric: Fabric, now: float) -> Timers:
    """Rebuild the promises from the Pods. Each wait for a clique starts again."""
    timers = Timers()
    for key, members in fabric.placeable.items():
        pinned = [member for member in members.values() if member.pin and not member.terminating]
        if pinned and pinned[0].placed_with == key:
            until = max(member.changed if member.node else now for member in pinned) + PROMISE
            if until > now:
                timers.promised_until[key] = until
    return timers


def gangs_in_play(fabric: Fabric, timers: Timers) -> set[GangId]:
    """The gangs that the next plan looks at, and whose sizes it needs."""
    return {*filter(None, fabric.at_our_gate), *(key for key in timers.promised_until if key in fabric.serials)}
