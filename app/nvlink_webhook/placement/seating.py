"""Which share a small Pod sits in, and which nodes a new share may take.

A Pod's claims are immutable, so its share is chosen at admission, before any node is. A share must therefore never get
more Pods than its node will hold. Each share that has no node yet is *planned* onto one: the oldest onto the free node
with the most GPUs, the next onto the best of the rest, and so on. The webhook fills a share only as far as that node
allows, and the reconciler steers the share to such a node. Both work the plan out from what they see.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from nvlink_webhook.model import domains, names
from nvlink_webhook.model.pod import Requirement
from nvlink_webhook.placement.fabric import CHANNEL, Fabric, Host, Name
from nvlink_webhook.placement.matching import labels_meet
from nvlink_webhook.placement.members import GangKey, Member, Needs
from nvlink_webhook.policy.cliques import Intent

MOST_STEERED = 64
"""The most host names in one steer."""


class Sitter(NamedTuple):
    """A Pod that wants a seat, or has one and is not bound yet."""

    needs: Needs
    gang: str = ""
    """Empty if no peers tie it to a clique."""
    required: bool = False
    pin: str | None = None
    steer: Requirement | None = None

    @classmethod
    def of(cls, member: Member) -> "Sitter":
        belonging, steer = member.belonging, member.sharing and member.sharing.steer
        if belonging is None or belonging.intent is Intent.ANY or (belonging.size == 1 and not belonging.in_a_set):
            return cls(member.needs, pin=member.pin, steer=steer)
        return cls(member.needs, belonging.gang, belonging.intent is Intent.REQUIRED, member.pin, steer)

    def may_use(self, host: Host) -> bool:
        return (
            host.usable
            and self.pin in (None, host.clique)
            and (self.steer is None or labels_meet(host.labels, [self.steer]))
            and self.needs.constraints.allow(host.name, host.labels, host.taints + host.passing_taints)
        )

    def goes_with(self, other: "Sitter") -> bool:
        """Whether every node that suits the one suits the other. A gang's Pods all get the same pin in the end."""
        same_pin = self.pin == other.pin or bool(self.gang and None in (self.pin, other.pin))
        return self.gang == other.gang and self.needs.constraints == other.needs.constraints and same_pin


class Choice(NamedTuple):
    share: str
    at_once: bool
    """A node has room for the Pod now."""


@dataclass(eq=False)
class _Share:
    name: str
    node: str | None
    is_stale: bool
    """Its claim belongs to a domain that is gone."""
    waiting: list[Sitter] = field(default_factory=list)
    leaving: Counter[str] = field(default_factory=Counter)
    """What its terminating Pods will give back."""
    was_refused: bool = False
    """The scheduler has found no node for it, and so it keeps none from other shares."""

    def load(self, *more: Sitter) -> Counter[str]:
        return _load(*self.waiting, *more)


class Seating:
    """The shares at one moment. `reserved` holds the seats of Pods that `fabric` does not show yet.

    `pins` gives the clique of the shares whose Pods are about to be pinned.
    """

    def __init__(
        self, fabric: Fabric, reserved: Iterable[tuple[Name, Sitter]] = (), pins: Mapping[Name, str] | None = None
    ) -> None:
        self._fabric, self._pins = fabric, pins or {}
        self._shares: dict[Name, _Share] = {}
        for name, sitter in reserved:
            self._share(name).waiting.append(sitter)

    def count(self, namespace: str) -> int:
        return len(self._names_in(namespace))

    def seat(self, namespace: str, sitter: Sitter, new_share: str, *, may_open: bool = True) -> Choice | None:
        """Seat a Pod in a share of the same domain as `new_share`, or else in that one. None if it may not be opened.

        The fullest share that has room comes first, so that whole nodes stay free.
        """
        prefix = new_share.rpartition("-")[0]
        known = (
            self._share((namespace, name)) for name in self._names_in(namespace) if name.rpartition("-")[0] == prefix
        )
        shares = sorted(
            (share for share in known if not share.is_stale), key=lambda share: domains.share_number(share.name)
        )
        home = self._home(namespace, sitter, shares)
        on_nodes = [(share, host) for share in shares if (host := self._fabric.hosts.get(share.node or ""))]
        at_home = [(share, host) for share, host in on_nodes if not sitter.gang or host.clique in home]
        found, at_once = self._fullest(at_home, sitter), True

        unplaced = [each for each in shares if not each.node and any(map(sitter.goes_with, each.waiting))]
        if found is None:
            plan = self._plan  # this also takes the planned nodes out of those that a new share can have
            found = self._fullest([(each, plan[each]) for each in unplaced if each in plan], sitter)
        if found is None and may_open and (host := self._next_node([sitter], home)):
            found = self._share((namespace, new_share))
            self._plan[found] = self._unplanned.pop(host.name)
        if found is None and sitter.gang and not (home or sitter.required):
            # With no free node left, a gang that has no clique yet does better in others' free seats than in none.
            cliques = {self._plan[each].clique for each in unplaced if each in self._plan}
            found = self._fullest([each for each in on_nodes if not cliques or each[1].clique in cliques], sitter)

        if found is None:
            found, at_once = self._fullest(at_home, sitter, once_left=True), False
        if found is None:
            whole_node = 1000 * self._fabric.gpus_per_node
            overflow = (each for each in unplaced if each not in self._plan)
            found = next((each for each in overflow if each.load(sitter)[names.WHOLE_GPU] <= whole_node), None)
        if found is None and may_open:
            found = self._share((namespace, new_share))
        if found is None:
            return None
        found.waiting.append(sitter)
        return Choice(found.name, at_once)

    def is_stranded(self, member: Member) -> bool:
        """Whether an unbound Pod has no room on its share's node or, if that has none, on any that it is steered to."""
        assert member.sharing is not None
        share, sitter = self._share((member.namespace, member.sharing.share)), Sitter.of(member)
        if share.node is None:
            return not self.has_a_free_node(sitter)
        host = self._fabric.hosts.get(share.node)
        return not (host and sitter.may_use(host) and self._holds(host, _load(sitter)))

    def has_a_free_node(self, sitter: Sitter) -> bool:
        alone = _load(sitter)
        return any(self._holds(host, alone) and sitter.may_use(host) for host in self._free_nodes)

    def steer(self, name: Name) -> Requirement | None:
        """A requirement that keeps a share to nodes like its planned one. None if no other node could take a Pod of it.

        It lists the nodes to avoid where it can, because a Pod keeps it for good, and more nodes may become free.
        """
        share = self._share(name)
        if (planned := self._plan.get(share)) is None:
            return None
        load, right, wrong = share.load(), list[str](), list[str]()
        alone = [(each, _load(each)) for each in set(share.waiting)]
        for host in self._free_nodes:
            hostname = host.labels.get(names.HOSTNAME_LABEL)
            if hostname and any(each.may_use(host) and self._holds(host, requests) for each, requests in alone):
                is_right = self._free_gpus(host) == self._free_gpus(planned) and self._holds(host, load)
                (right if is_right else wrong).append(hostname)
        if not (right and wrong):
            return None
        if len(wrong) <= MOST_STEERED:
            return Requirement(names.HOSTNAME_LABEL, "NotIn", (names.STEER_MARK, *wrong))
        first = right.index(own) if (own := planned.labels.get(names.HOSTNAME_LABEL, "")) in right else 0
        return Requirement(
            names.HOSTNAME_LABEL, "In", (names.STEER_MARK, *(right[first:] + right[:first])[:MOST_STEERED])
        )

    def _names_in(self, namespace: str) -> set[str]:
        return {*self._fabric.shares.get(namespace, ()), *(name for home, name in self._shares if home == namespace)}

    def _share(self, name: Name) -> _Share:
        if name not in self._shares:
            self._shares[name] = self._read(*name)
        return self._shares[name]

    def _read(self, namespace: str, name: str) -> _Share:
        fabric, pin, of = self._fabric, self._pins.get((namespace, name)), domains.for_share(name)
        claim, domain = fabric.claims.get((namespace, name)), fabric.domains.get((namespace, of.template if of else ""))
        is_stale = claim is not None and (domain is None or domain.uid != claim.domain_uid)
        share = _Share(name, fabric.node_of_share(namespace, name), is_stale)
        refusals = []
        for member in fabric.shares.get(namespace, {}).get(name, {}).values():
            if member.node and member.terminating:
                share.leaving.update(dict(member.needs.requests))
            elif not (member.node or member.terminating):
                share.waiting.append(Sitter.of(member)._replace(pin=member.pin or pin))
                refusals.append(member.unschedulable)
        # While the scheduler allocates the claim for one Pod, it refuses the others.
        share.was_refused = bool(refusals) and all(refusals)
        return share

    def _home(self, namespace: str, sitter: Sitter, shares: list[_Share]) -> set[str]:
        """The cliques that the Pod's gang is in so far."""
        if not sitter.gang:
            return set()
        fabric = self._fabric
        peers = [
            each for each in fabric.gangs.get(GangKey(namespace, sitter.gang), {}).values() if not each.terminating
        ]
        seated = (share.node for share in shares if any(each.gang == sitter.gang for each in share.waiting))
        cliques = (*map(fabric.clique_of, (*seated, *(peer.node for peer in peers))), *(peer.pin for peer in peers))
        return set(filter(None, cliques))

    def _fullest(self, shares: list[tuple[_Share, Host]], sitter: Sitter, *, once_left: bool = False) -> _Share | None:
        def fits(share: _Share, host: Host) -> bool:
            load = share.load(sitter) - share.leaving if once_left else share.load(sitter)
            return self._holds(host, load) and sitter.may_use(host)

        candidates = (each for each in shares if once_left or self._free_gpus(each[1]) > 0)
        roomy = [
            (self._free_gpus(host) - share.load()[names.WHOLE_GPU], share)
            for share, host in candidates
            if fits(share, host)
        ]
        return min(roomy, key=lambda each: each[0])[1] if roomy else None

    @cached_property
    def _free_nodes(self) -> list[Host]:
        """The nodes whose channel is free, those with the most free GPUs first."""
        fabric = self._fabric
        hosts = (host for host in fabric.hosts.values() if host.usable and fabric.free(host, CHANNEL) > 0)
        return sorted(hosts, key=lambda host: (-self._free_gpus(host), host.name))

    @cached_property
    def _unplanned(self) -> dict[str, Host]:
        return {host.name: host for host in self._free_nodes if self._free_gpus(host) > 0}

    @cached_property
    def _plan(self) -> dict[_Share, Host]:
        for namespace, shares in self._fabric.unbound_sharers.items():
            for name in shares:
                self._share((namespace, name))
        plan = {}
        for share in sorted(self._shares.values(), key=lambda share: domains.share_number(share.name)):
            if share.waiting and not (share.node or share.was_refused) and (host := self._next_node(share.waiting)):
                plan[share] = self._unplanned.pop(host.name)
        return plan

    def _next_node(self, sitters: list[Sitter], cliques: Collection[str] = ()) -> Host | None:
        load, kinds = _load(*sitters), set(sitters)
        for host in self._unplanned.values():
            if self._free_gpus(host) < load[names.WHOLE_GPU]:
                break
            if (
                (not cliques or host.clique in cliques)
                and all(each.may_use(host) for each in kinds)
                and self._holds(host, load)
            ):
                return host
        return None

    def _holds(self, host: Host, load: Counter[str]) -> bool:
        return all(self._fabric.free(host, resource) >= amount for resource, amount in load.items())

    def _free_gpus(self, host: Host) -> int:
        return self._fabric.free(host, names.WHOLE_GPU)


def _load(*sitters: Sitter) -> Counter[str]:
    total: Counter[str] = Counter()
    for sitter in sitters:
        total.update(dict(sitter.needs.requests))
    return total
