"""Whether some Pods fit a clique. Each Pod, or each share, needs a node to itself, because a node has one channel."""

from collections import Counter
from collections.abc import Iterable, Sequence
from enum import Enum, auto

from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._needs import CHANNEL, ONE, Needs
from nvlink_webhook.fabric._nodes import Host
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.fabric._tally import tally


class When(Enum):
    """The moment for which room is counted."""

    NOW = auto()
    EMPTY = auto()
    """As if no node had Pods, no device were tainted, and no node were cordoned, unready or wrongly labelled."""


class Room:
    """Says which nodes and cliques have room, while the fabric does not change.

    The room that the Pods in `without` use, or are nominated for, counts as free.
    """

    def __init__(self, fabric: Fabric, when: When = When.NOW, without: Iterable[PodRecord] = ()) -> None:
        self._fabric, self._when = fabric, when
        self._freed: dict[str, Counter[str]] = {}
        for member in without:
            if host := fabric.hosts.get(member.node or member.nominated or ""):
                for resource, requested in fabric.resources.taken_by(member, host):
                    tally(self._freed, host.name, resource, requested)
        self._nodes: dict[tuple[str, Needs], list[str]] = {}

    def nodes(self, clique: str, needs: Needs) -> list[str]:
        """The clique's nodes that could take one such Pod."""
        key = (clique, needs)
        if key not in self._nodes:
            hosts = self._fabric.cliques.get(clique, {}).values()
            self._nodes[key] = [host.name for host in hosts if self.takes(host, needs)]
        return self._nodes[key]

    def seats(self, clique: str, pods: Sequence[Needs], promised: Sequence[Needs] = ()) -> int:
        """How many of `pods` get a node, after as many of the `promised` Pods as can have got theirs."""
        holder: dict[str, int] = {}
        everyone = [*promised, *pods]

        def seat(pod: int, tried: set[str]) -> bool:
            """Take a free node. Failing that, take another Pod's, if that Pod can move."""
            nodes = self.nodes(clique, everyone[pod])
            for node in sorted(nodes, key=holder.__contains__):
                if node not in tried:
                    tried.add(node)
                    if node not in holder or seat(holder[node], tried):
                        holder[node] = pod
                        return True
            return False

        seated, full_for = 0, set()
        for pod, needs in enumerate(everyone):
            if needs in full_for or not seat(pod, set()):
                full_for.add(needs)
            elif pod >= len(promised):
                seated += 1
        return seated

    def fits(self, clique: str, pods: Sequence[Needs], promised: Sequence[Needs] = ()) -> bool:
        if len(pods) > len(self._fabric.cliques.get(clique, ())):
            return False
        candidates = {node for needs in set(pods) for node in self.nodes(clique, needs)}
        return len(candidates) >= len(pods) and self.seats(clique, pods, promised) == len(pods)

    def may_crowd_out(self, clique: str, pods: Sequence[Needs], rivals: Sequence[Needs]) -> bool:
        """Whether `rivals` could leave `pods` too few nodes. The scheduler gives a rival any node that it can use."""
        for needs, count in Counter(pods).items():
            nodes = set(self.nodes(clique, needs))
            contested = [nodes.intersection(self.nodes(clique, rival)) for rival in rivals]
            lost = min(sum(map(bool, contested)), len(set().union(*contested)))
            if lost and len(nodes) - lost < count:
                return True
        return False

    def cliques_for(self, pods: Sequence[Needs]) -> list[str]:
        return [clique for clique in sorted(self._fabric.cliques) if self.fits(clique, pods)]

    def takes(self, host: Host, needs: Needs) -> bool:
        """Whether the node could take one such Pod, with our claim and our affinity."""
        book = self._fabric.resources
        if self._when is When.EMPTY:
            return book.would_hold(host, needs) and needs.constraints.allow(host.name, host.labels, host.taints)
        freed = self._freed.get(host.name)
        has_channel = book.free(host, CHANNEL) + (freed[CHANNEL] if freed else 0) >= ONE
        is_open = host.usable and has_channel and not self._fabric.has_stuck_label(host)
        return is_open and self.takes_unpatched(host, needs)

    def takes_unpatched(self, host: Host, needs: Needs) -> bool:
        """Whether the node could take one such Pod now, if it needed neither a channel nor a clique."""
        return self._fabric.resources.holds(host, needs, self._freed.get(host.name)) and host.admits(needs.constraints)
