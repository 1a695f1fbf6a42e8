"""Sharing's say in placement: which clique suits a gang's shares, and which nodes each share is steered to."""

from nvlink_webhook.fabric._gangs import Gang
from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.fabric._room import Room
from nvlink_webhook.model.pod import Requirement
from nvlink_webhook.placement._steering import CliqueAdvice, Made, Release, Steered, Steering
from nvlink_webhook.sharing._share_plan import SharePlan


def steered(fabric: Fabric, releases: list[Release], made: Made, now: float) -> list[Steered]:
    """The releases, with a steer for each Pod whose share has no node.

    The Pods of one share must not be pinned to different cliques, as two replicas of a set could be. The first wins.
    """
    pins = dict(made)
    for pod, clique in releases:
        if pod.sharing and clique:
            peers = fabric.sharers.of(pod.namespace, pod.sharing.share)
            earlier = (fabric.clique_of(fabric.node_for(pod)), *(peer.pin or pins.get(peer.uid) for peer in peers))
            pins[pod.uid] = next(filter(None, earlier), clique)
        else:
            pins[pod.uid] = clique
    plan = SharePlan(fabric, now, pins=pins)
    share_of = {pod.uid: plan.share((pod.namespace, pod.sharing.share)) for pod, _ in releases if pod.sharing}
    unplaced = sorted({share for share in share_of.values() if not share.node}, key=lambda share: share.age_order)
    steers = {share: plan.steer(share) for share in unplaced}

    def steer_for(pod: PodRecord) -> Requirement | None:
        return steers.get(share_of[pod.uid]) if pod.sharing and pod.sharing.node_terms else None

    return [(Release(pod, pins[pod.uid]), steer_for(pod)) for pod, _ in releases]


class ShareAdvice(CliqueAdvice):
    """Advises placement on the cliques that suit a gang's shares."""

    def __init__(self, fabric: Fabric, now: float, made: Made) -> None:
        self._plan = SharePlan(fabric, now, pins=made)

    def tied_to(self, gang: Gang) -> str | None:
        """The clique in which the gang's shares are planned, if it has seats beside other Pods, which go there too."""
        names = {(member.namespace, member.sharing.share) for member in gang.waiting if member.sharing}
        shares = sorted(map(self._plan.share, names), key=lambda share: share.age_order)
        if not any(share.is_mixed and not share.node for share in shares):
            return None
        self._plan.wake(shares)
        cliques = {host.clique if host else None for host in map(self._plan.host_of, shares)}
        cliques |= gang.cliques(gang.staying).keys()
        return cliques.pop() if len(cliques) == 1 else None

    def narrowed(self, gang: Gang, cliques: list[str], room: Room) -> list[str]:
        """Narrow the cliques to those where the gang takes no node that other shares are sized to, if any has room."""
        sharer = next((member.gang for member in gang.waiting if member.sharing), None)
        if sharer is None:
            return cliques
        planned, shares = self._plan.home(sharer.namespace, sharer.name), gang.further_nodes(gang.waiting)
        harmless = [each for each in cliques if each in planned or self._plan.has_unplanned_nodes(each, shares)]
        return harmless if any(room.fits(each, gang.needs_in(each, gang.pods)) for each in harmless) else cliques


STEERING = Steering(ShareAdvice, steered)
