"""One gang, as the judge and the planner both see it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

from nvlink_webhook.placement.fabric import Fabric
from nvlink_webhook.placement.members import GangKey, Member, Needs, together
from nvlink_webhook.policy.cliques import Intent
from nvlink_webhook.workloads.interface import Owned

LARGEST = 10_000
"""A larger declared size counts as this many Pods, which is already more than any clique holds."""

Sizes = Mapping[tuple[str, Owned], int | None]
"""By namespace and owner, the sizes that have been read from owners. None for one that could not be."""


class Gang:
    def __init__(self, members: Iterable[Member], fabric: Fabric, sizes: Sizes) -> None:
        self._fabric, self._sizes = fabric, sizes
        self.everyone = sorted(members, key=lambda member: (member.changed, member.name))
        self.staying = [member for member in self.everyone if not member.terminating]
        self.pods = [member for member in self.staying if member.gpus]
        """The GPU Pods that are not terminating. Only they count."""
        self.bound = [member for member in self.pods if member.node]
        self.waiting = [member for member in self.pods if not member.node]
        intents = {member.belonging.intent for member in self.staying if member.belonging}
        self.intent = next((each for each in (Intent.REQUIRED, Intent.ANY) if each in intents), Intent.PREFERRED)

    @property
    def whole_set(self) -> GangKey | None:
        """The set of prefill and decode replicas that these Pods are in, if any."""
        return next((member.gang for member in self.pods if member.belonging and member.belonging.in_a_set), None)

    @property
    def owners(self) -> set[tuple[str, Owned]]:
        """The objects to read for `size`."""
        sizes = ((member.namespace, member.belonging.size) for member in self.pods if member.belonging)
        return {(namespace, size) for namespace, size in sizes if isinstance(size, Owned)}

    @cached_property
    def size(self) -> int | None:
        """How many GPU Pods it will have, as its owners declare. None if that is not known."""
        declared: dict[str, int] = {}
        present: Counter[str] = Counter()
        for member in self.pods:
            part, size = (member.belonging.part, member.belonging.size) if member.belonging else ("", None)
            number = self._sizes.get((member.namespace, size)) if isinstance(size, Owned) else size
            if number is None:
                return None
            declared[part] = max(number, declared.get(part, 0))
            present[part] += 1
        return min(LARGEST, sum(max(number, present[part]) for part, number in declared.items()))

    @property
    def count(self) -> int:
        """Its size, or failing that the number of its Pods so far."""
        return max(self.size or 0, len(self.pods))

    @cached_property
    def too_many(self) -> int:
        """One more than the largest clique has nodes. Lists of needs end there, so a huge gang costs no more."""
        return max(map(len, self._fabric.cliques.values()), default=0) + 1

    @property
    def to_come(self) -> list[Needs]:
        """What each further node must have for the Pods that do not exist yet.

        They are taken to be like the one with the most GPUs. If that sits in a share, they fill shares too.
        """
        missing = self.count - len(self.pods)
        if not missing:
            return []
        like = max(reversed(self.pods), key=lambda member: member.gpus)
        if like.sharing is None:
            return [like.needs] * min(missing, self.too_many)
        per_node, taken = self._fabric.gpus_per_node, Counter[str]()
        for member in self.pods:
            if member.sharing:
                taken[member.sharing.share] += member.gpus
        missing -= sum(max(0, per_node - gpus) // like.gpus for gpus in taken.values())
        seats = max(1, per_node // like.gpus)
        return [together([like.needs] * min(seats, left)) for left in range(missing, 0, -seats)[: self.too_many]]

    @property
    def needs(self) -> list[Needs]:
        """What the whole gang needs, node by node."""
        return (_by_node(self.pods) + self.to_come)[: self.too_many]

    def further_nodes(self, unbound: Iterable[Member]) -> list[Needs]:
        """What these Pods need, node by node. One whose share has a node needs no other."""
        return _by_node(member for member in unbound if not self._fabric.node_for(member))

    def cliques(self, members: Iterable[Member]) -> Counter[str]:
        """How many of these members each clique has, whether bound there, pinned to it or seated in it."""
        fabric = self._fabric
        return Counter(filter(None, (fabric.clique_of(fabric.node_for(member)) or member.pin for member in members)))


def _by_node(members: Iterable[Member]) -> list[Needs]:
    alone, shares = list[Needs](), defaultdict[str, list[Needs]](list)
    for member in members:
        (shares[member.sharing.share] if member.sharing else alone).append(member.needs)
    return alone + [together(each) for each in shares.values()]
