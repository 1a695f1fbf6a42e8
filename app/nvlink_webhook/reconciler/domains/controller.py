"""The loop: take a namespace, plan, apply, report."""

import asyncio
import random
import secrets
import time
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

import structlog

from nvlink_webhook.kube import events
from nvlink_webhook.kube.api import Api, Gate
from nvlink_webhook.kube.events import Recorder
from nvlink_webhook.kube.transport import ApiError
from nvlink_webhook.model.codes import Code
from nvlink_webhook.reconciler.domains.actions import IRREVERSIBLE, Action, Create, Delete, Event, Evict, Mark
from nvlink_webhook.reconciler.domains.apply import apply
from nvlink_webhook.reconciler.domains.metrics import QUEUE_DEPTH, RECONCILES, Totals
from nvlink_webhook.reconciler.domains.observer import Observer
from nvlink_webhook.reconciler.domains.plan import DomainOptions, Plan, make_plan
from nvlink_webhook.reconciler.queue import WorkQueue
from nvlink_webhook.runtime.logs import log
from nvlink_webhook.runtime.pacing import RateLimit, backoff

WORKERS = 8
ACTIONS_PER_TURN = 20
"""Then a busy namespace goes to the back of the queue."""


@dataclass
class _Memory:
    """What we carry from one reconcile of a namespace to the next. It is safe to lose."""

    timers: dict[str, float] = field(default_factory=dict)
    reported: set[tuple[str, str, str]] = field(default_factory=set)
    refused: set[Action] = field(default_factory=set)
    failures: int = 0


class _NotYetError(Exception):
    """Nothing is wrong, but the work must be tried again."""


class DomainController:
    def __init__(
        self,
        api: Api,
        limit: RateLimit,
        fence: Gate,
        recorder: Recorder,
        rules: DomainOptions,
        own_namespace: str,
        only: Sequence[str],
    ) -> None:
        self._limit = limit
        self._api = api.behind(limit.wait).behind(fence)
        self._prepaid_api = api.behind(fence)
        self._recorder = recorder
        self._rules = rules
        self._queue: WorkQueue | None = None
        self._memory: dict[str, _Memory] = {}
        self._totals = Totals()
        self.observer = Observer(own_namespace, only, rules.gpus, self._changed, self._nodes_changed)
        QUEUE_DEPTH.set_function(lambda: len(self._queue or ()))

    async def run(self) -> None:
        """Work until cancelled. The caches run on their own, so that a standby keeps them warm."""
        for cache in self.observer.caches:
            await cache.synced.wait()
        self._queue = queue = WorkQueue()
        for namespace in self.observer.namespaces():
            queue.add(namespace)
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(WORKERS):
                    workers.create_task(self._work(queue))
        finally:
            self._queue = None
            self._memory.clear()
            self._totals.clear()

    def _changed(self, namespace: str) -> None:
        if self._queue is not None:
            self._queue.add(namespace)

    def _nodes_changed(self, domain_uid: str) -> None:
        for namespace, memory in self._memory.items():
            if domain_uid in memory.timers:
                self._changed(namespace)

    async def _work(self, queue: WorkQueue) -> None:
        while True:
            namespace = await queue.take()
            with structlog.contextvars.bound_contextvars(namespace=namespace, reconcile=secrets.token_hex(4)):
                queue.done(namespace, await self._attempt(namespace))

    async def _attempt(self, namespace: str) -> float | None:
        """Reconcile, and return the seconds until the namespace needs another look, if it does."""
        memory = self._memory.setdefault(namespace, _Memory())
        retry_after = 0.0
        try:
            revisit_in = await self._reconcile(namespace, memory)
        except _NotYetError as cause:
            log.debug("deferred", cause=str(cause))
            RECONCILES.labels("deferred").inc()
        except ApiError as error:
            log.warning("reconcile failed; retrying", error=str(error))
            RECONCILES.labels("error").inc()
            retry_after = error.retry_after
        except Exception:
            log.exception("reconcile crashed; retrying")
            RECONCILES.labels("error").inc()
        else:
            RECONCILES.labels("ok").inc()
            memory.failures = 0
            memory.refused.clear()
            if memory == _Memory():
                del self._memory[namespace]
            return revisit_in
        memory.failures += 1
        return max(retry_after, backoff(memory.failures, first=0.1, longest=30))

    async def _reconcile(self, namespace: str, memory: _Memory) -> float | None:
        observed, now = self.observer.cached(namespace), time.monotonic()
        plan = make_plan(observed, memory.timers, now, self._rules) if observed else Plan()
        memory.timers = plan.timers
        self._totals.record(namespace, plan)
        for report in plan.reports:
            if report.key not in memory.reported:
                self._report(namespace, report)
        memory.reported = {report.key for report in plan.reports}
        if not plan.actions:
            log.debug("nothing to do")

        busy = len(plan.actions) > ACTIONS_PER_TURN
        actions = most_urgent(plan.actions, memory.refused) if busy else plan.actions
        errors = await self._apply(
            self._api, namespace, [each for each in actions if not isinstance(each, IRREVERSIBLE)]
        )
        if risky := [each for each in actions if isinstance(each, IRREVERSIBLE)]:
            errors += await self._apply_if_confirmed(namespace, risky, memory, now)
        if errors:
            raise min(errors, key=lambda error: isinstance(error, _NotYetError))
        if busy:
            return 0
        return None if plan.revisit_in is None else max(0, now + plan.revisit_in - time.monotonic())

    async def _apply_if_confirmed(
        self, namespace: str, actions: Sequence[Action], memory: _Memory, now: float
    ) -> list[Exception]:
        for _ in actions:  # wait for the rate limit now: after the live read, each wait would make it staler
            await self._limit.wait()
        uids = [action.about.uid for action in actions if isinstance(action, Delete)]
        observed = await self.observer.live(self._api, namespace, uids)
        second = make_plan(observed, memory.timers, now, self._rules) if observed else Plan()
        memory.timers = second.timers
        errors: list[Exception] = []
        for action in actions:
            if action not in second.actions:
                errors.append(_NotYetError("a live read contradicts the cache"))
            elif isinstance(action, Delete) and self.observer.sees_a_user(namespace, action.about.name):
                errors.append(_NotYetError("a Pod has arrived since the live read"))
            else:
                errors += await self._apply(self._prepaid_api, namespace, [action])
        return errors

    async def _apply(self, api: Api, namespace: str, actions: Sequence[Action]) -> list[Exception]:
        errors: list[Exception] = []
        created = set()
        for action in actions:
            try:
                if report := await apply(api, namespace, action):
                    self._report(namespace, report)
                    self._memory[namespace].failures = 0  # progress: a rolling eviction should not slow down
                    if isinstance(action, Create):
                        created.add(action.domain.name)
            except ApiError as error:
                if error.status == 0:
                    raise  # the rest would each wait for the same timeout
                errors.append(self._refused(namespace, action, error))
        await self.observer.catch_up(namespace, created)
        return errors

    def _refused(self, namespace: str, action: Action, error: ApiError) -> Exception:
        """A budget, a quota or a policy is the namespace's own affair, so its owner hears of it, once."""
        by_budget = isinstance(action, Evict) and error.status in (429, 500)  # 500: two budgets cover the Pod
        refused = self._memory[namespace].refused
        if (by_budget or error.status in (400, 403, 422)) and action not in refused:
            refused.add(action)
            reason = Code.EVICTION_BLOCKED if by_budget else Code.RECONCILE_FAILED
            self._report(namespace, Event(action.about, reason, str(error), warning=True))
        return _NotYetError(error) if by_budget else error

    def _report(self, namespace: str, report: Event) -> None:
        about = report.about
        noun = "domain" if about.kind == "ComputeDomain" else about.kind.lower()
        fields = {noun: about.name, f"{noun}_uid": about.uid}
        (log.warning if report.warning else log.info)(report.message, reason=report.reason.value, **fields)
        reference = {
            "apiVersion": about.api_version,
            "kind": about.kind,
            "name": about.name,
            "uid": about.uid,
        }
        self._recorder.record(events.Event(namespace, reference, report.reason.value, report.message, report.warning))


def most_urgent(actions: Sequence[Action], refused: Container[Action]) -> list[Action]:
    """One turn's worth: domains that Pods wait for, their protection, the rest, and last what was refused before.

    Within a class the choice is random, so that actions which keep failing cannot starve the others.
    """

    def urgency(action: Action) -> tuple[bool, bool, bool, float]:
        return (action in refused, not isinstance(action, Create), not isinstance(action, Mark), random.random())

    return sorted(actions, key=urgency)[:ACTIONS_PER_TURN]
