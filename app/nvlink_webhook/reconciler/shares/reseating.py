"""When to delete a Pod that its share leaves waiting, so that its replacement gets another seat. No I/O."""

from collections import Counter

from nvlink_webhook.placement.fabric import Fabric
from nvlink_webhook.placement.members import Member
from nvlink_webhook.placement.shares import refused_sharers, to_reseat

PATIENCE = 2.0
"""Seconds that a refused Pod is left to the scheduler, and that the replacements of one round get before the next."""
MOST_IN_VAIN = 3
"""After this many rounds in which none of an owner's Pods was bound, we have misjudged something, and stop."""


class Reseater:
    """For one namespace."""

    def __init__(self, fabric: Fabric, namespace: str, most_shares: int) -> None:
        self._fabric, self._namespace, self._most_shares = fabric, namespace, most_shares
        self._refused_since: dict[str, float] = {}
        """By Pod uid."""
        self._next_round = 0.0
        self._in_vain: Counter[str] = Counter()
        """By the uid of an owner."""
        self._bound: dict[str, set[str]] = {}
        """For each of those owners, the uids of its Pods that were bound at its last round."""

    @property
    def is_idle(self) -> bool:
        return not (self._refused_since or self._in_vain)

    def due(self, now: float) -> list[Member]:
        """The Pods to delete `now`, in seconds since 1970. Call this every PATIENCE seconds until it is idle."""
        if now < self._next_round:
            return []
        refused = refused_sharers(self._fabric, self._namespace)
        self._refused_since = {pod.uid: self._refused_since.get(pod.uid, now) for pod in refused}
        if not (refused or self._in_vain):
            return []
        self._next_round = now + PATIENCE
        stranded = to_reseat(self._fabric, refused, self._most_shares, now)

        # An owner starts afresh when a Pod of it has been bound, or when the room that it failed to use has gone.
        by_owner, with_room = self._pods_by_owner(), set(map(_owner, stranded))
        for owner in list(self._in_vain):
            pods = by_owner.get(owner, [])
            has_progress = any(pod.node and pod.uid not in self._bound[owner] for pod in pods)
            is_under_way = any(not (pod.node or pod.unschedulable) for pod in pods)
            if has_progress or not (owner in with_room or is_under_way):
                del self._in_vain[owner], self._bound[owner]

        waited = (pod for pod in stranded if now >= self._refused_since[pod.uid] + PATIENCE)
        due = [pod for pod in waited if self._in_vain[_owner(pod)] < MOST_IN_VAIN]
        for owner in set(map(_owner, due)):
            self._in_vain[owner] += 1
            self._bound[owner] = {pod.uid for pod in by_owner[owner] if pod.node}
        return due

    def _pods_by_owner(self) -> dict[str, list[Member]]:
        found: dict[str, list[Member]] = {}
        for pods in self._fabric.shares.get(self._namespace, {}).values():
            for pod in pods.values():
                found.setdefault(_owner(pod), []).append(pod)
        return found


def _owner(pod: Member) -> str:
    return pod.owner.uid if pod.owner else ""
