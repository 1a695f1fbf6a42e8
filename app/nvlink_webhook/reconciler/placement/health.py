"""The controller that judges each gang, for the metrics and for a Warning Event on its owner."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from prometheus_client import Gauge

from nvlink_webhook.kube import events
from nvlink_webhook.kube.api import Api
from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.kube.fabric import FabricObserver
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.notices import Notice, printable
from nvlink_webhook.placement.gangs import Sizes
from nvlink_webhook.placement.members import GangKey, Member
from nvlink_webhook.placement.verdict import Health, Verdict, judge
from nvlink_webhook.reconciler.owners import owner_of
from nvlink_webhook.reconciler.runner import Runner
from nvlink_webhook.reconciler.waste import HELD_IDLE
from nvlink_webhook.runtime.logs import log
from nvlink_webhook.runtime.pacing import Clock

RECHECK = 30.0
"""Seconds. The verdict on a gang that has unbound Pods also depends on nodes that it is not on."""

_GANGS = Gauge("nvlink_webhook_gangs", "Gangs that have a channel, by state.", ["state"])


@dataclass(slots=True)
class _Record:
    health: Health
    idle_gpus: int
    since: dict[Code, float] = field(default_factory=dict)
    """When each of its present faults was first seen."""
    posted: set[Code] = field(default_factory=set)
    """The faults that its owner has been told of since it was last whole."""


class GangWatcher:
    key_name = "gang"

    def __init__(
        self,
        api: Api,
        observer: FabricObserver,
        sizes: Sizes,
        recorder: events.Recorder,
        is_enrolled: Callable[[str], bool],
        settle: float,
        clock: Clock = time.time,
    ) -> None:
        self._runner = Runner(api)
        self._observer, self._fabric, self._sizes = observer, observer.fabric, sizes
        self._recorder, self._is_enrolled, self._settle, self._clock = recorder, is_enrolled, settle, clock
        self._records: dict[GangKey, _Record] = {}
        self.caches: list[Cache[Any]] = []  # it has no pending writes, so the runner need not hear of a new list
        observer.listeners.append(self._changed)
        HELD_IDLE.read = self._idle_gpus
        for health in (each for each in Health if each is not Health.UNKNOWN):
            _GANGS.labels(health.value).set_function(partial(self._count, health))

    async def run(self) -> None:
        try:
            await self._runner.run(self, after=self._observer.caches)
        finally:
            self._records.clear()

    def keys(self) -> Iterable[str]:
        return map("/".join, self._fabric.gangs)

    async def reconcile(self, key: str) -> float | None:
        gang, now = GangKey(*key.split("/", 1)), self._clock()
        members = self._fabric.gangs.get(gang, {}).values()
        is_our_business = self._is_enrolled(gang.namespace) or any(member.template for member in members)
        verdict = judge(gang, self._fabric, self._sizes, now, self._settle) if is_our_business else None
        if verdict is None:
            self._records.pop(gang, None)
            return None
        record = self._records.setdefault(gang, _Record(verdict.health, 0))
        record.health, record.idle_gpus = verdict.health, verdict.idle_gpus
        record.since = {notice.code: record.since.get(notice.code, now) for notice in verdict.notices}
        if verdict.health is Health.WHOLE:
            record.posted.clear()

        looks = [verdict.settles_at, now + RECHECK] if verdict.waiting else [verdict.settles_at]
        if verdict.stalls_at is not None:
            looks.append(verdict.stalls_at)
        for notice in verdict.notices:
            due = self._due(notice, verdict, record)
            looks.append(due)
            if now >= due and notice.code not in record.posted:
                record.posted.add(notice.code)
                self._post(gang, min(members, key=lambda member: (not member.gpus, member.name)), notice)
        return min((at - now for at in looks if at > now), default=None)

    def _due(self, notice: Notice, verdict: Verdict, record: _Record) -> float:
        """These two faults also pass by themselves in a settled gang: when a node joins, or its driver restarts."""
        if notice.code in (Code.DOMAIN_NOT_READY, Code.NODE_WITHOUT_CLIQUE):
            return max(verdict.settles_at, record.since[notice.code] + self._settle)
        return verdict.settles_at

    def _post(self, gang: GangKey, member: Member, notice: Notice) -> None:
        message = printable(f"Gang {gang.name}: {notice}")
        log.warning(message, reason=notice.code.value, namespace=gang.namespace)
        self._recorder.record(events.Event(gang.namespace, owner_of(member), notice.code.value, message, warning=True))

    def _changed(self, gangs: set[GangKey]) -> None:
        for gang in gangs:
            self._runner.changed("/".join(gang))

    def _count(self, health: Health) -> int:
        return sum(record.health is health for record in self._records.values())

    def _idle_gpus(self) -> Counter[str]:
        gpus: Counter[str] = Counter()
        for gang, record in self._records.items():
            gpus[gang.namespace] += record.idle_gpus
        return gpus
