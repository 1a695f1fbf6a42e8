"""One gang, as the judge and the planner both see it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property

from nvlink_webhook.placement.fabric import Fabric
from nvlink_webhook.placement.members import GangKey, Member, Needs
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
        """One Pod more than the largest clique has nodes. Lists of needs end there, so a huge gang costs no more."""
        return max(map(len, self._fabric.cliques.values()), default=0) + 1

    @property
    def to_come(self) -> list[Needs]:
        """What its Pods that do not exist yet will need. They are taken to be like the one with the most GPUs."""
        missing = self.count - len(self.pods)
        if not missing:
            return []
        return [max(reversed(self.pods), key=lambda member: member.gpus).needs] * min(missing, self.too_many)

    @property
    def needs(self) -> list[Needs]:
        """What the whole gang needs."""
        return ([member.needs for member in self.pods] + self.to_come)[: self.too_many]

    def cliques(self, members: Iterable[Member]) -> Counter[str]:
        """How many of these members each clique has, whether bound there or pinned to it."""
        return Counter(filter(None, (self._fabric.clique_of(member.node) or member.pin for member in members)))
