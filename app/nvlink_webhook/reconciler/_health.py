"""The controller that judges each gang, for the metrics and for a Warning Event on its owner."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from prometheus_client import Gauge

from nvlink_webhook.fabric._gangs import Gang
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.fabric._verdict import Health, Verdict, judge
from nvlink_webhook.kube import events
from nvlink_webhook.kube._api import Api
from nvlink_webhook.kube._fabric import FabricWatch
from nvlink_webhook.kube._sizes import SizeReader
from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.model import domains
from nvlink_webhook.model._events import Event
from nvlink_webhook.model._findings import Finding, warning
from nvlink_webhook.model._text import printable
from nvlink_webhook.model.codes import Code
from nvlink_webhook.policy._gangs import GangId
from nvlink_webhook.reconciler.runner import Runner
from nvlink_webhook.reconciler.waste import HELD_IDLE
from nvlink_webhook.runtime.pacing import Clock, RateLimit

RECHECK = 30.0
"""Seconds between verdicts on a gang with unbound Pods, since those also depend on nodes that it is not on."""

SIZE_LIFETIME = 300.0
"""Seconds after which a size is read again, although no Pod of the gang has come or gone."""

_GANGS = Gauge("nvlink_webhook_gangs", "Gangs that have a channel, by state.", ["state"])


@dataclass(slots=True)
class _Record:
    """What we remember of a gang between two verdicts."""

    health: Health | None = None
    idle_gpus: int = 0
    roster: tuple[int, str] = (0, "")
    """How many Pods it has, and when the newest was made."""
    roster_since: float = 0
    since: dict[Code, float] = field(default_factory=dict)
    """When each of its present faults was first seen."""
    posted: set[Code] = field(default_factory=set)
    """The faults that its owner has been told of since it was last without any."""


class HealthController:
    """Judges each gang, and reports on it. Its keys are the gangs, and it writes nothing but Events."""

    key_name = "gang"

    def __init__(
        self,
        api: Api,
        limit: RateLimit | None,
        watch: FabricWatch,
        sizes: SizeReader,
        recorder: events.Recorder,
        is_enrolled: Callable[[str], bool],
        settle: float,
        clock: Clock = time.time,
        *,
        by_namespace: bool = False,
    ) -> None:
        self._runner = Runner[GangId](api, limit=limit)
        self._watch, self._fabric, self._sizes = watch, watch.fabric, sizes
        self._recorder, self._is_enrolled, self._settle, self._clock = recorder, is_enrolled, settle, clock
        self._records: dict[GangId, _Record] = {}
        self.caches: list[Cache[Any]] = []  # it has no pending writes, so the runner need not hear of a new list
        watch.listeners.append(self._changed)
        HELD_IDLE.follow(self._idle_gpus, by_namespace=by_namespace)
        for health in Health:
            _GANGS.labels(health.value).set_function(partial(self._count, health))

    async def run(self) -> None:
        try:
            await self._runner.run(self, after=self._watch.caches)
        finally:
            self._records.clear()

    def keys(self) -> Iterable[GangId]:
        return list(self._fabric.gangs)

    async def reconcile(self, key: GangId) -> float | None:
        gang, record = key, self._records.setdefault(key, _Record())
        next_read = await self._learn_size(gang, record) if self._is_our_business(gang) else math.inf
        now, members = self._clock(), self._fabric.gangs.get(gang, {}).values()
        verdict = (
            judge(gang, self._fabric, self._sizes.known, now, self._settle) if self._is_our_business(gang) else None
        )
        if verdict is None:
            del self._records[gang]
            return None
        record.health, record.idle_gpus = verdict.health, verdict.idle_gpus
        record.since = {finding.code: record.since.get(finding.code, now) for finding in verdict.findings}
        if verdict.health in (Health.WHOLE, Health.UNKNOWN):
            record.posted.clear()

        looks = [verdict.settles_at, now + RECHECK] if verdict.waiting else [verdict.settles_at]
        if verdict.stalls_at is not None:
            looks.append(verdict.stalls_at)
        for finding in verdict.findings:
            due = self._due(finding, verdict, record)
            looks.append(due)
            if now >= due and finding.code not in record.posted:
                record.posted.add(finding.code)
                self._post(gang, min(members, key=lambda member: (not member.gpus, member.name)), finding)
        waits = [at - now for at in looks if at > now]
        return min([*waits, max(0, next_read - now)] if next_read < math.inf else waits, default=None)

    def _is_our_business(self, gang: GangId) -> bool:
        """Whether the gang has a channel, and it is one of ours or is in a namespace that we serve."""
        members = self._fabric.gangs.get(gang, {}).values()
        if self._is_enrolled(gang.namespace):
            return any(member.has_claims for member in members)
        return any(domains.for_template(member.template) for member in members)

    async def _learn_size(self, gang: GangId, record: _Record) -> float:
        """Read the gang's owners if a Pod has come or gone since the last read. Return when to read them again."""
        if not self._sizes.may_read:
            return math.inf
        members = self._fabric.gangs[gang].values()
        if (roster := (len(members), max(member.created for member in members))) != record.roster:
            record.roster, record.roster_since = roster, self._clock()
        due_at = partial(self._sizes.due_at, since=record.roster_since, lifetime=SIZE_LIFETIME)
        owners = Gang(members, self._fabric, {}).owners
        for owner in owners:
            if due_at(owner) <= self._clock():
                await self._sizes.read(await self._runner.reserve(1), owner)
        return min(map(due_at, owners), default=math.inf)

    def _due(self, finding: Finding, verdict: Verdict, record: _Record) -> float:
        """When to post a fault. Two kinds pass by themselves in a settled gang, as when a node's driver restarts."""
        if finding.code in (Code.DOMAIN_NOT_READY, Code.NODE_WITHOUT_CLIQUE):
            return max(verdict.settles_at, record.since[finding.code] + self._settle)
        return verdict.settles_at

    def _post(self, gang: GangId, member: PodRecord, fault: Finding) -> None:
        named = warning(fault.code, printable(f"Gang {gang.name}: {fault.message}"), printable(fault.remedy))
        self._recorder.post(gang.namespace, Event(member.addressee, named))

    def _changed(self, gangs: set[GangId]) -> None:
        for gang in gangs:
            self._runner.changed(gang)

    def _count(self, health: Health) -> int:
        return sum(record.health is health for record in self._records.values())

    def _idle_gpus(self) -> Counter[str]:
        gpus: Counter[str] = Counter()
        for gang, record in self._records.items():
            gpus[gang.namespace] += record.idle_gpus
        return gpus
