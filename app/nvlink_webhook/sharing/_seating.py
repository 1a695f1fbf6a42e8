"""Which share a small Pod sits in."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from nvlink_webhook.fabric import _packing
from nvlink_webhook.sharing._share_plan import SharePlan, most_first
from nvlink_webhook.sharing._shares import Share, Sitter


class SeatChoice(NamedTuple):
    """The share in which a Pod is seated."""

    share: str
    at_once: bool
    """Whether a node has room for the Pod now."""
    clique: str | None = None
    """For a gang's Pod, the clique of that node."""


def seat(plan: SharePlan, namespace: str, sitter: Sitter, new_share: str, most_shares: int) -> SeatChoice | None:
    """Seat a Pod in a share of the same domain as `new_share`, or else in that one, and add the seat to the plan.

    None if it needs a new share, and the namespace has `most_shares` already.
    """
    prefix, known = new_share.rpartition("-")[0], plan.names_in(namespace)
    of_domain = (plan.share((namespace, name)) for name in known if name.rpartition("-")[0] == prefix)
    shares = sorted((each for each in of_domain if not each.is_stale), key=lambda each: each.age_order)
    new = Share(namespace, new_share, None, is_stale=False) if len(known) < most_shares else None
    search = _Search(plan, namespace, sitter, shares, new)
    with_room = search.for_a_gang() if sitter.gang else search.for_a_loner()
    found = with_room or search.to_wait_in()
    if found is None:
        return None
    host = plan.host_of(found) if sitter.gang else None
    clique = host.clique if host else None
    plan.add(found, sitter._replace(seated_in=clique))
    return SeatChoice(found.name, bool(with_room), clique)


@dataclass
class _Search:
    plan: SharePlan
    namespace: str
    sitter: Sitter
    shares: list[Share]
    new: Share | None
    """The share that may be opened, or None if none may."""

    def __post_init__(self) -> None:
        self.placed = [each for each in self.shares if each.node]
        unplaced = [each for each in self.shares if not each.node]
        self.own = [each for each in unplaced if any(map(self.sitter.goes_with, each.waiting))]
        """The shares without a node that hold Pods like this one."""
        self.others = [
            each
            for each in unplaced
            if each not in self.own and not any(pod.required for pod in (self.sitter, *each.waiting))
        ]
        """The rest of those without a node. A required gang may be held for long, so it mixes with no other Pods."""

    def for_a_loner(self) -> Share | None:
        """A share with room for a Pod in no gang. Those that have a node come first, so that whole nodes stay free."""
        return (
            self._fullest(self.placed)
            or self._fullest(self.own)
            or self._wake_one()
            or self._open()
            or self._fullest(self.others)
        )

    def for_a_gang(self) -> Share | None:
        self.plan.wake(self.own)
        if self.sitter.required and any(self.plan.host_of(each) is None for each in self.own):
            return None  # it waits as a whole, and must not spread over more nodes than an empty clique has
        if not self.plan.home(self.namespace, self.sitter.gang):
            return self._start_gang()
        placed = self._at_home(self.placed)
        return (
            self._fullest(each for each in placed if not self._is_kept(each))
            or self._fullest(self.own)
            or self._open()
            or self._fullest(filter(self._is_kept, placed))
            or self._fullest(self._at_home(self.others))
        )

    def to_wait_in(self) -> Share | None:
        """A share to wait in when none has room now.

        The seat of a terminating Pod comes first. Failing that, one for a node elsewhere, or for the next that comes
        free.
        """
        placed = self._at_home(self.placed) if self.sitter.gang else self.placed
        if found := self._fullest(placed, once_left=True):
            return found
        plan, sitter = self.plan, self.sitter
        if sitter.gang and self.new and not sitter.required and plan.try_to_plan(self.new, sitter):
            return self.new
        whole_node = _packing.whole_node(plan.fabric, sitter.needs)
        for share in self.own:
            is_waiting = plan.host_of(share) is None or (sitter.required and not share.is_released)
            if is_waiting and not share.is_mixed and _packing.seats(whole_node, sitter.needs, share.load()):
                return share
        return self.new

    def _start_gang(self) -> Share | None:
        """The share for a gang's first Pod.

        A gang's size is not known here, so that Pod goes to the clique with the most seats. It opens a share if it can,
        since the reconciler can still move that to the clique that suits the size best.
        """
        unplanned, shared = self.plan.open_seats(self.sitter), Counter[str]()
        hosts = [] if self.sitter.required else [*self.placed, *self.others]
        for share in hosts:
            if (host := self.plan.host_of(share)) and host.clique and self.sitter.may_use(host):
                space = _packing.free_space(self.plan.fabric, host, self.sitter.needs)
                shared[host.clique] += _packing.seats(space, self.sitter.needs, share.load())
        total = unplanned + shared
        if not total:
            return None
        best = min(total, key=lambda clique: (-total[clique], -unplanned[clique], clique))
        there = self._in(hosts, {best})
        wants_a_node = best == next(iter(most_first(unplanned)), None) or any(map(self._is_kept, there))
        if wants_a_node and unplanned[best] and self._open(best):
            return self.new
        return self._fullest(there) or self._fullest(hosts)

    def _is_kept(self, share: Share) -> bool:
        """Whether another gang in the share may have more Pods to come.

        A seat there would fix our gang's clique, so the planner could not move it out of the other gang's way.
        """
        return bool(share.growing) and self.sitter.gang not in share.growing

    def _open(self, clique: str | None = None) -> Share | None:
        """The new share, if a node is free for it. For a gang, `clique` is tried first."""
        sitter = self.sitter._replace(seated_in=clique)
        return self.new if self.new and self.plan.try_to_plan(self.new, sitter, may_split=False) else None

    def _wake_one(self) -> Share | None:
        """A held share of like Pods that can be planned onto a node with this Pod too.

        Pods that are held behind a gate may come one by one, and must not get a node each.
        """
        held = (each for each in self.own if not (each.is_released or each.is_moving or self.plan.host_of(each)))
        return next((each for each in held if self.plan.try_to_plan(each, self.sitter)), None)

    def _at_home(self, shares: Iterable[Share]) -> list[Share]:
        return self._in(shares, set(self.plan.home(self.namespace, self.sitter.gang)))

    def _in(self, shares: Iterable[Share], cliques: set[str]) -> list[Share]:
        return [each for each in shares if (host := self.plan.host_of(each)) and host.clique in cliques]

    def _fullest(self, shares: Iterable[Share], *, once_left: bool = False) -> Share | None:
        """The fullest share whose node has room for the Pod. With `once_left`, terminating Pods count as gone."""
        plan, by_gpus = self.plan, []
        wanted = self.sitter.gpus
        for share in shares:
            if host := plan.host_of(share):
                left = plan.free_gpus(host) - wanted - sum(each.gpus for each in share.waiting)
                if left >= 0 or (once_left and share.leaving):
                    by_gpus.append((left, share, host))
        for _, share, host in sorted(by_gpus, key=lambda each: each[0]):
            load = share.load(self.sitter)
            if plan.holds(host, load - share.leaving if once_left else load) and self.sitter.may_use(host):
                return share
        return None
