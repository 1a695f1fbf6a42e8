"""Sends the planner's releases, and remembers each until the Fabric shows it."""

import asyncio
import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from prometheus_client import Counter

from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.kube import events
from nvlink_webhook.kube.transport import REFUSALS, ApiError
from nvlink_webhook.model._events import Event
from nvlink_webhook.model._findings import warning
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.pod import Requirement
from nvlink_webhook.placement._gates import detours, release
from nvlink_webhook.placement._lanes import Lanes, Permit
from nvlink_webhook.placement._steering import Made, Release, Steered
from nvlink_webhook.reconciler.pending import LONGEST_WAIT
from nvlink_webhook.runtime.logs import log
from nvlink_webhook.runtime.pacing import Clock, backoff

REFUSAL_PAUSE = 30.0
"""Seconds before we try again to release a Pod whose patch was refused."""
_HEAD_START = 0.25
"""The most seconds for which a plan's Pods without a pin wait for its pinned ones, whose nodes they could take."""

_RELEASES = Counter("nvlink_webhook_releases", "Gated Pods that we tried to release, by result.", ["result"])
for _result in ("pinned", "unpinned", "refused"):
    _RELEASES.labels(_result)


@dataclass(slots=True)
class _Attempt:
    """The release of a Pod that the Fabric still shows as gated."""

    pod: PodRecord
    clique: str | None = None
    until: float = math.inf
    """When the planner is to decide on the Pod again."""
    failures: int = 0
    was_refused: bool = False


class Releaser:
    """Patches Pods, each in its namespace's lane. It calls `on_setback` when a plan should take note of a failure."""

    def __init__(
        self,
        fabric: Fabric,
        lanes: Lanes,
        recorder: events.Recorder,
        on_setback: Callable[[PodRecord | None], None],
        clock: Clock,
    ) -> None:
        """`on_setback` gets the Pod if its gang is to lose its promise."""
        self._fabric, self._lanes, self._recorder = fabric, lanes, recorder
        self._on_setback, self._clock = on_setback, clock
        self._attempts: dict[str, _Attempt] = {}
        """By Pod uid. A new list does not clear these, or the rest of a gang could go to another clique."""

    @property
    def is_idle(self) -> bool:
        return not self._attempts

    def made(self, now: float) -> Made:
        """The releases that are under way, or that are set aside after a failure."""
        self._attempts = {uid: each for uid, each in self._attempts.items() if self._is_gated(each.pod)}
        return {uid: each.clique for uid, each in self._attempts.items() if each.until > now}

    def next_try(self, now: float) -> float | None:
        # A release that is under way has no time yet, and must still be looked at if it never shows.
        times = (min(each.until, now + LONGEST_WAIT) for each in self._attempts.values() if each.until > now)
        return min(times, default=None)

    def send(self, releases: list[Steered]) -> None:
        detour, pinned, others = detours(self._fabric), list[asyncio.Event](), []
        for decided, steer in releases:
            attempt = self._attempts.setdefault(decided.pod.uid, _Attempt(decided.pod))
            attempt.clique, attempt.until = decided.clique, math.inf
            done = asyncio.Event()
            job = partial(self._job, attempt, decided, steer, detour(decided), done)
            if decided.clique:
                pinned.append(done)
                self._lanes.add(decided.pod.namespace, job)
            else:
                others.append((decided.pod.namespace, job))

        async def send_the_others() -> None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_HEAD_START):
                    for each in pinned:
                        await each.wait()
            for namespace, job in others:
                self._lanes.add(namespace, job)

        if others:
            self._lanes.spawn(send_the_others())

    def _is_gated(self, pod: PodRecord) -> bool:
        still = self._fabric.gated.get((pod.namespace, pod.name))
        return still is not None and still.uid == pod.uid

    async def _job(
        self,
        attempt: _Attempt,
        decided: Release,
        steer: Requirement | None,
        detour: Requirement | None,
        done: asyncio.Event,
        permit: Permit,
    ) -> None:
        try:
            if self._is_gated(decided.pod):
                await self._patch(attempt, permit, decided, steer, detour)
        finally:
            attempt.until = min(attempt.until, self._clock() + LONGEST_WAIT)
            done.set()

    async def _patch(
        self,
        attempt: _Attempt,
        permit: Permit,
        decided: Release,
        steer: Requirement | None = None,
        detour: Requirement | None = None,
    ) -> None:
        pod = decided.pod
        try:
            await release(await permit(1), decided, steer, detour)
        except ApiError as error:
            if error.status not in REFUSALS:
                self._failed(attempt, error)
            elif steer or detour:
                await self._patch(attempt, permit, decided)  # an admission policy may object only to the node affinity
            else:
                attempt.clique = None
                if decided.has_optional_pin:
                    self._on_setback(pod)
                    await self._patch(attempt, permit, Release(pod))  # the policy may object only to the pin
                else:
                    self._refused(attempt, error)
        else:
            _RELEASES.labels("pinned" if decided.clique else "unpinned").inc()
            log.debug("released a Pod", namespace=pod.namespace, pod=pod.name, clique=decided.clique)

    def _failed(self, attempt: _Attempt, error: ApiError) -> None:
        """Back off for this Pod alone, since an admission webhook can fail for some Pods only. It keeps its room."""
        attempt.failures += 1
        pause = max(error.retry_after, backoff(attempt.failures, first=0.1, longest=REFUSAL_PAUSE))
        attempt.until, pod = self._clock() + pause, attempt.pod
        log.warning("cannot release a Pod; retrying", namespace=pod.namespace, pod=pod.name, error=str(error))
        self._on_setback(None)

    def _refused(self, attempt: _Attempt, error: ApiError) -> None:
        """Set a refused Pod aside. One namespace's policy must not keep room promised."""
        pod = attempt.pod
        _RELEASES.labels("refused").inc()
        if not attempt.was_refused:
            remedy = "allow that patch, or have an administrator run"
            finding = warning(Code.RECONCILE_FAILED, f"Cannot remove the gate from Pod {pod.name}: {error}", remedy)
            finding = finding.with_command(f"nvlink-webhook ungate -n {pod.namespace}")
            self._recorder.post(pod.namespace, Event(pod.addressee, finding))
        attempt.was_refused, attempt.until = True, self._clock() + REFUSAL_PAUSE
        self._on_setback(pod)
