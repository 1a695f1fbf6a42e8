"""Which node each share that has none yet is going to take.

A Pod's claims are immutable, so its share is chosen at admission, before any node is. A share must therefore never get
more Pods than its node will hold. Each share that has no node yet is *planned* onto one: the oldest onto the free node
with the most GPUs, the next onto the best of the rest, and so on. A gang's shares keep to one clique. The webhook fills
a share only as far as its node allows, and the reconciler steers the share to such a node. Both work the plan out from
what they see.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from functools import cached_property

from nvlink_webhook.fabric import _packing
from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._needs import CHANNEL, Needs, total_of
from nvlink_webhook.fabric._nodes import Host
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.model import names
from nvlink_webhook.model.objects import NamespacedName
from nvlink_webhook.model.pod import Requirement
from nvlink_webhook.policy._gangs import GangId
from nvlink_webhook.sharing._shares import Share, Sitter, read_share

MOST_STEERED = 64
"""The most host names in one steer."""


def most_first(seats: Counter[str]) -> list[str]:
    return sorted(seats, key=lambda clique: (-seats[clique], clique))


class SharePlan:
    """The shares at one moment. `reserved` holds the seats of Pods that `fabric` does not show yet.

    `pins` gives, by Pod uid, the pins that it does not show yet.
    """

    def __init__(
        self,
        fabric: Fabric,
        now: float,
        reserved: Iterable[tuple[NamespacedName, Sitter]] = (),
        pins: Mapping[str, str | None] | None = None,
    ) -> None:
        self.fabric, self._now, self._pins = fabric, now, pins or {}
        self._shares: dict[NamespacedName, Share] = {}
        self._planned: dict[Share, Host] = {}
        self._is_made = False
        self._homes: dict[GangId, set[str]] = {}
        self._seats: dict[Sitter, dict[str, dict[str, int]]] = {}
        """For each kind of Pod, by clique, its seats on each node that no share is planned onto."""
        self._has_a_free_node: dict[Sitter, bool] = {}
        self._fit_nowhere: set[tuple[Sitter, ...]] = set()
        """Sets of Pods that fit no unplanned node. Gangs are left out, because the cliques open to them can change."""
        for name, sitter in reserved:
            self.add(self.share(name), sitter)

    def share(self, name: NamespacedName) -> Share:
        if name not in self._shares:
            self._shares[name] = read_share(self.fabric, name, self._now, self._pins)
        return self._shares[name]

    def names_in(self, namespace: str) -> set[str]:
        return {
            *self.fabric.sharers.in_namespace(namespace),
            *(name for home, name in self._shares if home == namespace),
        }

    def add(self, share: Share, sitter: Sitter) -> None:
        self._shares[share.namespace, share.name] = share
        share.waiting.append(sitter)
        share.is_moving = True
        self._note_home(share)

    def host_of(self, share: Share) -> Host | None:
        """The node that it has, or else the one that it is planned onto."""
        if share.node:
            return self.fabric.hosts.get(share.node)
        self._make()
        return self._planned.get(share)

    def home(self, namespace: str, gang: str) -> Set[str]:
        """The cliques in which a gang has Pods, pins, seats or planned shares."""
        self._make()
        return self._home(GangId.named(namespace, gang)) if gang else set()

    def wake(self, shares: Iterable[Share]) -> None:
        """Plan these shares although their Pods are held. Otherwise such a share keeps no node from the others."""
        self._make()
        for share in shares:
            if share.waiting and not (share.node or share.is_released or share in self._planned):
                self.try_to_plan(share)

    def try_to_plan(self, share: Share, *more: Sitter, may_split: bool = True) -> bool:
        """Find a node for the share's Pods and `more`. With `may_split`, a gang that is not required may leave home."""
        self._make()
        sitters = (*share.waiting, *more)
        if sitters in self._fit_nowhere:
            return False
        load, kinds = total_of(each.needs for each in sitters), set(sitters)
        for host in self._candidates(share.namespace, sitters, may_split):
            if self.holds(host, load) and all(each.may_use(host) for each in kinds):
                self._planned[share] = self._unplanned.pop(host.name)
                for by_clique in self._seats.values():
                    by_clique.get(host.clique or "", {}).pop(host.name, None)
                self._note_home(share)
                return True
        if not any(each.gang for each in sitters):
            self._fit_nowhere.add(sitters)
        return False

    def open_seats(self, sitter: Sitter) -> Counter[str]:
        """For each clique, how many such Pods its unplanned nodes would take."""
        self._make()
        return +Counter({clique: sum(nodes.values()) for clique, nodes in self._seats_for(sitter).items()})

    def has_unplanned_nodes(self, clique: str, shares: Sequence[Needs]) -> bool:
        """Whether shares with these needs could go to the clique, and take no node that another is planned onto."""
        self._make()
        taken = set[str]()
        for needs in shares:
            nodes = self._seats_for(Sitter(needs)).get(clique, {})
            if (node := next((each for each in reversed(nodes) if each not in taken), None)) is None:
                return False
            taken.add(node)
        return True

    def is_shut_out(self, member: PodRecord) -> bool:
        """Whether an unbound Pod has no room on its share's node or, if that has none, on any that it is steered to."""
        sitter, node = Sitter.of(member), self.fabric.node_for(member)
        if node is None:
            return not self.has_a_free_node(sitter)
        host = self.fabric.hosts.get(node)
        return not (host and self._takes(host, sitter))

    def has_a_free_node(self, sitter: Sitter) -> bool:
        if sitter not in self._has_a_free_node:
            self._has_a_free_node[sitter] = any(self._takes(host, sitter) for host in self._free_nodes)
        return self._has_a_free_node[sitter]

    def steer(self, share: Share) -> Requirement | None:
        """A requirement that keeps a share to nodes like its planned one. None if no other node could take a Pod of it.

        It lists the nodes to avoid where it can, because a Pod keeps it for good, and more nodes may become free.
        """
        self.wake([share])
        if (planned := self._planned.get(share)) is None:
            return None
        load, kinds, right, wrong = share.load(), set(share.waiting), list[str](), list[str]()
        # A share that went to another clique would leave its own gang, or could take a node that another gang needs.
        keeps_clique = any(each.has_a_gang for each in self._planned)
        for host in self._free_nodes:
            takes = [self._takes(host, each) for each in kinds]
            if any(takes) and (hostname := host.labels.get(names.HOSTNAME_LABEL)):
                is_alike = self.free_gpus(host) == self.free_gpus(planned) and all(takes) and self.holds(host, load)
                is_allowed = host.clique == planned.clique or not keeps_clique
                (right if is_alike and is_allowed else wrong).append(hostname)
        if not (right and wrong):
            return None
        if len(wrong) <= MOST_STEERED:
            return Requirement(names.HOSTNAME_LABEL, "NotIn", (names.STEER_MARK, *wrong))
        first = right.index(own) if (own := planned.labels.get(names.HOSTNAME_LABEL, "")) in right else 0
        some = (right[first:] + right[:first])[:MOST_STEERED]
        return Requirement(names.HOSTNAME_LABEL, "In", (names.STEER_MARK, *some))

    def holds(self, host: Host, load: Mapping[str, int]) -> bool:
        return all(self.fabric.resources.free(host, resource) >= amount for resource, amount in load.items())

    def free_gpus(self, host: Host) -> int:
        return self.fabric.resources.free(host, names.WHOLE_GPU)

    def _make(self) -> None:
        """Plan each share that is on its way to a node. This looks at every node, so it waits until it is needed."""
        if self._is_made:
            return
        self._is_made = True
        for namespace, shares in self.fabric.sharers.unbound.items():
            for name in shares:
                self.share((namespace, name))
        for share in sorted(self._shares.values(), key=lambda share: share.age_order):
            if share.is_moving and not share.node:
                self.try_to_plan(share)

    def _candidates(self, namespace: str, sitters: Sequence[Sitter], may_split: bool) -> Iterable[Host]:
        """The unplanned nodes, the largest first. A gang's come by clique: where it was seated, then the roomiest."""
        tied = [each for each in sitters if each.gang]
        if not tied:
            return self._unplanned.values()
        cliques = sorted(most_first(self.open_seats(tied[0])), key=lambda clique: clique != tied[0].seated_in)
        homes = [home for each in tied if (home := self._home(GangId.named(namespace, each.gang)))]
        away = [clique for clique in cliques if any(clique not in home for home in homes)]
        cliques = [clique for clique in cliques if clique not in away]
        if may_split and not any(each.required for each in tied):
            cliques += away
        return (self._unplanned[node] for clique in cliques for node in self._seats_for(tied[0])[clique])

    def _home(self, gang: GangId) -> set[str]:
        if gang not in self._homes:
            fabric = self.fabric
            peers = (each for each in fabric.gangs.get(gang, {}).values() if not each.terminating)
            cliques = (fabric.clique_of(fabric.node_for(pod)) or pod.pin or self._pins.get(pod.uid) for pod in peers)
            self._homes[gang] = set(filter(None, cliques))
        return self._homes[gang]

    def _note_home(self, share: Share) -> None:
        planned = self._planned.get(share)
        if clique := planned.clique if planned else self.fabric.clique_of(share.node):
            for gang in {each.gang for each in share.waiting if each.gang}:
                self._home(GangId.named(share.namespace, gang)).add(clique)

    def _seats_for(self, sitter: Sitter) -> dict[str, dict[str, int]]:
        kind = sitter._replace(gang="", required=False, seated_in=None)
        if kind not in self._seats:
            self._seats[kind] = defaultdict(dict)
            for host in self._unplanned.values():
                seats = _packing.seats(_packing.free_space(self.fabric, host, kind.needs), kind.needs)
                if seats and host.clique and kind.may_use(host):
                    self._seats[kind][host.clique][host.name] = seats
        return self._seats[kind]

    def _takes(self, host: Host, sitter: Sitter) -> bool:
        return self.holds(host, dict(sitter.needs.requests)) and sitter.may_use(host)

    @cached_property
    def _free_nodes(self) -> list[Host]:
        """The nodes with a free channel and free GPUs, those with the most first."""
        fabric = self.fabric
        usable = (host for host in fabric.hosts.values() if host.usable and not fabric.has_stuck_label(host))
        hosts = (host for host in usable if fabric.resources.free(host, CHANNEL) > 0)
        ranked = sorted((-gpus, host.name) for host in hosts if (gpus := self.free_gpus(host)) > 0)
        return [fabric.hosts[name] for _, name in ranked]

    @cached_property
    def _unplanned(self) -> dict[str, Host]:
        return {host.name: host for host in self._free_nodes}
