"""What a plan needs and no watch shows: the sizes and the volumes of the gangs that are in play."""

import asyncio
import math
from collections import Counter
from collections.abc import Awaitable, Callable
from operator import itemgetter
from typing import TypeVar

from nvlink_webhook.fabric._gangs import Gang
from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._sizes import OwnerKey
from nvlink_webhook.kube._api import Api
from nvlink_webhook.kube._sizes import SizeReader
from nvlink_webhook.model.objects import NamespacedName
from nvlink_webhook.placement._planner import Timers, gangs_in_play, volumes_to_read
from nvlink_webhook.placement._volumes import reaches_every_node
from nvlink_webhook.policy._gangs import GangId
from nvlink_webhook.runtime.pacing import Clock

READS_PER_TURN = 40
"""The most owners, and the most volume claims, that one turn reads."""
HELD_SIZE_LIFETIME = 30.0
"""Seconds after which the size of a gang that is still held is read again, since its owner may have been scaled."""

T = TypeVar("T")


class Lookups:
    """Reads the sizes and volumes that a plan needs.

    `reserve(requests)` waits for the rate limit, and returns an Api on which to make them.
    """

    def __init__(
        self, fabric: Fabric, sizes: SizeReader, reserve: Callable[[int], Awaitable[Api]], clock: Clock
    ) -> None:
        self._fabric, self._sizes, self._reserve, self._clock = fabric, sizes, reserve, clock
        self._since: dict[OwnerKey, float] = {}
        """When each owner's gang came into play. The owner may have been made again, so an older size is no use."""
        self._volumes: dict[NamespacedName, bool] = {}

    @property
    def is_idle(self) -> bool:
        return not (self._since or self._volumes)

    @property
    def free_volumes(self) -> set[NamespacedName]:
        return {claim for claim, is_free in self._volumes.items() if is_free}

    async def read_some(self, timers: Timers) -> dict[GangId, float]:
        """Read some of what the plan needs. Return the gangs that still lack something, and when to read it."""
        now, gangs = self._clock(), self._gangs(timers)
        held = {owner for key in timers.held_since if key in gangs for owner in gangs[key].owners}
        owners = sorted(
            owner
            for owner in {owner for gang in gangs.values() for owner in gang.owners}
            if self._due_at(owner, HELD_SIZE_LIFETIME if owner in held else math.inf) <= self._clock()
        )
        claims = sorted({claim for gang in gangs.values() for claim in volumes_to_read(gang)} - self._volumes.keys())
        owners, claims = (
            by_turns(owners, itemgetter(0))[:READS_PER_TURN],
            by_turns(claims, itemgetter(0))[:READS_PER_TURN],
        )
        api = await self._reserve(len(owners) + 2 * len(claims))
        await asyncio.gather(
            *(self._sizes.read(api, owner) for owner in owners), *(self._read_volume(api, claim) for claim in claims)
        )

        lacking = {}
        for key, gang in self._gangs(timers).items():  # more gangs may have come during the reads
            due = [self._due_at(owner) for owner in gang.owners if not self._is_answered(owner)]
            due += [now for claim in volumes_to_read(gang) if claim not in self._volumes]
            if due:
                lacking[key] = min(due)
        return lacking

    def keep_only(self, timers: Timers) -> None:
        """Forget what no gang in play needs."""
        gangs = self._gangs(timers).values()
        owners = {owner for gang in gangs for owner in gang.owners}
        claims = {claim for gang in gangs for claim in volumes_to_read(gang)}
        self._since = {owner: since for owner, since in self._since.items() if owner in owners}
        self._volumes = {claim: is_free for claim, is_free in self._volumes.items() if claim in claims}

    def clear(self) -> None:
        self._since.clear()
        self._volumes.clear()

    def _due_at(self, owner: OwnerKey, lifetime: float = math.inf) -> float:
        return self._sizes.due_at(owner, self._since.setdefault(owner, self._clock()), lifetime)

    def _is_answered(self, owner: OwnerKey) -> bool:
        return self._sizes.is_answered(owner, self._since.setdefault(owner, self._clock()))

    async def _read_volume(self, api: Api, claim: NamespacedName) -> None:
        self._volumes[claim] = await reaches_every_node(api, claim)

    def _gangs(self, timers: Timers) -> dict[GangId, Gang]:
        fabric = self._fabric
        return {key: Gang(fabric.placeable[key].values(), fabric, {}) for key in gangs_in_play(fabric, timers)}


def by_turns(items: list[T], namespace_of: Callable[[T], str]) -> list[T]:
    """Each namespace's first item, then each one's second, and so on, so that none can crowd out the others."""
    seen: Counter[str] = Counter()

    def rank(item: T) -> int:
        seen[namespace_of(item)] += 1
        return seen[namespace_of(item)]

    return sorted(items, key=rank)
