"""Which gated Pods to release now, and to which clique. It picks a clique, and leaves the nodes to the scheduler."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from nvlink_webhook.placement.fabric import Fabric
from nvlink_webhook.placement.gangs import Gang, Sizes
from nvlink_webhook.placement.members import GangKey, Member, Needs
from nvlink_webhook.placement.room import Room, When
from nvlink_webhook.placement.share_plan import SharePlan
from nvlink_webhook.policy.cliques import Intent

PROMISE = 600.0
"""Seconds after a gang's latest release for which room is kept for its Pods that are unbound or yet to be made."""
GATHERING = 0.4
"""Seconds that a new gang waits for others made at the same moment, so that the largest can choose first."""


class Release(NamedTuple):
    """Remove our gate from a Pod, and pin it to `clique` unless that is None."""

    pod: Member
    clique: str | None = None

    @property
    def has_optional_pin(self) -> bool:
        """Whether the Pod may be released without its pin if an admission policy refuses the pin."""
        belonging = self.pod.belonging
        return bool(self.clique and belonging and belonging.intent is not Intent.REQUIRED)


@dataclass(frozen=True)
class Timers:
    """Hand these from one plan to the next. All times are in seconds since 1970."""

    held_since: dict[GangKey, float] = field(default_factory=dict)
    promised_until: dict[GangKey, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    releases: list[Release]
    timers: Timers
    revisit_at: float | None


def timers_of_a_new_leader(fabric: Fabric, now: float) -> Timers:
    """Rebuild the promises from the Pods. Each wait for a clique starts again."""
    timers = Timers()
    for key, members in fabric.placeable.items():
        pinned = [member for member in members.values() if member.pin and not member.terminating]
        if pinned and pinned[0].placed_with == key:
            until = max(member.changed if member.node else now for member in pinned) + PROMISE
            if until > now:
                timers.promised_until[key] = until
    return timers


def gangs_in_play(fabric: Fabric, timers: Timers) -> set[GangKey]:
    """The gangs that the next plan looks at, and whose sizes it needs."""
    gated = {key for member in fabric.gated.values() if (key := member.placed_with) and not member.other_gates}
    return gated | {key for key in timers.promised_until if key in fabric.placeable}


def plan_releases(
    fabric: Fabric,
    sizes: Sizes,
    timers: Timers,
    now: float,
    wait: float | None,
    made: Mapping[str, str | None] | None = None,
    unsized: Set[GangKey] = frozenset(),
) -> Plan:
    """`wait` is --clique-wait. With None, placement is off, and no Pod may stay behind our gate.

    `made` holds, by Pod uid, the clique of each release that `fabric` does not show yet. The gangs in `unsized` are
    left for a later plan, because their sizes are still to be read.
    """
    return _Planner(fabric, sizes, timers, now, wait, made or {}, unsized).run()


@dataclass
class _Planner:
    fabric: Fabric
    sizes: Sizes
    before: Timers
    now: float
    wait: float | None
    made: Mapping[str, str | None]
    unsized: Set[GangKey]

    def __post_init__(self) -> None:
        fabric = self.fabric
        self.room, self.room_when_empty = Room(fabric), Room(fabric, When.EMPTY)
        self.shares = SharePlan(fabric, self.now, pins=self.made)
        self.timers = Timers()
        self.releases: list[Release] = []
        self.revisits: list[float] = []
        self.promised: defaultdict[str, dict[GangKey, list[Needs]]] = defaultdict(dict)
        """For each clique, the Pods that each gang will still bring to it."""
        self.clique_of_set: dict[GangKey, str | None] = {}

    def run(self) -> Plan:
        for key, until in self.before.promised_until.items():
            if until > self.now and key in self.fabric.placeable:
                self._keep_promise(key, self._gang(key), until)

        gated: defaultdict[GangKey, list[Member]] = defaultdict(list)
        for member in self.fabric.gated.values():
            if member.uid in self.made or (member.other_gates and self.wait is not None):
                continue
            if member.placed_with and member.gpus and member.belonging and member.belonging.ours_to_place:
                gated[member.placed_with].append(member)
            else:
                self.releases.append(Release(member))

        gangs = {key: self._gang(key) for key in gated}
        since = {key: self.before.held_since.get(key, self.now) for key in gated}
        gathered_at = min((at + GATHERING for at in since.values() if at + GATHERING > self.now), default=None)
        if self.wait is None or any(self.now - 2 * GATHERING < at <= self.now - GATHERING for at in since.values()):
            gathered_at = None  # the first of them has waited, so a steady stream of gangs cannot hold everyone

        def turn(key: GangKey) -> tuple[bool, int, int, float, GangKey]:
            """A gang that has Pods in a clique comes first, then the largest, then the one with the least choice."""
            gang = gangs[key]
            is_new = not gang.cliques(gang.staying)
            choice = self._usable_nodes(gang) if is_new and gathered_at is None else 0
            return is_new, -len(gang.needs), choice, since[key], key

        for key in sorted(gated, key=turn):
            gang = gangs[key]
            if key in self.unsized or (gathered_at is not None and not gang.cliques(gang.staying)):
                self._hold(key, since[key], gathered_at)
            else:
                self._place(key, gang, gated[key], since[key])
        return Plan(self.releases, self.timers, min(self.revisits, default=None))

    def _gang(self, key: GangKey) -> Gang:
        members = (
            replace(member, gated=False, pin=self.made[member.uid] or member.pin) if member.uid in self.made else member
            for member in self.fabric.placeable[key].values()
        )
        return Gang(members, self.fabric, self.sizes)

    def _usable_nodes(self, gang: Gang) -> int:
        return sum(len(self.room.nodes(clique, gang.pods[0].needs)) for clique in self.fabric.cliques)

    def _keep_promise(self, key: GangKey, gang: Gang, until: float) -> None:
        if cliques := gang.cliques(gang.staying):
            self._promise(key, gang, cliques.most_common(1)[0][0], until)

    def _promise(self, key: GangKey, gang: Gang, clique: str, until: float) -> None:
        """Keep room for the gang's unbound Pods. Those yet to be made count only if the clique could hold them all."""
        unbound = [member for member in gang.waiting if member.pin or member.gated]
        expects_more = gang.to_come and self.room_when_empty.fits(clique, gang.needs)
        pods = gang.needs_in(clique, unbound) if expects_more else gang.further_nodes(unbound)
        if pods or key in self.unsized:
            self.promised[clique][key] = pods
            self.timers.promised_until[key] = until
            self.revisits.append(until)

    def _promised_to_others(self, clique: str, key: GangKey) -> list[Needs]:
        return [needs for other, pods in self.promised.get(clique, {}).items() if other != key for needs in pods]

    def _place(self, key: GangKey, gang: Gang, gated: list[Member], since: float) -> None:
        required = gang.intent is Intent.REQUIRED
        followers = [member for member in gang.waiting if member.follows_others]
        if not required and (followers or self._is_past_placing(gang)):
            self.releases += map(Release, gated)
        elif followers and self.wait is not None and not gang.cliques(gang.staying):
            self._send_one_ahead(key, gang, followers, since)
        elif clique := self._tied_by_shares(gang) or self._choose(key, gang):
            self.releases += [Release(member, clique) for member in gated]
            self._promise(key, gang, clique, self.now + PROMISE)
        elif self.wait is None or gang.size is None:
            self.releases += map(Release, gated)
        elif required:
            self._hold(key, since, None)
        elif self.now >= since + self.wait or not self._is_worth_a_wait(gang):
            self.releases += map(Release, gated)
        else:
            self._hold(key, since, since + self.wait)

    def _send_one_ahead(self, key: GangKey, gang: Gang, followers: list[Member], since: float) -> None:
        """Let the scheduler find the clique that the gang's own affinity asks for. The others then follow this Pod."""
        first = min(followers, key=lambda member: (member.gated, bool(member.other_gates)))
        if first.gated and not first.other_gates and self.room.cliques_for(gang.needs):
            self.releases.append(Release(first))
        self._hold(key, since, None)

    def _is_worth_a_wait(self, gang: Gang) -> bool:
        """Whether an empty clique would hold the gang. One that runs without a pin waits only to replace a member."""
        if any(not member.pin for member in gang.bound) and len(gang.staying) == len(gang.everyone):
            return False  # it has had its wait, and now holds GPUs
        needs = gang.needs
        return len(needs) > 1 and any(self.room_when_empty.fits(clique, needs) for clique in self.fabric.cliques)

    def _is_past_placing(self, gang: Gang) -> bool:
        """It is a single Pod, or is split already, or has Pods that went to the scheduler without a pin."""
        loose = any(not (member.gated or member.pin) for member in gang.waiting)
        return (gang.size == 1 and not gang.whole_set) or loose or len(gang.cliques(gang.pods)) > 1

    def _tied_by_shares(self, gang: Gang) -> str | None:
        """A gang that has seats beside other Pods goes where its shares are planned, since those Pods go there too."""
        names = {(member.namespace, member.sharing.share) for member in gang.waiting if member.sharing}
        shares = sorted(map(self.shares.share, names), key=lambda share: share.age_order)
        if not any(share.is_mixed and not share.node for share in shares):
            return None
        self.shares.wake(shares)
        cliques = {host.clique if host else None for host in map(self.shares.host_of, shares)}
        cliques |= gang.cliques(gang.staying).keys()
        return cliques.pop() if len(cliques) == 1 else None

    def _cliques_for_shares(self, gang: Gang, cliques: list[str]) -> list[str]:
        """Leave out those where the gang would take nodes to which other shares have been sized, if it has a choice."""
        sharer = next((member.gang for member in gang.waiting if member.sharing), None)
        if sharer is None:
            return cliques
        planned, shares = self.shares.home(*sharer), gang.further_nodes(gang.waiting)
        harmless = [each for each in cliques if each in planned or self.shares.has_unplanned_nodes(each, shares)]
        return harmless if any(self.room.fits(each, gang.needs_in(each, gang.pods)) for each in harmless) else cliques

    def _choose(self, key: GangKey, gang: Gang) -> str | None:
        required = gang.intent is Intent.REQUIRED
        if cliques := gang.cliques(gang.staying):
            home = cliques.most_common(1)[0][0]
            has_gpus_there = bool(gang.cliques(gang.pods))  # an index can tie it there by a Pod without GPUs
            # Once a required gang holds GPUs, its other Pods belong with the scheduler, which takes the first room.
            if required and (has_gpus_there or self.wait is None or gang.size is None):
                return home
            unbound = gang.further_nodes(member for member in gang.waiting if member.pin or member.gated)
            wanted = unbound if has_gpus_there else gang.needs_in(home, gang.pods)
            return home if self.room.fits(home, wanted, self._promised_to_others(home, key)) else None
        if any(map(self.fabric.node_for, gang.pods)):  # on nodes whose clique we cannot tell just now
            return None

        def spare(clique: str) -> tuple[int, str]:
            promised = len(self._promised_to_others(clique, key))
            return max(len(self.room.nodes(clique, each)) for each in shapes) - promised, clique

        shapes = set(gang.needs)
        # Where we do not know how many Pods will come, the emptiest clique is the safest.
        candidates = sorted(map(spare, self.fabric.cliques), reverse=gang.size is None)
        choices = self._cliques_for_shares(gang, [clique for _, clique in candidates])
        if whole_set := gang.whole_set:
            if whole_set not in self.clique_of_set:
                self.clique_of_set[whole_set] = self._choose_for_set(whole_set, sorted(choices), required)
            together = self.clique_of_set[whole_set]
            choices = ([together] if together else []) + ([] if required else choices)
        for clique in choices:
            needs, promised = gang.needs_in(clique, gang.pods), self._promised_to_others(clique, key)
            if self.room.fits(clique, needs, promised) and not (
                self.room.may_crowd_out(clique, needs, promised) or self.room.may_crowd_out(clique, promised, needs)
            ):
                return clique
        if required and (self.wait is None or gang.size is None):
            # It may not be held, and it has no required affinity: only a pin keeps it whole.
            empty = self.room_when_empty
            large_enough = set(empty.cliques_for(gang.needs) or empty.cliques_for(gang.needs[:1]))
            return max((each for each in candidates if each[1] in large_enough), default=(0, None))[1]
        return None

    def _choose_for_set(self, key: GangKey, cliques: list[str], required: bool) -> str | None:
        """The clique that has room for every replica of the set that is still to be placed, if there is one.

        More replicas may come, so a new set gets the emptiest. One that has Pods in a clique can only stay there.
        """
        keys = {member.placed_with for member in self.fabric.gangs[key].values() if member.placed_with}
        homes: Counter[str] = Counter()
        needs: list[Needs] = []
        for replica in map(self._gang, sorted(keys)):
            homes += (own := replica.cliques(replica.staying))
            if not own and any(member.gated for member in replica.waiting):
                needs += replica.needs
        if homes:
            cliques = [clique for clique, _ in homes.most_common(1) if clique in self.fabric.cliques]
            if required:
                return next(iter(cliques), None)
        roomy = [each for each in cliques if self.room.fits(each, needs, self._promised_to_others(each, key))]
        return max(
            roomy,
            key=lambda each: len(self.room.nodes(each, needs[0])) - len(self._promised_to_others(each, key)),
            default=None,
        )

    def _hold(self, key: GangKey, since: float, until: float | None) -> None:
        self.timers.held_since[key] = since
        if until is not None:
            self.revisits.append(until)
