"""The controller that releases gated Pods. It has one key, since one planner serves the whole cluster."""

import asyncio
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from prometheus_client import Counter as MetricCounter
from prometheus_client import Gauge

from nvlink_webhook.kube import events
from nvlink_webhook.kube._api import Api, RequestHook
from nvlink_webhook.kube._fabric import FabricWatch
from nvlink_webhook.kube._sizes import SizeReader
from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.kube.transport import REFUSALS, ApiError
from nvlink_webhook.model._events import Event
from nvlink_webhook.model._findings import warning
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.pod import Requirement
from nvlink_webhook.placement._gates import detours, release
from nvlink_webhook.placement._lookups import HELD_SIZE_LIFETIME, Lookups, by_turns
from nvlink_webhook.placement._planner import Timers, plan_releases, timers_of_a_new_leader
from nvlink_webhook.placement._steering import Release, Steering
from nvlink_webhook.policy._gangs import GangId
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.reconciler.runner import Runner
from nvlink_webhook.runtime.logs import log
from nvlink_webhook.runtime.pacing import Clock, RateLimit, backoff

CLIQUE_WAIT = 30.0
RELEASES_PER_TURN = 40
REFUSAL_PAUSE = 30.0
"""Seconds before we try again to release a Pod whose patch was refused."""
_KEY = "cluster"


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
    """Applies the planner's releases. With placement off, it releases whatever is still behind our gate."""

    key_name = "placement"

    def __init__(
        self,
        api: Api,
        limit: RateLimit,
        fence: RequestHook,
        watch: FabricWatch,
        sizes: SizeReader,
        steering: Steering,
        recorder: events.Recorder,
        policy: Policy,
        wait: float = CLIQUE_WAIT,
        clock: Clock = time.time,
    ) -> None:
        self._runner = Runner[str](api, fence, limit)
        self._fabric, self._recorder, self._clock = watch.fabric, recorder, clock
        self._wait = wait if policy.placement == "clique" else None
        self._timers: Timers | None = None
        self._sizes, self._steering = sizes, steering
        self._lookups = Lookups(self._fabric, sizes, self._runner.reserve, clock)
        self._refused_until: dict[str, float] = {}
        """By Pod uid, when to try again after a refused patch."""
        self._failing: dict[str, _Failing] = {}
        """By Pod uid, the patches that ended in a server error. Unlike a refused Pod, such a one keeps its place."""
        # The runner would forget the pending writes when one of its caches lists again, and the rest of a gang could
        # then go to another clique. A release cannot be undone, so it always shows in the end.
        self.caches: list[Cache[Any]] = []
        self._watch = watch
        watch.listeners.append(self._changed)
        _GATED.set_function(lambda: len(self._fabric.gated))

    async def run(self) -> None:
        try:
            await self._runner.run(self, after=self._watch.caches)
        finally:
            self._timers = None
            for memory in (self._lookups, self._refused_until, self._failing):
                memory.clear()
            _HELD.set(0)

    def keys(self) -> Iterable[str]:
        return [_KEY]

    async def reconcile(self, key: str) -> float | None:
        if self._timers is None:
            self._timers = Timers() if self._wait is None else timers_of_a_new_leader(self._fabric, self._clock())
        unsized = await self._lookups.read_some(self._timers)

        now, gated = self._clock(), {member.uid for member in self._fabric.gated.values()}
        self._refused_until = {uid: until for uid, until in self._refused_until.items() if uid in gated}
        self._failing = {uid: failing for uid, failing in self._failing.items() if uid in gated}
        retries = {uid: failing.retry_at for uid, failing in self._failing.items() if failing.retry_at > now}
        paused = {uid: until for uid, until in self._refused_until.items() if until > now}
        made: dict[str, str | None] = dict.fromkeys(paused)
        made |= {each.uid: each.clique for each in self._runner.pending(key) if isinstance(each, _Made)}
        plan = plan_releases(
            self._fabric,
            self._sizes.known,
            self._timers,
            now,
            self._wait,
            made,
            unsized.keys(),
            free_volumes=self._lookups.free_volumes,
            advice=self._steering.advice,
        )
        self._timers = plan.timers
        self._lookups.keep_only(plan.timers)
        _HELD.set(len(gated - made.keys()) - len(plan.releases))

        releases = [each for each in plan.releases if each.pod.uid not in retries]
        turn = self._steering.steered(self._fabric, _one_turn(releases), made, now)
        detour = detours(self._fabric)
        sent = (self._release(decided, steer, detour(decided)) for decided, steer in turn)
        outcomes = await asyncio.gather(*sent, return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
        if releases:
            return 0
        looks = [*paused.values(), *retries.values(), *unsized.values(), plan.revisit_at]
        if plan.timers.held_since:
            looks.append(now + HELD_SIZE_LIFETIME)
        return min((max(0, at - self._clock()) for at in looks if at is not None), default=None)

    async def _release(
        self, decided: Release, steer: Requirement | None = None, detour: Requirement | None = None
    ) -> None:
        pod = decided.pod

        def is_shown() -> bool:
            still = self._fabric.gated.get((pod.namespace, pod.name))
            return still is None or still.uid != pod.uid

        try:
            patch = release(self._runner.api, decided, steer, detour)
            await self._runner.write(_KEY, _Made(pod.uid, decided.clique), patch, is_shown)
        except ApiError as error:
            if error.status in REFUSALS and (steer or detour):
                await self._release(decided)  # an admission policy may object only to the node affinity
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
        """Back off for this Pod alone, since a broken admission webhook can answer 500 for some Pods only."""
        pod = decided.pod
        times = self._failing.get(pod.uid, _Failing(0, 0)).times + 1
        self._failing[pod.uid] = _Failing(times, self._clock() + backoff(times, first=0.1, longest=REFUSAL_PAUSE))
        log.warning("cannot release a Pod; retrying", namespace=pod.namespace, pod=pod.name, error=str(error))

    async def _refused(self, decided: Release, error: ApiError) -> None:
        """Set a refused Pod aside. One namespace's policy must neither hold up the others nor keep room promised."""
        pod = decided.pod
        if self._timers:
            self._timers.drop_promise(pod)
        if decided.has_optional_pin:
            await self._release(Release(pod))  # the policy may object only to the pin
            return
        _RELEASES.labels("refused").inc()
        if pod.uid not in self._refused_until:
            remedy = "allow that patch, or have an administrator run"
            finding = warning(Code.RECONCILE_FAILED, f"Cannot remove the gate from Pod {pod.name}: {error}", remedy)
            finding = finding.with_command(f"nvlink-webhook ungate -n {pod.namespace}")
            self._recorder.post(pod.namespace, Event(pod.addressee, finding))
        self._refused_until[pod.uid] = self._clock() + REFUSAL_PAUSE

    def _changed(self, _gangs: set[GangId]) -> None:
        has_timers = self._timers and (self._timers.promised_until or self._timers.held_since)
        if self._fabric.gated or has_timers or not self._lookups.is_idle:
            self._runner.changed(_KEY)
        else:
            _HELD.set(0)
            self._runner.pending(_KEY)  # this forgets the last release, which the cache has just shown


def _one_turn(releases: list[Release]) -> list[Release]:
    """The releases to send now. Pinned Pods go first, so that Pods without a pin cannot take their nodes."""
    first = [each for each in releases if each.clique] or releases
    return by_turns(first, lambda each: each.pod.namespace)[:RELEASES_PER_TURN]
