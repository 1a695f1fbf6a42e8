"""The controller that releases gated Pods. It has one key, since one planner serves the whole cluster.

A reconcile only plans. The requests that it leads to run in `_lanes`, so no namespace can keep a plan waiting.
"""

import asyncio
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from prometheus_client import Gauge

from nvlink_webhook.fabric._kept import KeptRoom
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.kube import events
from nvlink_webhook.kube._api import Api, RequestHook
from nvlink_webhook.kube._fabric import FabricWatch
from nvlink_webhook.kube._sizes import SizeReader
from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.placement._lanes import Lanes
from nvlink_webhook.placement._lookups import Lookups
from nvlink_webhook.placement._planner import plan_releases
from nvlink_webhook.placement._releasing import Releaser
from nvlink_webhook.placement._steering import Steering
from nvlink_webhook.placement._timers import Timers, timers_of_a_new_leader
from nvlink_webhook.policy._gangs import GangId
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.reconciler.runner import Runner
from nvlink_webhook.runtime.pacing import Clock, RateLimit

CLIQUE_WAIT = 30.0
_KEY = "cluster"

_GATED = Gauge("nvlink_webhook_gated_pods", "Pods behind our scheduling gate.")
_HELD = Gauge("nvlink_webhook_held_pods", "The gated Pods that the leader holds on purpose. 0 on a standby.")


@dataclass
class _Term:
    """What we remember while we lead."""

    lookups: Lookups
    releaser: Releaser
    timers: Timers | None = None
    minds_room: bool = True
    layout: int = 0
    """The serial of the nodes' layout at the last plan."""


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
        self._watch, self._fabric, self._recorder, self._clock = watch, watch.fabric, recorder, clock
        self._wait = wait if policy.placement == "clique" else None
        self._sizes, self._steering = sizes, steering
        self._term: _Term | None = None
        self.caches: list[Cache[Any]] = []  # the Releaser keeps the pending writes, so the runner has none to forget
        watch.listeners.append(self._changed)
        _GATED.set_function(lambda: len(self._fabric.gated))

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                lanes = Lanes(group, self._runner.reserve)
                self._term = _Term(
                    Lookups(self._fabric, self._sizes, lanes, self._plan_again, self._clock),
                    Releaser(self._fabric, lanes, self._recorder, self._setback, self._clock),
                )
                await self._runner.run(self, after=self._watch.caches)
        finally:
            self._term, self._fabric.kept = None, KeptRoom()
            _HELD.set(0)

    def keys(self) -> Iterable[str]:
        return [_KEY]

    async def reconcile(self, key: str) -> float | None:
        fabric, term = self._fabric, self._term
        if term is None:
            return None
        if term.timers is None:
            term.timers = Timers() if self._wait is None else timers_of_a_new_leader(fabric, self._clock())
        unsized = await term.lookups.prepare(term.timers)

        now = self._clock()
        made = term.releaser.made(now)
        plan = plan_releases(
            fabric,
            self._sizes.known,
            term.timers,
            now,
            self._wait,
            made,
            unsized.keys(),
            free_volumes=term.lookups.free_volumes,
            advice=self._steering.advice,
        )
        term.timers, term.minds_room, term.layout = plan.timers, plan.minds_room, fabric.room_when_empty.serial
        fabric.kept = plan.kept
        _HELD.set(len(fabric.gated) - len(made) - len(plan.releases))
        if plan.releases:
            term.releaser.send(self._steering.steered(fabric, plan.releases, made, now, self._sizes.known))

        looks = [*unsized.values(), plan.revisit_at, term.releaser.next_try(now), term.lookups.follow(plan.timers)]
        return min((max(0, at - self._clock()) for at in looks if at is not None and at < math.inf), default=None)

    def _plan_again(self) -> None:
        self._runner.changed(_KEY)

    def _setback(self, refused: PodRecord | None) -> None:
        if refused and self._term and self._term.timers:
            self._term.timers.drop_promise(refused)
        self._plan_again()

    def _changed(self, gangs: set[GangId]) -> None:
        """Plan again if the change can matter."""
        fabric, term = self._fabric, self._term
        if term is None:
            return
        # A gang that is in play has a lookup, and one that comes into play has a gated Pod.
        has_gangs = bool(fabric.gated or not term.lookups.is_idle or (term.timers and term.timers.growth))
        is_touched = bool(gangs or term.minds_room or term.layout != fabric.room_when_empty.serial)
        must_release = None in fabric.at_our_gate or (fabric.gated and self._wait is None)
        if (has_gangs and is_touched) or must_release or not term.releaser.is_idle:
            self._plan_again()
        elif not fabric.gated:
            _HELD.set(0)
