"""Gives small Pods their seats, for `--sub-node-pods share`."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from nvlink_webhook.admission import review
from nvlink_webhook.admission._last_step import SEATS, full_pod_of
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.kube._api import Api
from nvlink_webhook.kube._dra import DraCaches
from nvlink_webhook.kube._fabric import FabricWatch, pod_cache
from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.model import names
from nvlink_webhook.model._full_pod import FullPod
from nvlink_webhook.model.domains import Domain
from nvlink_webhook.model.objects import LONGEST_NAME, Object
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.policy._decision import Decision, Reason, deny
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.runtime.pacing import Clock
from nvlink_webhook.sharing._book import ShareBook
from nvlink_webhook.sharing._ledger import Ledger
from nvlink_webhook.sharing._ordinals import has_pooled_peers, ordinal_in_gang, owner_to_read, seat_by_ordinal
from nvlink_webhook.sharing._pool import AWAY, SEAT_TIMEOUT, Applicant, Outcome, Pool
from nvlink_webhook.sharing._reads import NoAnswerError, Reads
from nvlink_webhook.sharing._rules import (
    UNREADABLE,
    Seat,
    obstacle,
    seat_of,
    seated,
    sharer_for,
    too_many_shares,
    unseated,
)
from nvlink_webhook.sharing._shares import Sitter
from nvlink_webhook.workloads._ordinals import Ordinal

_NO_ANSWER = deny(
    Reason.SEAT_UNKNOWN,
    "this Pod's seat in its gang's shared channels depends on its owner or its volume claims, which cannot be read now",
    "its controller will try again",
)
"""A claim of its own would take a node from its gang for good, and a refusal costs only a moment."""


class Seats:
    """Seats the small Pods that one replica of the webhook admits."""

    def __init__(
        self,
        api: Api,
        dra: DraCaches,
        own_namespace: str,
        only: Sequence[str],
        policy: Policy,
        clock: Clock = time.time,
    ) -> None:
        pods, ledger = pod_cache(only, policy), Ledger(api, own_namespace)
        watch = FabricWatch(pods, dra, policy)
        self._policy, self._fabric, self._reads = policy, watch.fabric, Reads(api, policy)
        self._fabric.attached(ShareBook)  # it fills while the caches do, and not during the first review
        self._pool = Pool(ledger, watch.fabric, policy, clock)
        pods.follower(Object, _ticket_of, self._pool.saw)
        self.caches: list[Cache[Any]] = [pods, *watch.own_caches, ledger.cache]
        self._relied_on = [*dra, pods]

    async def offer(self, request: review.Request, pod: Pod, decision: Decision) -> Decision:
        """The decision, with a seat if the Pod is small and can have one."""
        if not (decision.is_small and decision.domain):
            return decision
        outcome: Outcome | Decision = UNREADABLE
        if full := full_pod_of(request):
            in_its_namespace = replace(full, metadata=replace(full.metadata, namespace=request.namespace))
            outcome = await self._outcome(in_its_namespace, decision.domain, is_dry_run=request.dry_run)
        if isinstance(outcome, Decision):
            return outcome
        SEATS.labels("shared" if isinstance(outcome, Seat) else "own").inc()
        return seated(decision, pod, outcome) if isinstance(outcome, Seat) else unseated(decision, outcome)

    async def run(self) -> None:
        await self._pool.run()

    async def _outcome(self, pod: FullPod, domain: Domain, *, is_dry_run: bool) -> Outcome | Decision:
        namespace, volumes, started = pod.metadata.namespace, pod.volume_claims, time.monotonic()
        sharer = sharer_for(pod, self._policy, volumes)
        if isinstance(sharer, str):
            return sharer
        ordinal = ordinal_in_gang(pod.metadata, sharer)
        joins_peers = bool(ordinal and has_pooled_peers(self._fabric, sharer))
        try:
            if volumes and (shared := await self._reads.shared_volumes(namespace, volumes)) != volumes:
                return obstacle(pod, self._policy, shared) or UNREADABLE
            if ordinal and not joins_peers and (by_ordinal := await self._by_ordinal(sharer, ordinal, domain)):
                return by_ordinal
        except NoAnswerError:
            return _NO_ANSWER if ordinal else AWAY
        while not all(cache.in_touch(namespace) for cache in self._relied_on):
            if time.monotonic() > started + SEAT_TIMEOUT:
                return AWAY
            await asyncio.sleep(0.05)  # a watch that was only cut, or silent, is open again in a moment
        name = (pod.metadata.generate_name or pod.metadata.name)[:LONGEST_NAME]
        applicant = Applicant(namespace, name, domain, Sitter.of(sharer), seat_of(pod), may_mix=joins_peers)
        if is_dry_run:
            return self._pool.foresee(applicant)
        return await self._pool.take(applicant, time.monotonic() - started)

    async def _by_ordinal(self, pod: PodRecord, ordinal: Ordinal, domain: Domain) -> Outcome | None:
        owner, controller = owner_to_read(pod), pod.owner.uid if pod.owner else ""
        numbering = await self._reads.numbering(pod.namespace, owner, controller) if owner else None
        found = seat_by_ordinal(self._fabric, pod, ordinal, domain, numbering)
        known = self._fabric.sharers.in_namespace(pod.namespace)
        if found and found.share not in known and len(known) >= self._policy.max_shares:
            return too_many_shares(self._policy)
        return found


def _ticket_of(pod: Object) -> str | None:
    return (pod.metadata.annotation(names.SEAT_ANNOTATION) or "")[: names.LONGEST_TICKET] or None
