"""What the reconciler does for the Pods of shares: it steers them as they are released, and reseats the stranded."""

from collections.abc import Iterable, Mapping

from nvlink_webhook.model import domains
from nvlink_webhook.placement.fabric import Fabric, Name
from nvlink_webhook.placement.members import Member
from nvlink_webhook.placement.planner import Release
from nvlink_webhook.placement.seating import Seating, Sitter

_NEWEST = 16**11 - 1
"""The latest time that a share's name can hold."""


def steered(fabric: Fabric, releases: list[Release], made: Mapping[str, str | None]) -> list[Release]:
    """The releases, with a steer for each Pod whose share has no node. `made` is as for `plan_releases`.

    The Pods of one share must not be pinned to different cliques, as two replicas of a set could be. The first wins.
    """
    pins: dict[Name, str] = {}
    for pod, clique, _ in releases:
        if pod.sharing and clique and (pod.namespace, pod.sharing.share) not in pins:
            peers = fabric.shares[pod.namespace][pod.sharing.share].values()
            earlier = (fabric.clique_of(fabric.node_for(pod)), *(peer.pin or made.get(peer.uid) for peer in peers))
            pins[pod.namespace, pod.sharing.share] = next(filter(None, earlier), clique)
    seating = Seating(fabric, pins=pins)
    shares = {(pod.namespace, pod.sharing.share) for pod, _, _ in releases if pod.sharing}
    steers = {name: seating.steer(name) for name in shares if not fabric.node_of_share(*name)}

    def with_steer(release: Release) -> Release:
        pod = release.pod
        if pod.sharing is None:
            return release
        name = (pod.namespace, pod.sharing.share)
        return Release(pod, release.clique and pins[name], steers.get(name) if pod.sharing.node_terms else None)

    return list(map(with_steer, releases))


def refused_sharers(fabric: Fabric, namespace: str) -> list[Member]:
    """The Pods of shares for which the scheduler has found no node, and whose controllers would replace them."""
    pods = (
        pod for share in fabric.unbound_sharers.get(namespace, ()) for pod in fabric.shares[namespace][share].values()
    )
    return [
        pod for pod in pods if pod.unschedulable and pod.sharing and pod.sharing.is_replaceable and not pod.terminating
    ]


def to_reseat(fabric: Fabric, pods: Iterable[Member], most_shares: int) -> list[Member]:
    """Those of `pods` that their seat keeps waiting, and whose replacements would be bound at once."""
    seating, trial, found = Seating(fabric), Seating(fabric), []
    hopeless: set[tuple[str | None, Sitter]] = set()
    for number, pod in enumerate(sorted(pods, key=lambda pod: (-pod.gpus, pod.changed, pod.name))):
        sitter, domain = Sitter.of(pod)._replace(steer=None), domains.for_template(pod.template)
        if domain is None or (pod.template, sitter) in hopeless or not seating.is_stranded(pod):
            continue
        new_share = domains.share_name(domain, _NEWEST, number)
        choice = trial.seat(pod.namespace, sitter, new_share, may_open=trial.count(pod.namespace) < most_shares)
        if choice and choice.at_once:
            found.append(pod)
        else:
            hopeless.add((pod.template, sitter))
    return found
