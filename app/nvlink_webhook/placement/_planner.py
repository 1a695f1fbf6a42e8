"""Which gated Pods to release now, and to which clique. It picks a clique, and leaves the nodes to the scheduler."""

from collections import Counter, defaultdict
from collections.abc import Set
from dataclasses import dataclass, field, replace

from nvlink_webhook.fabric._gangs import Gang
from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._needs import Needs
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.fabric._room import Room, When
from nvlink_webhook.fabric._sizes import Sizes
from nvlink_webhook.fabric._unmodelled import MOST_VOLUME_CLAIMS
from nvlink_webhook.model.objects import NamespacedName
from nvlink_webhook.placement._steering import CliqueAdvice, Made, Release
from nvlink_webhook.policy._gangs import GangId
from nvlink_webhook.policy.cliques import Intent

PROMISE = 600.0
"""Seconds after a gang's latest release for which room is kept for its Pods that are unbound or yet to be made."""
GATHERING = 0.4
"""Seconds that a new gang waits for others made at the same moment, so that the largest can choose first."""
AHEAD_WAIT = 5.0
"""With placement off, the most seconds that a gang waits to see where the Pod that was sent ahead is bound."""


@dataclass(frozen=True)
class Timers:
    """The waits and promises, which one plan hands to the next. All times are in seconds since 1970."""

    held_since: dict[GangId, float] = field(default_factory=dict)
    promised_until: dict[GangId, float] = field(default_factory=dict)

    def drop_promise(self, pod: PodRecord) -> None:
        """Keep no more room for the Pods that this one is placed with."""
        if pod.placed_with:
            self.promised_until.pop(pod.placed_with, None)


@dataclass(frozen=True)
class ReleasePlan:
    """The Pods to release now, and when to plan again if nothing changes."""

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


def gangs_in_play(fabric: Fabric, timers: Timers) -> set[GangId]:
    """The gangs that the next plan looks at, and whose sizes it needs."""
    gated = {key for member in fabric.gated.values() if (key := member.placed_with) and not member.other_gates}
    return gated | {key for key in timers.promised_until if key in fabric.placeable}


def plan_releases(
    fabric: Fabric,
    sizes: Sizes,
    timers: Timers,
    now: float,
    wait: float | None,
    made: Made | None = None,
    unsized: Set[GangId] = frozenset(),
    *,
    free_volumes: Set[NamespacedName] = frozenset(),
    advice: type[CliqueAdvice] = CliqueAdvice,
) -> ReleasePlan:
    """Decide which gated Pods to release now. `wait` is --clique-wait; with None, placement is off and holds no gang.

    The gangs in `unsized` are left for a later plan, because their sizes or volumes are still to be read.
    `free_volumes` holds the volume claims that are known to leave a Pod free to run on any node.
    """
    return _Planner(fabric, sizes, timers, now, wait, made or {}, unsized, free_volumes, advice).run()


@dataclass
class _Planner:
    fabric: Fabric
    sizes: Sizes
    before: Timers
    now: float
    wait: float | None
    made: Made
    unsized: Set[GangId]
    free_volumes: Set[NamespacedName]
    adviser: type[CliqueAdvice]

    def __post_init__(self) -> None:
        fabric = self.fabric
        self.room, self.room_when_empty = Room(fabric), Room(fabric, When.EMPTY)
        self.advice = self.adviser(fabric, self.now, self.made)
        self.timers = Timers()
        self.releases: list[Release] = []
        self.revisits: list[float] = []
        self.promised: defaultdict[str, dict[GangId, list[Needs]]] = defaultdict(dict)
        """For each clique, the Pods that each gang will still bring to it."""
        self.clique_of_set: dict[GangId, str | None] = {}

    def run(self) -> ReleasePlan:
        for key, until in self.before.promised_until.items():
            if until > self.now and key in self.fabric.placeable:
                self._keep_promise(key, self._gang(key), until)

        gated: defaultdict[GangId, list[PodRecord]] = defaultdict(list)
        for member in self.fabric.gated.values():
            if member.uid in self.made or (member.other_gates and self.wait is not None):
                continue
            if member.placed_with and member.gpus and member.place and member.place.ours_to_place:
                gated[member.placed_with].append(member)
            else:
                self.releases.append(Release(member))

        gangs = {key: self._gang(key) for key in gated}
        since = {key: self.before.held_since.get(key, self.now) for key in gated}
        gathered_at = min((at + GATHERING for at in since.values() if at + GATHERING > self.now), default=None)
        if self.wait is None or any(self.now - 2 * GATHERING < at <= self.now - GATHERING for at in since.values()):
            gathered_at = None  # the first of them has waited, so a steady stream of gangs cannot hold everyone

        def turn(key: GangId) -> tuple[bool, int, int, float, GangId]:
            """The gang's sort key: first those with Pods in a clique, then the largest, then the least choice."""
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
        return ReleasePlan(self.releases, self.timers, min(self.revisits, default=None))

    def _gang(self, key: GangId) -> Gang:
        members = (
            replace(member, gated=False, pin=self.made[member.uid] or member.pin) if member.uid in self.made else member
            for member in self.fabric.placeable[key].values()
        )
        return Gang(members, self.fabric, self.sizes)

    def _usable_nodes(self, gang: Gang) -> int:
        return sum(len(self.room.nodes(clique, gang.pods[0].needs)) for clique in self.fabric.cliques)

    def _keep_promise(self, key: GangId, gang: Gang, until: float) -> None:
        if cliques := gang.cliques(gang.staying):
            self._promise(key, gang, cliques.most_common(1)[0][0], until)

    def _promise(self, key: GangId, gang: Gang, clique: str, until: float) -> None:
        """Keep room for the gang's unbound Pods. Those yet to be made count only if the clique could hold them all."""
        unbound = [member for member in gang.waiting if member.pin or member.gated]
        expects_more = gang.to_come and self.room_when_empty.fits(clique, gang.needs)
        pods = gang.needs_in(clique, unbound) if expects_more else gang.further_nodes(unbound)
        if pods or key in self.unsized:
            self.promised[clique][key] = pods
            self.timers.promised_until[key] = until
            self.revisits.append(until)

    def _promised_to_others(self, clique: str, key: GangId) -> list[Needs]:
        return [needs for other, pods in self.promised.get(clique, {}).items() if other != key for needs in pods]

    def _place(self, key: GangId, gang: Gang, gated: list[PodRecord], since: float) -> None:
        required = gang.intent is Intent.REQUIRED
        followers = self._beyond_the_model(key, gang)
        if not required and (followers or self._is_past_placing(gang)):
            self.releases += map(Release, gated)
        elif followers and not gang.cliques(gang.staying):
            self._send_one_ahead(key, gang, gated, followers, since)
        elif clique := self.advice.tied_to(gang) or self._choose(key, gang):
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

    def _beyond_the_model(self, key: GangId, gang: Gang) -> list[PodRecord]:
        """The waiting Pods that something other than room may keep out of a clique, so that a pin could strand them."""
        found = [
            pod
            for pod in gang.waiting
            if pod.unmodelled.for_sure
            or any((pod.namespace, claim) not in self.free_volumes for claim in pod.unmodelled.volume_claims)
            or not all(self.fabric.resources.is_counted(resource) for resource, _ in pod.needs.requests)
        ]
        if found or not gang.repelled_from:
            return found
        # Another Pod's anti-affinity matters only if the gang cannot go to a clique that it does not reach.
        if home := gang.cliques(gang.staying):
            return [] if gang.repelled_from.isdisjoint(home) else gang.waiting
        has_room_there = not gang.repelled_from.isdisjoint(self.room.cliques_for(gang.needs))
        must_go = self.wait is None or gang.size is None
        return (
            gang.waiting if gang.has_loose_pods or ((has_room_there or must_go) and not self._choose(key, gang)) else []
        )

    def _send_one_ahead(
        self, key: GangId, gang: Gang, gated: list[PodRecord], followers: list[PodRecord], since: float
    ) -> None:
        """Let the scheduler find a clique that suits one of these Pods. The others are then pinned to that clique."""
        until = since + AHEAD_WAIT if self.wait is None else None
        if until is not None and self.now >= until:
            self.releases += map(Release, gated)
            return
        first = min(followers, key=lambda member: (member.gated, bool(member.other_gates)))
        if first in gated and (self.wait is None or self.room.cliques_for(gang.needs)):
            self.releases.append(Release(first))
        self._hold(key, since, until)

    def _is_worth_a_wait(self, gang: Gang) -> bool:
        """Whether an empty clique would hold the gang. One that runs without a pin waits only to replace a Pod."""
        if any(not member.pin for member in gang.bound) and len(gang.staying) == len(gang.everyone):
            return False  # it has had its wait, and now holds GPUs
        needs = gang.needs
        return len(needs) > 1 and any(self.room_when_empty.fits(clique, needs) for clique in self.fabric.cliques)

    def _is_past_placing(self, gang: Gang) -> bool:
        """Whether a pin is of no use: the gang is one Pod, is split already, or has Pods released without a pin."""
        return (gang.size == 1 and not gang.whole_set) or gang.has_loose_pods or len(gang.cliques(gang.pods)) > 1

    def _choose(self, key: GangId, gang: Gang) -> str | None:
        required = gang.intent is Intent.REQUIRED
        if cliques := gang.cliques(gang.staying):
            home = cliques.most_common(1)[0][0]
            has_gpus_there = bool(gang.cliques(gang.pods))  # an index can tie it there by a Pod without GPUs
            # Once a required gang holds GPUs, its other Pods belong with the scheduler, which takes the first room.
            if required and (has_gpus_there or self.wait is None or gang.size is None):
                return home
            unbound = gang.further_nodes(member for member in gang.waiting if member.pin or member.gated)
            wanted = unbound if has_gpus_there else gang.needs_in(home, gang.pods)
            room = Room(self.fabric, without=gang.waiting)  # what is kept for its own nominated Pods is its own
            return home if room.fits(home, wanted, self._promised_to_others(home, key)) else None
        if any(map(self.fabric.node_for, gang.pods)):  # on nodes whose clique we cannot tell just now
            return None

        def spare(clique: str) -> tuple[int, str]:
            promised = len(self._promised_to_others(clique, key))
            return max(len(self.room.nodes(clique, each)) for each in shapes) - promised, clique

        shapes = set(gang.needs)
        # Where we do not know how many Pods will come, the emptiest clique is the safest.
        candidates = sorted(map(spare, self.fabric.cliques.keys() - gang.repelled_from), reverse=gang.size is None)
        choices = self.advice.narrowed(gang, [clique for _, clique in candidates], self.room)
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

    def _choose_for_set(self, key: GangId, cliques: list[str], required: bool) -> str | None:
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

    def _hold(self, key: GangId, since: float, until: float | None) -> None:
        self.timers.held_since[key] = since
        if until is not None:
            self.revisits.append(until)


def volumes_to_read(gang: Gang) -> set[NamespacedName]:
    """The volume claims that decide whether the gang may be pinned.

    There is none to read if its Pods have many between them. Each Pod then has its own, which is seldom for all nodes.
    """
    claims = {(pod.namespace, claim) for pod in gang.waiting for claim in pod.unmodelled.volume_claims}
    return claims if len(claims) <= MOST_VOLUME_CLAIMS else set()
