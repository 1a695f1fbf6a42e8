"""Sharing's say in placement: which clique suits a gang's shares, and which nodes each share is steered to."""

from collections import Counter
from functools import cached_property

from nvlink_webhook.fabric._gangs import Gang
from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._needs import Needs, together
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.fabric._room import Room
from nvlink_webhook.fabric._sizes import Sizes
from nvlink_webhook.model import domains
from nvlink_webhook.model.objects import NamespacedName
from nvlink_webhook.model.pod import Requirement
from nvlink_webhook.placement._steering import CliqueAdvice, Made, Release, Steered, Steering
from nvlink_webhook.policy._gangs import GangId
from nvlink_webhook.sharing._share_plan import SharePlan
from nvlink_webhook.sharing._steers import steer_between


def steered(
    fabric: Fabric, releases: list[Release], made: Made, now: float, sizes: Sizes | None = None
) -> list[Steered]:
    """The releases, with a steer for each Pod whose share has no node.

    The Pods of one share must not be pinned to different cliques, as two replicas of a set could be. The first wins.
    """
    pins = dict(made)
    unplaced: dict[NamespacedName, PodRecord] = {}
    for pod, clique in releases:
        if pod.sharing and clique:
            peers = fabric.sharers.of(pod.namespace, pod.sharing.share)
            earlier = (fabric.clique_of(fabric.node_for(pod)), *(peer.pin or pins.get(peer.uid) for peer in peers))
            pins[pod.uid] = next(filter(None, earlier), clique)
        else:
            pins[pod.uid] = clique
        if pod.sharing and not fabric.node_for(pod):
            unplaced[pod.namespace, pod.sharing.share] = pod

    by_ordinal = _BlockSteers(fabric, sizes or {}, made)
    steers = {name: by_ordinal.steer(pod, pins[pod.uid]) for name, pod in unplaced.items() if not pod.is_pooled}
    if pooled := sorted(unplaced.keys() - steers.keys(), key=lambda name: domains.share_number(name[1])):
        plan = SharePlan(fabric, now, pins=pins)
        steers |= {name: plan.steer(plan.share(name)) for name in pooled}

    def steer_for(pod: PodRecord) -> Requirement | None:
        return steers.get((pod.namespace, pod.sharing.share)) if pod.sharing and pod.sharing.node_terms else None

    return [(Release(pod, pins[pod.uid]), steer_for(pod)) for pod, _ in releases]


class _BlockSteers:
    """Keeps each share by ordinal off the nodes that could take its first Pod, but not all of them.

    Nothing mends such a share, so its steer rules out no more than it must.
    """

    def __init__(self, fabric: Fabric, sizes: Sizes, made: Made) -> None:
        self._fabric, self._sizes, self._made, self._room = fabric, sizes, made, Room(fabric)
        self._gangs: dict[GangId, tuple[Gang, dict[str, Needs]]] = {}
        self._nodes: dict[tuple[Needs, str | None], set[str]] = {}
        self._in_tight_nodes: Counter[str | None] = Counter()

    def steer(self, pod: PodRecord, clique: str | None) -> Requirement | None:
        if not (pod.sharing and pod.sharing.block and (key := pod.placed_with)):
            return None
        share, clique = pod.sharing.share, clique or pod.pin
        gang, needs_of = self._gang(key)
        right = self._nodes_for(needs_of.get(share, pod.needs), clique)
        if clique and all(each.gated and each.uid not in self._made for each in self._fabric.sharers.of(key[0], share)):
            # A share that is not full leaves the large nodes to its gang's others, if those may run out.
            large = self._nodes_for(together([pod.needs] * pod.sharing.block.seats), clique)
            wanted = (len(each.needs_in(clique, each.waiting)) for each in gang.segments)
            if len(right - large) > self._in_tight_nodes[clique] and len(large) < sum(wanted):
                self._in_tight_nodes[clique] += 1
                right = right - large
        if not (wrong := self._nodes_for(pod.needs, clique) - right):
            return None
        hosts = self._fabric.hosts
        right_hosts, wrong_hosts = ([hosts[node] for node in sorted(nodes)] for nodes in (right, wrong))
        return steer_between(right_hosts, wrong_hosts, first=int(domains.share_number(share), 16))

    def would_be_stranded(self, pod: PodRecord, clique: str | None) -> bool:
        """Whether a node has room for this Pod, but none has room for its whole share."""
        if not (pod.sharing and pod.sharing.block and (key := pod.placed_with)):
            return False
        clique = clique or pod.pin
        if not self._nodes_for(pod.needs, clique) or self._fabric.node_for(pod):
            return False
        return not self._nodes_for(self._gang(key)[1].get(pod.sharing.share, pod.needs), clique)

    def _gang(self, key: GangId) -> tuple[Gang, dict[str, Needs]]:
        if key not in self._gangs:
            gang = Gang(self._fabric.placeable.get(key, {}).values(), self._fabric, self._sizes)
            self._gangs[key] = gang, {name: needs for each in gang.segments for name, needs in each.share_needs.items()}
        return self._gangs[key]

    def _nodes_for(self, needs: Needs, clique: str | None) -> set[str]:
        if (needs, clique) not in self._nodes:
            found = self._room.by_clique(needs).items()
            self._nodes[needs, clique] = {node for name, nodes in found if clique in (None, name) for node in nodes}
        return self._nodes[needs, clique]


class ShareAdvice(CliqueAdvice):
    """Advises placement on the cliques that suit a gang's pooled shares, and on when a share by ordinal may go."""

    def __init__(self, fabric: Fabric, sizes: Sizes, now: float, made: Made) -> None:
        self._fabric, self._now, self._made = fabric, now, made
        self._blocks = _BlockSteers(fabric, sizes, made)

    @cached_property
    def _plan(self) -> SharePlan:
        return SharePlan(self._fabric, self._now, pins=self._made)

    def may_go(self, release: Release) -> bool:
        """Whether the Pod can be released without the risk that only a part of its share is bound.

        A steer cannot guard against that when every free node is too small. It would rule those nodes out for good.
        """
        return not self._blocks.would_be_stranded(*release)

    def tied_to(self, gang: Gang) -> str | None:
        """The clique in which the gang's shares are planned, if it has seats beside other Pods, which go there too."""
        names = {
            (member.namespace, member.sharing.share) for member in gang.waiting if member.sharing and member.is_pooled
        }
        shares = sorted((self._plan.share(name) for name in names), key=lambda share: share.age_order)
        if not any(share.is_mixed and not share.node for share in shares):
            return None
        self._plan.wake(shares)
        cliques = {host.clique if host else None for host in map(self._plan.host_of, shares)}
        cliques |= gang.cliques(gang.staying).keys()
        return cliques.pop() if len(cliques) == 1 else None

    def narrowed(self, gang: Gang, cliques: list[str], room: Room) -> list[str]:
        """Narrow the cliques to those where the gang takes no node that other shares are sized to, if any has room."""
        sharer = next((member.gang for member in gang.waiting if member.is_pooled), None)
        if sharer is None:
            return cliques
        planned, shares = self._plan.home(sharer.namespace, sharer.name), gang.further_nodes(gang.waiting)
        harmless = [each for each in cliques if each in planned or self._plan.has_unplanned_nodes(each, shares)]
        return harmless if any(room.fits(each, gang.needs_in(each, gang.pods)) for each in harmless) else cliques


STEERING = Steering(ShareAdvice, steered)
