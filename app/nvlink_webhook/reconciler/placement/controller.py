"""The controller that releases gated Pods. It has one key, since one planner serves the whole cluster."""

import asyncio
import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from prometheus_client import Counter as MetricCounter
from prometheus_client import Gauge

from nvlink_webhook.kube import events
from nvlink_webhook.kube.api import Api, Gate
from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.kube.fabric import FabricObserver
from nvlink_webhook.kube.gates import REFUSALS, release
from nvlink_webhook.kube.owners import NoAnswerError, ask_for_size
from nvlink_webhook.kube.transport import ApiError
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.pod import Requirement
from nvlink_webhook.placement.gangs import Gang
from nvlink_webhook.placement.members import GangKey
from nvlink_webhook.placement.planner import Release, Timers, gangs_in_play, plan_releases, timers_of_a_new_leader
from nvlink_webhook.placement.shares import steered
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.reconciler.owners import owner_of
from nvlink_webhook.reconciler.runner import Runner
from nvlink_webhook.runtime.logs import log
from nvlink_webhook.runtime.pacing import Clock, RateLimit, backoff
from nvlink_webhook.workloads.interface import Owned

CLIQUE_WAIT = 30.0
RELEASES_PER_TURN = 40
SIZES_PER_TURN = 40
SIZE_LIFETIME = 30.0
"""Seconds after which the size of a gang that is still gated is read again, since its owner may have been scaled."""
SIZE_TRIES = 3
SIZE_RETRY = 2.0
"""Seconds between the tries to read a size from an API server that does not answer."""
REFUSAL_PAUSE = 30.0
"""Seconds before we try again to release a Pod whose patch was refused."""
_KEY = "cluster"

T = TypeVar("T")

_GATED = Gauge("nvlink_webhook_gated_pods", "Pods behind our scheduling gate.")
_HELD = Gauge("nvlink_webhook_held_pods", "The gated Pods that the leader holds on purpose. 0 on a standby.")
_RELEASES = MetricCounter("nvlink_webhook_releases", "Gated Pods that we tried to release, by result.", ["result"])
for _result in ("pinned", "unpinned", "refused"):
    _RELEASES.labels(_result)


class _Made(NamedTuple):
    uid: str
    clique: str | None


class _Failing(NamedTuple):
    times: int
    retry_at: float


class PlacementController:
    """It also runs with placement off, and then releases at once whatever is still behind our gate."""

    key_name = "placement"

    def __init__(
        self,
        api: Api,
        limit: RateLimit,
        fence: Gate,
        observer: FabricObserver,
        recorder: events.Recorder,
        policy: Policy,
        wait: float = CLIQUE_WAIT,
        clock: Clock = time.time,
    ) -> None:
        self._runner = Runner(api, fence, limit)
        self._fabric, self._recorder, self._policy, self._clock = observer.fabric, recorder, policy, clock
        self._wait = wait if policy.placement == "clique" else None
        self._timers: Timers | None = None
        self._next_read: dict[tuple[str, Owned], float] = {}
        self._unanswered: Counter[tuple[str, Owned]] = Counter()
        self._refused_until: dict[str, float] = {}
        """By Pod uid."""
        self._failing: dict[str, _Failing] = {}
        """By Pod uid, the patches that ended in a server error. Unlike a refused Pod, such a one keeps its place."""
        self.sizes: dict[tuple[str, Owned], int | None] = {}
        # The runner would forget the pending writes when one of its caches lists again, and the rest of a gang could
        # then go to another clique. A release cannot be undone, so it always shows in the end.
        self.caches: list[Cache[Any]] = []
        self._observer = observer
        observer.listeners.append(self._changed)
        _GATED.set_function(lambda: len(self._fabric.gated))

    async def run(self) -> None:
        try:
            await self._runner.run(self, after=self._observer.caches)
        finally:
            self._timers = None
            for memory in (self.sizes, self._next_read, self._unanswered, self._refused_until, self._failing):
                memory.clear()
            _HELD.set(0)

    def keys(self) -> Iterable[str]:
        return [_KEY]

    async def reconcile(self, key: str) -> float | None:
        if self._timers is None:
            self._timers = Timers() if self._wait is None else timers_of_a_new_leader(self._fabric, self._clock())
        unsized = await self._learn_sizes(self._timers)

        now, gated = self._clock(), {member.uid for member in self._fabric.gated.values()}
        self._refused_until = {uid: until for uid, until in self._refused_until.items() if uid in gated}
        self._failing = {uid: failing for uid, failing in self._failing.items() if uid in gated}
        retries = {uid: failing.retry_at for uid, failing in self._failing.items() if failing.retry_at > now}
        paused = {uid: until for uid, until in self._refused_until.items() if until > now}
        made: dict[str, str | None] = dict.fromkeys(paused)
        made |= {each.uid: each.clique for each in self._runner.pending(key) if isinstance(each, _Made)}
        plan = plan_releases(self._fabric, self.sizes, self._timers, now, self._wait, made, unsized.keys())
        self._timers = plan.timers
        self._forget_sizes(plan.timers)
        _HELD.set(len(gated - made.keys()) - len(plan.releases))

        releases = [each for each in plan.releases if each.pod.uid not in retries]
        turn = steered(self._fabric, _one_turn(releases), made, now)
        outcomes = await asyncio.gather(*itertools.starmap(self._release, turn), return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
        if releases:
            return 0
        looks = [*paused.values(), *retries.values(), *unsized.values(), plan.revisit_at]
        if plan.timers.held_since:
            looks.append(now + SIZE_LIFETIME)
        return min((max(0, at - self._clock()) for at in looks if at is not None), default=None)

    async def _learn_sizes(self, timers: Timers) -> dict[GangKey, float]:
        """Read some of the sizes that the plan needs. Return the gangs that still lack one, and when to read it."""
        if self._wait is None:
            return {}
        now, wanted = self._clock(), self._owners(timers)
        still_gated = {owner for gang in timers.held_since for owner in wanted.get(gang, ())}
        unknown = {owner for each in wanted.values() for owner in each} - self.sizes.keys()
        due = sorted(owner for owner in unknown | still_gated if self._next_read.get(owner, now) <= now)
        reads = _by_turns(due, lambda owner: owner[0])[:SIZES_PER_TURN]
        api = await self._runner.reserve(len(reads))
        await asyncio.gather(*(self._read_size(api, owner) for owner in reads))
        # More gangs may have come during the reads.
        return {
            gang: min(self._next_read.get(owner, now) for owner in lacking)
            for gang, owners in self._owners(timers).items()
            if (lacking := [owner for owner in owners if owner not in self.sizes])
        }

    async def _read_size(self, api: Api, owner: tuple[str, Owned]) -> None:
        """A gang of unknown size is never held, so one failed request must not make its size unknown."""
        try:
            self.sizes[owner] = await ask_for_size(api, *owner, self._policy)
        except NoAnswerError:
            self._unanswered[owner] += 1
            if self._unanswered[owner] >= SIZE_TRIES:
                self.sizes.setdefault(owner, None)
        self._next_read[owner] = self._clock() + (SIZE_LIFETIME if owner in self.sizes else SIZE_RETRY)

    def _forget_sizes(self, timers: Timers) -> None:
        """An owner can be scaled, or made again under its name, so a size is kept only while its gang is in play."""
        wanted = {owner for each in self._owners(timers).values() for owner in each}
        for owner in self._next_read.keys() - wanted:
            for memory in (self.sizes, self._next_read, self._unanswered):
                memory.pop(owner, None)

    def _owners(self, timers: Timers) -> dict[GangKey, set[tuple[str, Owned]]]:
        fabric = self._fabric
        return {key: Gang(fabric.placeable[key].values(), fabric, {}).owners for key in gangs_in_play(fabric, timers)}

    async def _release(self, decided: Release, steer: Requirement | None = None) -> None:
        pod = decided.pod

        def is_shown() -> bool:
            still = self._fabric.gated.get((pod.namespace, pod.name))
            return still is None or still.uid != pod.uid

        try:
            patch = release(self._runner.api, decided, steer)
            await self._runner.write(_KEY, _Made(pod.uid, decided.clique), patch, is_shown)
        except ApiError as error:
            if error.status in REFUSALS and steer:
                await self._release(decided)  # an admission policy may object only to the steer
            elif error.status in REFUSALS:
                await self._refused(decided, error)
            elif error.status == 500:
                self._failed(decided, error)
            else:
                raise
        else:
            _RELEASES.labels("pinned" if decided.clique else "unpinned").inc()
            log.debug("released a Pod", namespace=pod.namespace, pod=pod.name, clique=decided.clique)

    def _failed(self, decided: Release, error: ApiError) -> None:
        """A broken admission webhook answers 500 for some Pods alone, so only this Pod backs off."""
        pod = decided.pod
        times = self._failing.get(pod.uid, _Failing(0, 0)).times + 1
        self._failing[pod.uid] = _Failing(times, self._clock() + backoff(times, first=0.1, longest=REFUSAL_PAUSE))
        log.warning("cannot release a Pod; retrying", namespace=pod.namespace, pod=pod.name, error=str(error))

    async def _refused(self, decided: Release, error: ApiError) -> None:
        """One namespace's admission policy must not hold up the others, nor keep room promised to its Pods."""
        pod = decided.pod
        if pod.gang and self._timers:
            self._timers.promised_until.pop(pod.gang, None)
        if decided.has_optional_pin:
            await self._release(Release(pod))  # the policy may object only to the pin
            return
        _RELEASES.labels("refused").inc()
        if pod.uid not in self._refused_until:
            remedy = "allow that patch, or have an administrator run `nvlink-webhook ungate`"
            message = f"Cannot remove the gate from Pod {pod.name}: {error}; {remedy}"
            log.warning(message, reason=Code.RECONCILE_FAILED.value, namespace=pod.namespace)
            self._recorder.record(
                events.Event(pod.namespace, owner_of(pod), Code.RECONCILE_FAILED.value, message, True)
            )
        self._refused_until[pod.uid] = self._clock() + REFUSAL_PAUSE

    def _changed(self, _gangs: set[GangKey]) -> None:
        has_timers = self._timers and (self._timers.promised_until or self._timers.held_since)
        if self._fabric.gated or has_timers or self._next_read:
            self._runner.changed(_KEY)
        else:
            _HELD.set(0)
            self._runner.pending(_KEY)  # this forgets the last release, which the cache has just shown


def _one_turn(releases: list[Release]) -> list[Release]:
    """Pinned Pods go first, so that they are bound before Pods without a pin can take their nodes."""
    first = [each for each in releases if each.clique] or releases
    return _by_turns(first, lambda each: each.pod.namespace)[:RELEASES_PER_TURN]


def _by_turns(items: list[T], namespace_of: Callable[[T], str]) -> list[T]:
    """Each namespace's first item, then each one's second, and so on, so that none can crowd out the others."""
    seen: Counter[str] = Counter()

    def rank(item: T) -> int:
        seen[namespace_of(item)] += 1
        return seen[namespace_of(item)]

    return sorted(items, key=rank)
