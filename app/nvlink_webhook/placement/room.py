"""Whether some Pods fit a clique. Each Pod, or each share, needs a node to itself, because a node has one channel."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum, auto

from nvlink_webhook.placement.fabric import CHANNEL, Fabric, Host, held_on_its_node
from nvlink_webhook.placement.members import Member, Needs


class When(Enum):
    NOW = auto()
    EMPTY = auto()
    """As if no node had Pods, and none were cordoned, unready, or without its label or its channel for the moment."""


class Room:
    """Answers for the fabric as it is now. The room of the Pods in `without` counts as free."""

    def __init__(self, fabric: Fabric, when: When = When.NOW, without: Iterable[Member] = ()) -> None:
        self._fabric, self._when = fabric, when
        self._freed: defaultdict[tuple[str, str], int] = defaultdict(int)
        for member in without:
            for resource, requested in held_on_its_node(member):
                self._freed[member.node or "", resource] += requested
        self._nodes: dict[tuple[str, Needs], list[str]] = {}

    def nodes(self, clique: str, needs: Needs) -> list[str]:
        """The clique's nodes that could take one such Pod."""
        key = (clique, needs)
        if key not in self._nodes:
            hosts = self._fabric.cliques.get(clique, {}).values()
            self._nodes[key] = [host.name for host in hosts if self._takes(host, needs)]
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

    def _takes(self, host: Host, needs: Needs) -> bool:
        fabric, now = self._fabric, self._when is When.NOW
        if now and not (host.usable and self._has(host, CHANNEL, 1000)):
            return False
        for resource, requested in needs.requests:
            if not (self._has(host, resource, requested) if now else fabric.capacity(host, resource) >= requested):
                return False
        taints = host.taints + host.passing_taints if now else host.taints
        return needs.constraints.allow(host.name, host.labels, taints)

    def _has(self, host: Host, resource: str, requested: int) -> bool:
        return self._fabric.free(host, resource) + self._freed.get((host.name, resource), 0) >= requested
