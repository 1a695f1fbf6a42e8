"""Which node each share that has none yet is going to take.

A Pod's claims are immutable, so its share is chosen at admission, before any node is. A pooled share must therefore
never get more Pods than its node will hold. Each share that has no node yet is *planned* onto one: the oldest onto the
free node with the most GPUs, the next onto the best of the rest, and so on. A gang's shares keep to one clique. The
webhook fills a share only as far as its node allows, and the reconciler steers the share to such a node. Both work the
plan out from what they see.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import cached_property

from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._needs import Needs
from nvlink_webhook.fabric._nodes import Host
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.model import names
from nvlink_webhook.model.objects import NamespacedName
from nvlink_webhook.model.pod import Requirement
from nvlink_webhook.policy._gangs import GangId
from nvlink_webhook.sharing._book import ShareBook
from nvlink_webhook.sharing._shares import Share, Sitter, Wish, read_share, wish_of
from nvlink_webhook.sharing._steers import steer_between

_MOST_MISFITS = 4
"""After this many kinds of a namespace's shares have fitted no node, a plan skips its others. Each costs a search."""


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
        self._book = fabric.attached(ShareBook)
        self._changed: dict[str, dict[str, Share]] = {}
        """By namespace and name, the shares that differ from the book's."""
        self._planned: dict[NamespacedName, Host] = {}
        self._taken: set[str] = set()
        self._added: Counter[tuple[str, str]] = Counter()
        """By namespace and gang, the Pods that only this plan knows of."""
        self._is_made = False
        self._homes: dict[GangId, set[str]] = {}
        self._searches: dict[tuple[Wish, str | None], Iterator[Host]] = {}
        """The nodes in a clique, or in all, that are still to be tried. Those that were passed over stay unfit."""
        self._has_a_free_node: dict[Sitter, bool] = {}
        self._steers: dict[tuple[Wish, int, str | None], tuple[list[Host], list[Host]]] = {}
        for key in self._book.unplaced if self._pins else ():
            if any(member.uid in self._pins for member in fabric.sharers.of(*key)):
                self._changed.setdefault(key[0], {})[key[1]] = read_share(fabric, key, now, self._pins)
        for name, sitter in reserved:
            self.add(self.share(name), sitter)

    def share(self, name: NamespacedName) -> Share:
        found = self._changed.get(name[0], {}).get(name[1]) or self._book.shares.get(name[0], {}).get(name[1])
        return found or read_share(self.fabric, name, self._now, {})

    def shares_in(self, namespace: str) -> Mapping[str, Share]:
        return self._book.shares.get(namespace, {}) | self._changed.get(namespace, {})

    def names_in(self, namespace: str) -> set[str]:
        return set(self.shares_in(namespace))

    def add(self, share: Share, sitter: Sitter) -> None:
        changed = self._changed.setdefault(share.namespace, {})
        if share.name not in changed:
            changed[share.name] = share.copy()
        changed[share.name].add(sitter)
        self._added[share.namespace, sitter.gang] += 1
        self._note_home(changed[share.name])

    def is_moving(self, share: Share) -> bool:
        return share.is_moving or self._now < share.fresh_until

    def host_of(self, share: Share) -> Host | None:
        """The node that it has, or else the one that it is planned onto."""
        if share.node:
            return self.fabric.hosts.get(share.node)
        self._make()
        return self._planned.get((share.namespace, share.name))

    def home(self, namespace: str, gang: str) -> Set[str]:
        """The cliques in which a gang has Pods, pins, seats or planned shares."""
        self._make()
        return self._home(GangId.named(namespace, gang)) if gang else set()

    def pods_of(self, namespace: str, gang: str) -> int:
        return len(self.fabric.gangs.get(GangId.named(namespace, gang), ())) + self._added[namespace, gang]

    def wake(self, shares: Iterable[Share]) -> None:
        """Plan these shares although their Pods are held. Otherwise such a share keeps no node from the others."""
        for share in shares:
            if share.waiting and not (share.node or share.is_released or self.host_of(share)):
                self.try_to_plan(share)

    def try_to_plan(self, share: Share, *more: Sitter, may_split: bool = True) -> bool:
        """Find a node for the share's Pods and `more`. With `may_split`, a gang that is not required may leave home."""
        self._make()
        wish = wish_of([*share.waiting, *more]) if more else share.wish
        for clique in self._cliques_for(share.namespace, wish, may_split):
            if (wish, clique) not in self._searches:
                self._searches[wish, clique] = self._search(wish, clique)
            if host := next(self._searches[wish, clique], None):
                self._planned[share.namespace, share.name] = host
                self._taken.add(host.name)
                self._note_home(share)
                return True
        return False

    def open_seats(self, sitter: Sitter) -> Counter[str]:
        """For each clique, about how many such Pods its unplanned nodes would take. Only GPUs are counted."""
        self._make()
        found, gpus = Counter[str](), max(1, sitter.gpus)
        for host in self._free_nodes:
            if host.clique and host.name not in self._taken and sitter.may_use(host):
                found[host.clique] += self.free_gpus(host) // gpus
        return +found

    def has_unplanned_nodes(self, clique: str, shares: Sequence[Needs]) -> bool:
        """Whether shares with these needs could go to the clique, and take no node that another is planned onto."""
        self._make()
        left = [host for host in reversed(self._free_in(clique)) if host.name not in self._taken]
        for needs in shares:
            if (host := next((each for each in left if self._takes(each, Sitter(needs))), None)) is None:
                return False
            left.remove(host)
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
        """A requirement that keeps a share to nodes like its planned one. None if no other could take a Pod of it."""
        self.wake([share])
        if (planned := self.host_of(share)) is None:
            return None
        # A share that went to another clique would leave its own gang, or could take a node that another gang needs.
        key = share.wish, self.free_gpus(planned), planned.clique if any(self._homes.values()) else None
        if key not in self._steers:
            self._steers[key] = self._right_and_wrong(*key)
        right, wrong = self._steers[key]
        return steer_between(right, wrong, next((at for at, host in enumerate(right) if host is planned), 0))

    def holds(self, host: Host, load: Mapping[str, int]) -> bool:
        return all(self.fabric.resources.free(host, resource) >= amount for resource, amount in load.items())

    def free_gpus(self, host: Host) -> int:
        return self.fabric.resources.free(host, names.WHOLE_GPU)

    def _right_and_wrong(self, wish: Wish, gpus: int, clique: str | None) -> tuple[list[Host], list[Host]]:
        right, wrong = list[Host](), list[Host]()
        for host in self._free_nodes:
            takes = [self._takes(host, each) for each in wish.kinds]
            if any(takes):
                is_alike = self.free_gpus(host) == gpus and all(takes) and self.holds(host, wish.load)
                (right if is_alike and clique in (None, host.clique) else wrong).append(host)
        return right, wrong

    def _make(self) -> None:
        """Plan each share that is on its way to a node. Most seats are found without that, so it waits until asked."""
        if self._is_made:
            return
        self._is_made = True
        changed = {(home, name): share for home, shares in self._changed.items() for name, share in shares.items()}
        moving = (each for each in (self._book.unplaced | changed).values() if not each.node and self.is_moving(each))
        misfits: dict[str, set[Wish]] = {}
        for share in sorted(moving, key=lambda share: (bool(share.pool), share.name[-16:])):
            if len(self._taken) == len(self._book.free_gpus):
                break
            if len(misfits.get(share.namespace, ())) < _MOST_MISFITS and not self.try_to_plan(share):
                misfits.setdefault(share.namespace, set()).add(share.wish)

    def _search(self, wish: Wish, clique: str | None) -> Iterator[Host]:
        """The unplanned nodes that hold these Pods, those with the most free GPUs first."""
        free_gpus, taken = self._book.free_gpus, self._taken
        for host in self._free_nodes if clique is None else self._free_in(clique):
            if free_gpus[host.name] < wish.gpus:
                return
            if (
                host.name not in taken
                and all(each.may_use(host) for each in wish.kinds)
                and self.holds(host, wish.load)
            ):
                yield host

    def _cliques_for(self, namespace: str, wish: Wish, may_split: bool) -> Iterator[str | None]:
        """Where to look, in order. None stands for everywhere. A gang tries where it was seated, then the roomiest."""
        if not wish.tied:
            yield wish.pin
            return
        seated_in = wish.tied[0].seated_in
        if homes := [home for each in wish.tied if (home := self._home(GangId.named(namespace, each.gang)))]:
            yield from sorted(set.intersection(*homes), key=lambda clique: (clique != seated_in, clique))
            if may_split and not any(each.required for each in wish.tied):
                yield None
            return
        if seated_in:
            yield seated_in
        yield from most_first(self.open_seats(wish.tied[0]))

    def _home(self, gang: GangId) -> set[str]:
        if gang not in self._homes:
            fabric = self.fabric
            peers = (each for each in fabric.gangs.get(gang, {}).values() if not each.terminating)
            cliques = (fabric.clique_of(fabric.node_for(pod)) or pod.pin or self._pins.get(pod.uid) for pod in peers)
            self._homes[gang] = set(filter(None, cliques))
        return self._homes[gang]

    def _note_home(self, share: Share) -> None:
        for each in share.wish.tied:
            planned = self._planned.get((share.namespace, share.name))
            if clique := planned.clique if planned else self.fabric.clique_of(share.node):
                self._home(GangId.named(share.namespace, each.gang)).add(clique)

    def _takes(self, host: Host, sitter: Sitter) -> bool:
        return sitter.may_use(host) and self.holds(host, dict(sitter.needs.requests))

    def _free_in(self, clique: str) -> list[Host]:
        return self._ranked(self.fabric.cliques.get(clique, {}).keys() & self._book.free_gpus.keys())

    @cached_property
    def _free_nodes(self) -> list[Host]:
        return self._ranked(self._book.free_gpus)

    def _ranked(self, nodes: Iterable[str]) -> list[Host]:
        """These free nodes, those with the most GPUs first."""
        ranked = sorted(sorted(nodes), key=self._book.free_gpus.__getitem__, reverse=True)
        return list(map(self.fabric.hosts.__getitem__, ranked))
