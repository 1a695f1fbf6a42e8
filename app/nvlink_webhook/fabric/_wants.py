"""What a waiting gang asks of the cliques, in round numbers, and where it is nearest to getting it.

Many gangs can wait at once, so this only counts nodes. `Room` has the last word on whether a gang fits.
"""

import functools
import heapq
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import NamedTuple

from nvlink_webhook.fabric._gangs import Gang
from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._kept import KeptRoom
from nvlink_webhook.fabric._needs import CHANNEL, ONE, Needs
from nvlink_webhook.fabric._nodes import Host
from nvlink_webhook.fabric._room import Room, When
from nvlink_webhook.policy._gangs import GangId

_MOST_KINDS = 16
"""The most unlike segments of one gang that are each tried on every clique."""


class Target(NamedTuple):
    """A clique, with the number of its nodes that a gang would take, and of those that are free for it."""

    clique: str
    wanted: int
    free: int


class Wants(NamedTuple):
    """The nodes that a gang needs for the commonest kind of its Pods."""

    needs: Needs
    sizes: tuple[tuple[int, int], ...]
    """Each number of nodes that must be in one clique, the largest first, with how many segments need that many."""
    cliques: frozenset[str]
    """The cliques that it could use if they were empty. There is none if it could not run even then."""

    def may_fit(self, free: Mapping[str, int]) -> bool:
        """Whether these numbers of free nodes may be enough. For segments of one size and kind, they then are."""
        counts = Counter(count for clique, count in free.items() if clique in self.cliques)
        if sum(count * cliques for count, cliques in counts.items()) < sum(size * many for size, many in self.sizes):
            return False
        return bool(self.cliques) and all(
            sum(count // size * cliques for count, cliques in counts.items())
            >= sum(other // size * many for other, many in self.sizes)
            for size, _ in self.sizes
        )

    def nearest(
        self, fabric: Fabric, free: Mapping[str, int], barred: Set[str] = frozenset(), *, by_waiting: bool = True
    ) -> list[Target]:
        """The cliques that lack the fewest nodes for its segments. Empty if too few are large enough.

        With `by_waiting`, a node counts only if it would take a Pod once its GPU Pods had ended.
        """
        nodes, taken = Room(fabric, When.EMPTY).by_clique(self.needs), Counter[str]()

        @functools.cache
        def capacity(clique: str) -> int:
            hosts = (fabric.hosts[node] for node in nodes.get(clique, ()))
            return sum(not by_waiting or _opens_by_waiting(host, self.needs, fabric) for host in hosts)

        def rank(clique: str, size: int) -> tuple[int, int, str]:
            still_free = max(0, free.get(clique, 0) - taken[clique])
            return max(0, size - still_free), still_free, clique

        for size, many in self.sizes:
            ranked, left = sorted(rank(clique, size) for clique in self.cliques - barred), many
            while left:
                if not ranked:
                    return []
                *_, clique = heapq.heappop(ranked)
                if capacity(clique) - taken[clique] >= size:
                    taken[clique] += size
                    left -= 1
                    heapq.heappush(ranked, rank(clique, size))
        return [Target(clique, wanted, free.get(clique, 0)) for clique, wanted in sorted(taken.items())]


def _opens_by_waiting(host: Host, needs: Needs, fabric: Fabric) -> bool:
    """Whether only GPU Pods keep such a Pod off the node. A DaemonSet or a cordon may stay for good."""
    book = fabric.resources
    if not (host.usable and host.admits(needs.constraints)) or fabric.has_stuck_label(host):
        return False
    return all(
        book.free_without_gpu_pods(host, name) - (0 if needs.device_tolerations else book.tainted(host, name)) >= amount
        for name, amount in (*needs.requests, (CHANNEL, ONE))
    )


def wants_of(segments: Sequence[Gang], fabric: Fabric) -> Wants:
    """What these segments still need. If each has Pods in a clique already, only those cliques will do."""
    homes = [segment.cliques(segment.staying) for segment in segments]
    pods = [
        segment.further_nodes(segment.waiting) or segment.needs if segment.cliques(segment.pods) else segment.needs
        for segment in segments
    ]
    return wants_for(pods, fabric, {clique for home in homes for clique in home} if all(homes) else None)


def wants_for(segments: Sequence[Sequence[Needs]], fabric: Fabric, among: Iterable[str] | None = None) -> Wants:
    """What segments with these Pods need, of the cliques `among` or of all."""
    kinds = Counter(tuple(pods) for pods in segments if pods)
    needs = Counter(each for pods in kinds for each in pods).most_common(1)[0][0]
    sizes: Counter[int] = Counter()
    for pods, many in kinds.items():
        sizes[pods.count(needs)] += many
    empty, cliques = Room(fabric, When.EMPTY), set[str]()
    for pods in sorted(kinds, key=len, reverse=True)[:_MOST_KINDS]:
        if not (roomy := empty.cliques_for(pods, among)):
            return Wants(needs, (), frozenset())
        cliques.update(roomy)
    wants = Wants(needs, tuple(sorted((each for each in sizes.items() if each[0]), reverse=True)), frozenset(cliques))
    could_fit = wants.may_fit({clique: len(nodes) for clique, nodes in empty.by_clique(needs).items()})
    return wants if could_fit else Wants(needs, (), frozenset())


def free_nodes(room: Room, kept: KeptRoom, needs: Needs, but_for: GangId | None = None) -> dict[str, int]:
    """For each clique, its nodes for such a Pod, less those that promised Pods are sure to take."""
    nodes = room.by_clique(needs)
    free = {clique: len(each) for clique, each in nodes.items()}
    for clique in kept.promised.keys() & free.keys():
        ours = set(nodes[clique])
        for other, count in Counter(kept.promised_in(clique, but_for)).items():
            if ours.issuperset(theirs := room.by_clique(other).get(clique, ())):
                free[clique] = max(0, free[clique] - min(count, len(theirs)))
    return free
