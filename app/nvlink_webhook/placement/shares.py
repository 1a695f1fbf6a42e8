"""What the reconciler does for the Pods of shares: it steers them as they are released, and reseats the stranded."""

from collections.abc import Iterable, Iterator, Mapping

from nvlink_webhook.model import domains
from nvlink_webhook.model.pod import Requirement
from nvlink_webhook.placement.fabric import Fabric
from nvlink_webhook.placement.members import Member
from nvlink_webhook.placement.planner import Release
from nvlink_webhook.placement.seating import seat
from nvlink_webhook.placement.share_plan import SharePlan
from nvlink_webhook.placement.sitters import Sitter

Steered = tuple[Release, Requirement | None]

_NEWEST = 16**11 - 1
"""The latest time that a share's name can hold."""


def steered(fabric: Fabric, releases: list[Release], made: Mapping[str, str | None], now: float) -> list[Steered]:
    """The releases, with a steer for each Pod whose share has no node. `made` is as for `plan_releases`.

    The Pods of one share must not be pinned to different cliques, as two replicas of a set could be. The first wins.
    """
    pins = dict(made)
    for pod, clique in releases:
        if pod.sharing and clique:
            peers = fabric.shares[pod.namespace][pod.sharing.share].values()
            earlier = (fabric.clique_of(fabric.node_for(pod)), *(peer.pin or pins.get(peer.uid) for peer in peers))
            pins[pod.uid] = next(filter(None, earlier), clique)
        else:
            pins[pod.uid] = clique
    plan = SharePlan(fabric, now, pins=pins)
    share_of = {pod.uid: plan.share((pod.namespace, pod.sharing.share)) for pod, _ in releases if pod.sharing}
    unplaced = sorted({share for share in share_of.values() if not share.node}, key=lambda share: share.age_order)
    steers = {share: plan.steer(share) for share in unplaced}

    def steer_for(pod: Member) -> Requirement | None:
        return steers.get(share_of[pod.uid]) if pod.sharing and pod.sharing.node_terms else None

    return [(Release(pod, pins[pod.uid]), steer_for(pod)) for pod, _ in releases]


def refused_sharers(fabric: Fabric, namespace: str) -> list[Member]:
    """The Pods of shares that the scheduler has refused and that their controllers would replace, the largest first."""
    pods = (
        pod for share in fabric.unbound_sharers.get(namespace, ()) for pod in fabric.shares[namespace][share].values()
    )
    refused = (pod for pod in pods if pod.unschedulable and not pod.terminating)
    replaceable = (pod for pod in refused if pod.sharing and pod.sharing.is_replaceable)
    return sorted(replaceable, key=lambda pod: (-pod.gpus, pod.changed, pod.name))


def to_reseat(fabric: Fabric, pods: Iterable[Member], most_shares: int, now: float) -> Iterator[Member]:
    """Those of `pods` that their seat keeps waiting, and whose replacements would be bound at once."""
    plan = SharePlan(fabric, now)
    hopeless: set[tuple[str | None, Sitter]] = set()
    for number, pod in enumerate(pods):
        sitter, domain = Sitter.of(pod).afresh(), domains.for_template(pod.template)
        if domain is None or (pod.template, sitter) in hopeless or not plan.is_stranded(pod):
            continue
        new_share = domains.share_name(domain, _NEWEST, number)
        choice = seat(plan, pod.namespace, sitter, new_share, most_shares)
        if choice and choice.at_once:
            yield pod
        else:
            hopeless.add((pod.template, sitter))
