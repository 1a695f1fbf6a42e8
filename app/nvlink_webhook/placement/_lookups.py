"""What a plan needs and no watch shows: the sizes and the volumes of the gangs that are in play."""

import asyncio
import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from nvlink_webhook.fabric._gangs import Gang
from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._room import Room, When
from nvlink_webhook.fabric._sizes import OwnerKey
from nvlink_webhook.kube._sizes import SizeReader
from nvlink_webhook.model.objects import NamespacedName
from nvlink_webhook.placement._lanes import Job, Lanes, Permit
from nvlink_webhook.placement._timers import Timers, gangs_in_play
from nvlink_webhook.placement._volumes import reaches_every_node
from nvlink_webhook.policy._gangs import GangId
from nvlink_webhook.runtime.pacing import Clock

HELD_SIZE_LIFETIME = 30.0
"""Seconds after which the size of a gang that is still held is read again, since its owner may have been scaled."""
_REREAD_PAUSE = 0.1
"""Seconds between two such reads. They are not urgent, and must leave the rate limit to new gangs."""


@dataclass(frozen=True)
class _Wanted:
    """What must be read for one gang."""

    serial: int
    owners: dict[OwnerKey, float]
    """Each owner, and when it came into play. It may have been made again, so an older size is no use."""
    volumes: set[NamespacedName]


class Lookups:
    """Has the sizes and volumes read that a plan needs, and calls `on_answer` when one has come. No plan waits."""

    def __init__(
        self, fabric: Fabric, sizes: SizeReader, lanes: Lanes, on_answer: Callable[[], None], clock: Clock
    ) -> None:
        self._fabric, self._sizes, self._lanes, self._on_answer, self._clock = fabric, sizes, lanes, on_answer, clock
        self._wanted: dict[GangId, _Wanted] = {}
        self._lacking: set[GangId] = set()
        self._under_way: set[OwnerKey | NamespacedName] = set()
        self._volumes: dict[NamespacedName, bool] = {}
        self._reread_at: float | None = None
        """When to read the held gangs' sizes again. It is infinite while that is under way."""

    @property
    def is_idle(self) -> bool:
        return not self._wanted

    @property
    def free_volumes(self) -> set[NamespacedName]:
        return {claim for claim, is_free in self._volumes.items() if is_free}

    async def prepare(self, timers: Timers) -> dict[GangId, float]:
        """Ask for what is missing. Return the gangs that lack something, each with when to ask again.

        It also finds the nodes for each new kind of Pod, and lets other tasks run meanwhile, which a plan cannot.
        """
        for key in self._changed(timers):
            if gang := self._note(key):
                for when in When:
                    Room(self._fabric, when).by_clique(gang.pods[0].needs)
                await asyncio.sleep(0)
        for key in self._changed(timers):  # those that changed meanwhile
            self._note(key)
        lacking = {key: due for key in self._lacking if (due := self._ask_for(self._wanted[key])) is not None}
        self._lacking = set(lacking)
        return lacking

    def follow(self, timers: Timers) -> float | None:
        """Forget what no gang in play needs, and keep the held gangs' sizes fresh. Return when to call this again."""
        if gone := self._wanted.keys() - gangs_in_play(self._fabric, timers):
            for key in gone:
                del self._wanted[key]
            self._lacking -= gone
            claims = {claim for each in self._wanted.values() for claim in each.volumes} if self._volumes else set()
            self._volumes = {claim: is_free for claim, is_free in self._volumes.items() if claim in claims}
        now = self._clock()
        if self._reread_at is None and timers.held_since:
            self._reread_at = now + HELD_SIZE_LIFETIME
        elif self._reread_at is not None and now >= self._reread_at:
            self._reread_at = math.inf
            owners = [owner for key in timers.held_since if key in self._wanted for owner in self._wanted[key].owners]
            self._lanes.add("", partial(self._reread, _by_turns(owners)))
        return None if self._reread_at == math.inf else self._reread_at

    def _changed(self, timers: Timers) -> list[GangId]:
        serials, wanted = self._fabric.serials, self._wanted
        return [
            key
            for key in gangs_in_play(self._fabric, timers)
            if key not in wanted or wanted[key].serial != serials[key]
        ]

    def _note(self, key: GangId) -> Gang | None:
        """Work out what must be read for a gang. Return the gang if it has just come into play."""
        if key not in self._fabric.serials:
            return None
        gang, before = Gang(self._fabric.placeable[key].values(), self._fabric, {}), self._wanted.get(key)
        since = before.owners if before else {}
        owners = {owner: since.get(owner, self._clock()) for owner in gang.owners}
        self._wanted[key] = _Wanted(self._fabric.serials[key], owners, gang.volumes_to_read)
        self._lacking.add(key)
        return gang if gang.pods and not before else None

    def _ask_for(self, wanted: _Wanted) -> float | None:
        """Start the reads that are due. Return when the next is, or None if all have been answered."""
        later = []
        for owner, since in wanted.owners.items():
            if not self._sizes.is_answered(owner, since):
                is_due = (due := self._sizes.due_at(owner, since)) <= self._clock()
                later.append(math.inf if is_due else due)
                if is_due:
                    self._start(owner, partial(self._read_size, owner))
        for claim in wanted.volumes - self._volumes.keys():
            later.append(math.inf)
            self._start(claim, partial(self._read_volume, claim))
        return min(later, default=None)

    def _start(self, subject: OwnerKey | NamespacedName, read: Job) -> None:
        async def job(permit: Permit) -> None:
            try:
                await read(permit)
            finally:
                self._under_way.remove(subject)
            self._on_answer()

        if subject not in self._under_way:
            self._under_way.add(subject)
            self._lanes.add(subject[0], job)

    async def _read_size(self, owner: OwnerKey, permit: Permit) -> None:
        await self._sizes.read(await permit(1), owner)

    async def _read_volume(self, claim: NamespacedName, permit: Permit) -> None:
        self._volumes[claim] = await reaches_every_node(await permit(2), claim)

    async def _reread(self, owners: list[OwnerKey], permit: Permit) -> None:
        try:
            for owner in owners:
                before = self._sizes.known.get(owner)
                await self._read_size(owner, permit)
                if self._sizes.known.get(owner) != before:
                    self._on_answer()
                await asyncio.sleep(_REREAD_PAUSE)
        finally:
            self._reread_at = None
            self._on_answer()


def _by_turns(owners: Iterable[OwnerKey]) -> list[OwnerKey]:
    """Each namespace's first owner, then each one's second, and so on."""
    by_namespace = (list(group) for _, group in itertools.groupby(sorted(set(owners)), lambda owner: owner[0]))
    return [owner for turn in itertools.zip_longest(*by_namespace) for owner in turn if owner]
