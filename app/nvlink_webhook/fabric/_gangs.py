"""One gang, as `judge` and the placement planner both see it."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

from nvlink_webhook.fabric import _packing
from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._needs import Needs, together
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.fabric._room import Room
from nvlink_webhook.fabric._sizes import OwnerKey, Sizes
from nvlink_webhook.model._timing import seconds
from nvlink_webhook.policy._gangs import GangId
from nvlink_webhook.policy.cliques import Intent
from nvlink_webhook.workloads.interface import Owned

LARGEST = 10_000
"""The most Pods that a gang's declared size counts as. That is already more than any clique holds."""


class Gang:
    """The Pods of one gang at one moment: how many they will be, where they are, and what they still need."""

    def __init__(self, members: Iterable[PodRecord], fabric: Fabric, sizes: Sizes) -> None:
        self._fabric, self._sizes = fabric, sizes
        self.everyone = sorted(members, key=lambda member: (member.changed, member.name))
        self.staying = [member for member in self.everyone if not member.terminating]
        self.pods = [member for member in self.staying if member.gpus]
        """The GPU Pods that are not terminating. Only they count."""
        self.bound = [member for member in self.pods if member.node]
        self.waiting = [member for member in self.pods if not member.node]
        intents = {member.place.intent for member in self.staying if member.place}
        self.intent = next((each for each in (Intent.REQUIRED, Intent.ANY) if each in intents), Intent.PREFERRED)

    @property
    def whole_set(self) -> GangId | None:
        """The set of prefill and decode replicas that these Pods are in, if any."""
        return next((member.gang for member in self.pods if member.place and member.place.in_a_set), None)

    @property
    def owners(self) -> set[OwnerKey]:
        """The objects to read for `size`."""
        sizes = ((member.namespace, member.place.size) for member in self.pods if member.place)
        return {(namespace, size) for namespace, size in sizes if isinstance(size, Owned)}

    @cached_property
    def size(self) -> int | None:
        """How many GPU Pods it will have, as its owners declare. None if that is not known."""
        declared: dict[str, int] = {}
        present: Counter[str] = Counter()
        for member in self.pods:
            owner, size = (member.place.owner, member.place.size) if member.place else ("", None)
            number = self._sizes.get((member.namespace, size)) if isinstance(size, Owned) else size
            if number is None:
                return None
            declared[owner] = max(number, declared.get(owner, 0))
            present[owner] += 1
        return min(LARGEST, sum(max(number, present[owner]) for owner, number in declared.items()))

    @property
    def has_unread_size(self) -> bool:
        """Whether an owner may declare more Pods than we know of."""
        return not self.owners <= self._sizes.keys()

    @property
    def count(self) -> int:
        """Its size, or failing that the number of its Pods so far."""
        return max(self.size or 0, len(self.pods))

    @property
    def missing(self) -> int:
        """How many of its declared Pods do not exist. A terminating one still does."""
        return max(0, (self.size or 0) - sum(bool(member.gpus) for member in self.everyone))

    @property
    def changed(self) -> float:
        """When a Pod of it was last created or bound."""
        return self.everyone[-1].changed

    @property
    def last_created(self) -> float:
        return seconds(max(member.created for member in self.everyone))

    @property
    def bound_gpus(self) -> int:
        return sum(member.gpus for member in self.bound)

    @cached_property
    def too_many(self) -> int:
        """One more than the largest clique has nodes. Lists of needs end there, so a huge gang costs no more."""
        return max(map(len, self._fabric.cliques.values()), default=0) + 1

    @property
    def to_come(self) -> list[Needs]:
        """The Pods that do not exist yet. They are taken to be like the one with the most GPUs."""
        missing = min(self.count - len(self.pods), self.too_many)
        return [self._largest.needs] * missing if missing else []

    @cached_property
    def needs(self) -> list[Needs]:
        """What the whole gang needs of an empty clique, node by node."""
        return self._with_those_to_come(self.pods, None)[: self.too_many]

    @cached_property
    def repelled_from(self) -> set[str]:
        """The cliques in which another Pod's anti-affinity may keep one of its waiting Pods off a node."""
        fabric, pods = self._fabric, self.waiting[: self.too_many]
        labels = [dict(pod.unmodelled.labels) for pod in pods]
        return (
            fabric.repulsions.cliques_reached(pods[0].namespace, labels, fabric.hosts, fabric.cliques)
            if pods
            else set()
        )

    @property
    def has_loose_pods(self) -> bool:
        """Whether the scheduler has one of its Pods to place, with no pin."""
        return any(not (member.gated or member.pin) for member in self.waiting)

    def further_nodes(self, unbound: Iterable[PodRecord]) -> list[Needs]:
        """What these Pods need, node by node. One whose share has a node needs no other."""
        return node_by_node(member for member in unbound if not self._fabric.node_for(member))

    def needs_in(self, clique: str, unbound: Iterable[PodRecord]) -> list[Needs]:
        """What these Pods and those yet to come need of the clique as it is now, node by node."""
        return self._with_those_to_come([member for member in unbound if not self._fabric.node_for(member)], clique)

    def cliques(self, members: Iterable[PodRecord]) -> Counter[str]:
        """How many of these Pods each clique has, whether bound there, pinned to it or seated in it."""
        fabric = self._fabric
        return Counter(filter(None, (fabric.clique_of(fabric.node_for(member)) or member.pin for member in members)))

    @cached_property
    def _largest(self) -> PodRecord:
        return max(reversed(self.pods), key=lambda member: member.gpus)

    @cached_property
    def _free_seats(self) -> Counter[str]:
        return _packing.free_seats(self._fabric, self._largest)

    @cached_property
    def _whole_node(self) -> _packing.Space:
        return _packing.whole_node(self._fabric, self._largest.needs)

    def _with_those_to_come(self, members: list[PodRecord], clique: str | None) -> list[Needs]:
        """What these Pods and those yet to come need, node by node.

        Future Pods that will share fill the clique's free seats and free nodes. With no clique, they fill whole nodes.
        """
        alone, shares = _by_node(members)
        missing = self.count - len(self.pods)
        if not (missing and self._largest.sharing):
            return alone + list(map(together, shares)) + self.to_come
        fabric, like, free = self._fabric, self._largest.needs, []
        if clique:
            missing -= self._free_seats[clique]
            free = [_packing.free_space(fabric, fabric.hosts[node], like) for node in Room(fabric).nodes(clique, like)]
            free.sort(key=lambda space: -_packing.seats(space, like))
        shares.sort(key=len, reverse=True)
        filled = _packing.filled(shares, like, missing, itertools.chain(free, itertools.repeat(self._whole_node)))
        return alone + list(itertools.islice(filled, self.too_many))


def node_by_node(members: Iterable[PodRecord]) -> list[Needs]:
    """What each node must hold for these Pods: one Pod, or all that name one share."""
    alone, shares = _by_node(members)
    return alone + list(map(together, shares))


def _by_node(members: Iterable[PodRecord]) -> tuple[list[Needs], list[list[Needs]]]:
    """The Pods that have a node to themselves, and those of each share."""
    alone, shares = list[Needs](), defaultdict[str, list[Needs]](list)
    for member in members:
        (shares[member.sharing.share] if member.sharing else alone).append(member.needs)
    return alone, list(shares.values())
