"""When to delete a Pod that its share leaves waiting, so that its replacement gets another seat. No I/O."""

from collections import Counter
from collections.abc import Iterable, Iterator

from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.model import domains
from nvlink_webhook.sharing._seating import seat
from nvlink_webhook.sharing._share_plan import SharePlan
from nvlink_webhook.sharing._shares import Sitter

PATIENCE = 2.0
"""Seconds that a refused Pod is left to the scheduler, and that the replacements of one round get before the next."""
MOST_IN_VAIN = 3
"""The most rounds in which none of an owner's Pods is bound. After those we have misjudged something, and stop."""
MOST_PER_ROUND = 100
"""The most Pods that one round deletes. The search stops there too, because it blocks the event loop."""


_NEWEST = 16**11 - 1
"""The latest time that a share's name can hold."""


class Reseater:
    """Chooses the Pods to reseat in one namespace, and remembers whether that helped."""

    def __init__(self, fabric: Fabric, namespace: str, most_shares: int) -> None:
        self._fabric, self._namespace, self._most_shares = fabric, namespace, most_shares
        self._refused_since: dict[str, float] = {}
        """By Pod uid, when we first saw that the scheduler had refused it."""
        self._next_round = 0.0
        self._in_vain: Counter[str] = Counter()
        """By the uid of an owner, the number of its rounds that have not helped."""
        self._bound: dict[str, set[str]] = {}
        """For each of those owners, the uids of its Pods that were bound at its last round."""

    @property
    def is_idle(self) -> bool:
        return not (self._refused_since or self._in_vain)

    def due(self, now: float) -> list[PodRecord]:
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

    def _choose(self, refused: list[PodRecord], now: float) -> tuple[list[PodRecord], set[str]]:
        """This round's Pods, and the owners from earlier rounds that are now known to have no room."""
        due, without_room = list[PodRecord](), set(self._in_vain)

        def may_go(pod: PodRecord) -> bool:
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

    def _pods_by_owner(self) -> dict[str, list[PodRecord]]:
        found: dict[str, list[PodRecord]] = {}
        for pods in self._fabric.sharers.in_namespace(self._namespace).values():
            for pod in pods.values():
                found.setdefault(_owner(pod), []).append(pod)
        return found


def _owner(pod: PodRecord) -> str:
    return pod.owner.uid if pod.owner else ""


def refused_sharers(fabric: Fabric, namespace: str) -> list[PodRecord]:
    """The Pods of shares that the scheduler has refused and that their controllers would replace, the largest first."""
    pods = (pod for share in fabric.sharers.unbound.get(namespace, ()) for pod in fabric.sharers.of(namespace, share))
    refused = (pod for pod in pods if pod.unschedulable and not pod.terminating)
    replaceable = (pod for pod in refused if pod.sharing and pod.sharing.is_replaceable)
    return sorted(replaceable, key=lambda pod: (-pod.gpus, pod.changed, pod.name))


def to_reseat(fabric: Fabric, pods: Iterable[PodRecord], most_shares: int, now: float) -> Iterator[PodRecord]:
    """Those of `pods` that their seat keeps waiting, and whose replacements would be bound at once."""
    plan = SharePlan(fabric, now)
    hopeless: set[tuple[str | None, Sitter]] = set()
    for number, pod in enumerate(pods):
        sitter, domain = Sitter.of(pod).afresh(), domains.for_template(pod.template)
        if domain is None or (pod.template, sitter) in hopeless or not plan.is_shut_out(pod):
            continue
        new_share = domains.share_name(domain, _NEWEST, number)
        choice = seat(plan, pod.namespace, sitter, new_share, most_shares)
        if choice and choice.at_once:
            yield pod
        else:
            hopeless.add((pod.template, sitter))
