"""A share and the Pods that wait in it, as seating and planning see them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from nvlink_webhook.fabric._imex import has_lost_its_label
from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._matching import labels_meet
from nvlink_webhook.fabric._needs import Needs, total_of
from nvlink_webhook.fabric._nodes import Host
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.fabric._sharers import Sharing
from nvlink_webhook.model import domains, names
from nvlink_webhook.model.objects import NamespacedName
from nvlink_webhook.model.pod import Requirement
from nvlink_webhook.policy.cliques import Intent

HELD_AFTER = 5.0
"""Seconds behind any gate after which a Pod counts as held, and no longer as being on its way to a node."""
GROWING_FOR = 10.0
"""For this many seconds after a gang's Pod was created or bound, we expect more Pods of that gang."""


class Sitter(NamedTuple):
    """What a Pod asks of a seat, from its admission until it is bound.

    Pods of one template have equal ones, so searches are remembered by it. The ledger stores its fields in this order.
    """

    needs: Needs
    gang: str = ""
    """The name of its gang. Empty if no peers tie it to a clique."""
    required: bool = False
    pin: str | None = None
    steer: Requirement | None = None
    seated_in: str | None = None
    """The clique in which the webhook found room for it. Later plans try that first, and so agree with the first."""

    @classmethod
    def of(cls, member: PodRecord) -> "Sitter":
        place, sharing = member.place, member.sharing or Sharing("")
        needs = Needs(member.needs.requests, member.needs.constraints)
        if place is None or place.intent is Intent.ANY or (place.size == 1 and not place.in_a_set):
            return cls(needs, pin=member.pin, steer=sharing.steer)
        required = place.intent is Intent.REQUIRED
        return cls(needs, place.gang.name, required, member.pin, sharing.steer, sharing.seated_in)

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
    growing: set[str] = field(default_factory=set)
    """The gangs in it that may have more Pods to come."""

    @property
    def age_order(self) -> str:
        return domains.share_number(self.name)

    @property
    def has_a_gang(self) -> bool:
        return any(each.gang for each in self.waiting)

    @property
    def is_mixed(self) -> bool:
        """Whether its waiting Pods differ in their gangs or in the nodes that they may use."""
        return not all(map(self.waiting[0].goes_with, self.waiting)) if self.waiting else False

    def load(self, *more: Sitter) -> Counter[str]:
        return total_of(each.needs for each in (*self.waiting, *more))


def read_share(fabric: Fabric, name: NamespacedName, now: float, pins: Mapping[str, str | None]) -> Share:
    """The share with this name. `pins` gives, by Pod uid, the pins that `fabric` does not show yet."""
    namespace, of = name[0], domains.for_share(name[1])
    claim, domain = fabric.claims.get(name), fabric.domains.get((namespace, of.template if of else ""))
    is_stale = claim is not None and (claim.terminating or domain is None or domain.uid != claim.domain_uid)
    members = fabric.sharers.of(*name)
    is_stale = is_stale or any(has_lost_its_label(member, fabric) for member in members)
    share = Share(*name, fabric.node_of_share(*name), is_stale)
    share.leaving = total_of(member.needs for member in members if member.node and member.terminating)
    for member in members:
        if now < member.changed + GROWING_FOR and (gang := Sitter.of(member).gang):
            share.growing.add(gang)
        if member.node or member.terminating:
            continue
        sitter = Sitter.of(member)._replace(pin=member.pin or pins.get(member.uid))
        if member.unschedulable and _is_shut_out(fabric, share, sitter):
            continue  # it must not keep from others a seat that it cannot use
        share.waiting.append(sitter)
        is_gated = member.gated or bool(member.other_gates)
        share.is_released |= not is_gated
        # While the scheduler allocates the claim for one Pod it refuses the others, so one Pod is enough.
        share.is_moving |= now < member.changed + HELD_AFTER if is_gated else not member.unschedulable
    return share


def _is_shut_out(fabric: Fabric, share: Share, sitter: Sitter) -> bool:
    """Whether the share has a node that would not take the Pod, even once the terminating Pods have left."""
    host = fabric.hosts.get(share.node or "")
    if host is None:
        return False
    has_room = all(
        fabric.resources.free(host, name) + share.leaving[name] >= amount for name, amount in sitter.needs.requests
    )
    return not (has_room and sitter.may_use(host))
