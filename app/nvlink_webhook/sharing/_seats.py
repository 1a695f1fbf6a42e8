"""Gives small Pods their seats, for `--sub-node-pods share`. In any doubt a Pod keeps a claim of its own."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Sequence, Set
from typing import Any, NamedTuple

import msgspec

from nvlink_webhook.admission import review
from nvlink_webhook.admission._last_step import SEATS, full_pod_of
from nvlink_webhook.kube import volumes
from nvlink_webhook.kube._api import Api
from nvlink_webhook.kube._dra import DraCaches
from nvlink_webhook.kube._fabric import FabricWatch, pod_cache
from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.kube.transport import ApiError
from nvlink_webhook.model import domains, names
from nvlink_webhook.model.domains import Domain
from nvlink_webhook.model.objects import LONGEST_NAME, Object
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.policy._decision import Decision
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.runtime.logs import log
from nvlink_webhook.runtime.pacing import Clock
from nvlink_webhook.sharing._ledger import Ledger, LedgerVersion, Reservation
from nvlink_webhook.sharing._rules import UNREADABLE, Seat, seat_of, seated, sitter_for, too_many_shares, unseated
from nvlink_webhook.sharing._seating import seat
from nvlink_webhook.sharing._share_plan import SharePlan
from nvlink_webhook.sharing._shares import Sitter

SEAT_TIMEOUT = 2.0
"""Seconds that a Pod waits for its seat to be written."""
VOLUME_TIMEOUT = 1.0
EXPIRY = 20.0
"""Seconds after which a seat is free again if its Pod has not appeared, as when a quota refused it."""
WATCH_LAG = 2.0
"""Seconds for which a seat stays in the ledger after we saw its Pod, so that the other replicas see the Pod too."""
MOST_RESERVED = 500
"""The most seats that the ledger holds for one namespace.

Every write carries the whole ledger, which must stay well below a ConfigMap's 1 MiB.
"""
LARGEST_LEDGER = 768 * 1024
_AWAY = "the API server could not be asked"


class _Applicant(NamedTuple):
    """A Pod under review that may have a seat."""

    namespace: str
    pod: str
    domain: Domain
    sitter: Sitter
    held: Seat | None
    """The seat that the Pod arrives with. It is the Pod's own on a second pass, and another's if the Pod is a copy."""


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
        self._api, self._policy, self._clock = api, policy, clock
        self._ledger = Ledger(api, own_namespace)
        self._seen: dict[tuple[str, str], float] = {}
        """By namespace and ticket, when each recent Pod appeared, the oldest first. It may be gone again."""
        self._applicants: asyncio.Queue[tuple[_Applicant, asyncio.Future[Seat | str]]] = asyncio.Queue()
        pods = pod_cache(only, policy)
        pods.follower(Object, _ticket_of, self._saw)
        watch = FabricWatch(pods, dra, policy)
        self._fabric = watch.fabric
        self.caches: list[Cache[Any]] = [pods, *watch.own_caches, self._ledger.cache]
        self._relied_on = [*dra, pods]

    async def offer(self, request: review.Request, pod: Pod, decision: Decision) -> Decision:
        """The decision, with a seat if the Pod is small and can have one."""
        if not (decision.is_small and decision.domain):
            return decision
        outcome: _Applicant | Seat | str = await self._applicant(request, decision.domain)
        if isinstance(outcome, _Applicant):
            outcome = (
                self._choose(self._ledger.latest, [outcome])[0][0] if request.dry_run else await self._take(outcome)
            )
        SEATS.labels("shared" if isinstance(outcome, Seat) else "own").inc()
        return seated(decision, pod, outcome) if isinstance(outcome, Seat) else unseated(decision, outcome)

    async def run(self) -> None:
        """Write one batch at a time. The Pods that arrive meanwhile make up the next."""
        while True:
            batch = [await self._applicants.get()]
            batch += [self._applicants.get_nowait() for _ in range(self._applicants.qsize())]
            batch = [(applicant, answer) for applicant, answer in batch if not answer.done()]
            try:
                async with asyncio.timeout(SEAT_TIMEOUT):
                    outcomes = await self._write([applicant for applicant, _ in batch])
            except Exception as error:  # whatever went wrong, each Pod can still have a claim of its own
                log.warning("cannot record seats; these Pods get their own claims", error=repr(error)[:300])
                outcomes = [_AWAY] * len(batch)
            for (_, answer), outcome in zip(batch, outcomes, strict=True):
                if not answer.done():
                    answer.set_result(outcome)

    async def _applicant(self, request: review.Request, domain: Domain) -> _Applicant | str:
        """The Pod as an applicant for a seat, or the reason why it is none."""
        pod, namespace = full_pod_of(request), request.namespace
        if pod is None:
            return UNREADABLE
        if not all(cache.in_touch(namespace) for cache in self._relied_on):
            return _AWAY
        sitter = sitter_for(pod, self._policy, await self._shared_volumes(namespace, pod.volume_claims))
        if isinstance(sitter, str):
            return sitter
        name = (pod.metadata.generate_name or pod.metadata.name)[:LONGEST_NAME]
        return _Applicant(namespace, name, domain, sitter, seat_of(pod))

    async def _shared_volumes(self, namespace: str, claims: Set[str]) -> Set[str]:
        try:
            async with asyncio.timeout(VOLUME_TIMEOUT):
                return await volumes.for_many_nodes(self._api, namespace, claims)
        except (ApiError, TimeoutError) as error:
            log.warning("cannot read a Pod's volume claims; it does not share", error=repr(error)[:300])
            return set()

    async def _take(self, applicant: _Applicant) -> Seat | str:
        answer: asyncio.Future[Seat | str] = asyncio.get_running_loop().create_future()
        self._applicants.put_nowait((applicant, answer))
        try:
            return await asyncio.wait_for(answer, SEAT_TIMEOUT)
        except TimeoutError:
            return _AWAY

    async def _write(self, applicants: list[_Applicant]) -> list[Seat | str]:
        page: LedgerVersion | None = self._ledger.latest
        while page is not None:
            outcomes, reservations = self._choose(page, applicants)
            if set(reservations) <= set(page.content.reservations):
                break
            page = await self._ledger.swap(page, reservations)
        return outcomes

    def _choose(self, page: LedgerVersion, applicants: list[_Applicant]) -> tuple[list[Seat | str], list[Reservation]]:
        """A seat for each applicant or the reason why it gets none, and what the ledger must then hold."""
        now = self._clock()
        kept = [
            each
            for each in page.content.reservations
            if abs(now - each.at) < EXPIRY and now < self._seen.get((each.namespace, each.ticket), now) + WATCH_LAG
        ]
        awaited = [each for each in kept if (each.namespace, each.ticket) not in self._seen]
        plan = SharePlan(self._fabric, now, [((each.namespace, each.share), each.sitter) for each in awaited])
        on_their_way = {(each.namespace, each.pod, Seat(each.share, each.ticket)) for each in awaited}
        counts, size = Counter(each.namespace for each in kept), len(msgspec.json.encode(kept))

        outcomes: list[Seat | str] = []
        for number, applicant in enumerate(applicants):
            if applicant.held and (applicant.namespace, applicant.pod, applicant.held) in on_their_way:
                outcomes.append(applicant.held)
                continue
            if counts[applicant.namespace] >= MOST_RESERVED or size > LARGEST_LEDGER:
                outcomes.append("too many Pods are being admitted at once")
                continue
            # The number keeps the shares of one batch in the order in which they were planned.
            new_share = domains.share_name(
                applicant.domain, int(1000 * now), number % 256 * 4096 + secrets.randbelow(4096)
            )
            choice = seat(plan, applicant.namespace, applicant.sitter, new_share, self._policy.max_shares)
            if choice is None:
                outcomes.append(too_many_shares(self._policy))
                continue
            given = Seat(choice.share, "@".join(filter(None, (secrets.token_hex(8), choice.clique))))
            sitter = applicant.sitter._replace(seated_in=choice.clique)
            kept.append(Reservation(applicant.namespace, applicant.pod, given.share, given.ticket, sitter, now))
            counts[applicant.namespace] += 1
            size += len(msgspec.json.encode(kept[-1]))
            outcomes.append(given)
        return outcomes, kept

    def _saw(self, namespace: str, _name: str, ticket: str | None) -> None:
        now = self._clock()
        if ticket:
            self._seen.setdefault((namespace, ticket), now)
        while self._seen and next(iter(self._seen.values())) < now - 2 * EXPIRY:
            del self._seen[next(iter(self._seen))]


def _ticket_of(pod: Object) -> str | None:
    return (pod.metadata.annotation(names.SEAT_ANNOTATION) or "")[: names.LONGEST_TICKET] or None
