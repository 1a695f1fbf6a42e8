"""When to delete a Pod that its share leaves waiting, so that its replacement gets another seat. No I/O."""

from collections import Counter

from nvlink_webhook.placement.fabric import Fabric
from nvlink_webhook.placement.members import Member
from nvlink_webhook.placement.shares import refused_sharers, to_reseat

PATIENCE = 2.0
"""Seconds that a refused Pod is left to the scheduler, and that the replacements of one round get before the next."""
MOST_IN_VAIN = 3
"""After this many rounds in which none of an owner's Pods was bound, we have misjudged something, and stop."""
MOST_PER_ROUND = 100
"""The most Pods that one round deletes. The search stops there too, because it blocks the event loop."""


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
        by_owner = self._pods_by_owner()

        # An owner starts afresh when a Pod of it has been bound, or when the room that it failed to use has gone.
        for owner in list(self._in_vain):
            if any(pod.node and pod.uid not in self._bound[owner] for pod in by_owner.get(owner, ())):
                self._start_afresh(owner)
        due, without_room = self._choose(refused, now)
        for owner in without_room:
            if all(pod.node or pod.unschedulable for pod in by_owner.get(owner, ())):
                self._start_afresh(owner)

        for owner in set(map(_owner, due)):
            self._in_vain[owner] += 1
            self._bound[owner] = {pod.uid for pod in by_owner[owner] if pod.node}
        return due

    def _choose(self, refused: list[Member], now: float) -> tuple[list[Member], set[str]]:
        """This round's Pods, and the owners from earlier rounds that are now known to have no room."""
        due, without_room = list[Member](), set(self._in_vain)

        def may_go(pod: Member) -> bool:
            return now >= self._refused_since[pod.uid] + PATIENCE and self._in_vain[_owner(pod)] < MOST_IN_VAIN

        # This is read lazily: once an owner is found to have room, its Pods that may not go are skipped.
        candidates = (pod for pod in refused if may_go(pod) or _owner(pod) in without_room)
        for pod in to_reseat(self._fabric, candidates, self._most_shares, now):
            without_room.discard(_owner(pod))
            if may_go(pod):
                due.append(pod)
            if len(due) == MOST_PER_ROUND:
                return due, set()  # the other owners have not been looked at
        return due, without_room

    def _start_afresh(self, owner: str) -> None:
        del self._in_vain[owner], self._bound[owner]

    def _pods_by_owner(self) -> dict[str, list[Member]]:
        found: dict[str, list[Member]] = {}
        for pods in self._fabric.shares.get(self._namespace, {}).values():
            for pod in pods.values():
                found.setdefault(_owner(pod), []).append(pod)
        return found


def _owner(pod: Member) -> str:
    return pod.owner.uid if pod.owner else ""
