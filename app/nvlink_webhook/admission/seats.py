"""Gives small Pods their seats, for `--sub-node-pods share`. In any doubt a Pod keeps a claim of its own."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Sequence, Set
from typing import Any, NamedTuple

import msgspec
from prometheus_client import Counter as MetricCounter

from nvlink_webhook.admission import review
from nvlink_webhook.admission.ledger import Ledger, Page, Reservation
from nvlink_webhook.kube import volumes
from nvlink_webhook.kube.api import Api
from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.kube.fabric import FabricObserver
from nvlink_webhook.kube.resources import PODS, across
from nvlink_webhook.kube.transport import ApiError
from nvlink_webhook.model import domains, names
from nvlink_webhook.model.domains import Domain
from nvlink_webhook.model.objects import LONGEST_NAME, Object
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.placement import seating
from nvlink_webhook.placement.matching import UNKNOWN
from nvlink_webhook.placement.members import member_of
from nvlink_webhook.placement.share_plan import SharePlan
from nvlink_webhook.placement.sitters import Sitter
from nvlink_webhook.policy import sharing
from nvlink_webhook.policy.decision import Decision
from nvlink_webhook.policy.gpus import QuantityError
from nvlink_webhook.policy.patch import Seat
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.runtime.logs import log
from nvlink_webhook.runtime.pacing import Clock

TIMEOUT = 2.0
"""Seconds that a Pod waits for its seat to be written."""
VOLUME_TIMEOUT = 1.0
EXPIRY = 20.0
"""Seconds after which a seat is free again if its Pod has not appeared, as when a quota refused it."""
WATCH_LAG = 2.0
"""Seconds for which a seat stays in the ledger after we saw its Pod, so that the other replicas see the Pod too."""
MOST_RESERVED = 500
"""In one namespace. Every write carries the whole ledger, which must stay well below a ConfigMap's 1 MiB."""
LARGEST_LEDGER = 768 * 1024
_AWAY = "the API server could not be asked"

_SEATS = MetricCounter("nvlink_webhook_seats", "Reviews of Pods smaller than a node, by their claim.", ["claim"])
for _claim in ("shared", "own"):
    _SEATS.labels(_claim)


class _Wish(NamedTuple):
    namespace: str
    pod: str
    domain: Domain
    sitter: Sitter
    held: Seat | None
    """The seat that the Pod arrives with. It is the Pod's own on a second pass, and another's if the Pod is a copy."""


class Seats:
    """`shared` holds the webhook's caches of claims, templates and domains."""

    def __init__(
        self,
        api: Api,
        shared: Sequence[Cache[Any]],
        own_namespace: str,
        only: Sequence[str],
        policy: Policy,
        clock: Clock = time.time,
    ) -> None:
        self._api, self._policy, self._clock = api, policy, clock
        self._ledger = Ledger(api, own_namespace)
        self._seen: dict[tuple[str, str], float] = {}
        """By namespace and ticket, when each recent Pod appeared, the oldest first. It may be gone again."""
        self._wishes: asyncio.Queue[tuple[_Wish, asyncio.Future[Seat | str]]] = asyncio.Queue()
        pods = Cache(across(only, PODS), Object, _ticket_of, on_value=self._saw)
        observer = FabricObserver([*shared, pods], policy)
        self._fabric = observer.fabric
        self.caches: list[Cache[Any]] = [pods, *observer.own_caches, self._ledger.cache]
        self._relied_on = [*shared, pods]

    async def offer(self, request: review.Request, pod: Pod, decision: Decision) -> Decision:
        """For a Pod that `sharing.is_candidate` accepts."""
        assert decision.domain is not None
        outcome: _Wish | Seat | str = await self._wish(request, pod, decision.domain)
        if isinstance(outcome, _Wish):
            outcome = (
                self._choose(self._ledger.latest, [outcome])[0][0] if request.dry_run else await self._take(outcome)
            )
        _SEATS.labels("shared" if isinstance(outcome, Seat) else "own").inc()
        return (
            sharing.seated(decision, pod, outcome) if isinstance(outcome, Seat) else sharing.unseated(decision, outcome)
        )

    async def run(self) -> None:
        """Write one batch at a time. The Pods that arrive meanwhile make up the next."""
        while True:
            batch = [await self._wishes.get()]
            batch += [self._wishes.get_nowait() for _ in range(self._wishes.qsize())]
            batch = [(wish, answer) for wish, answer in batch if not answer.done()]
            try:
                async with asyncio.timeout(TIMEOUT):
                    outcomes = await self._write([wish for wish, _ in batch])
            except Exception as error:  # whatever went wrong, each Pod can still have a claim of its own
                log.warning("cannot record seats; these Pods get their own claims", error=repr(error)[:300])
                outcomes = [_AWAY] * len(batch)
            for (_, answer), outcome in zip(batch, outcomes, strict=True):
                if not answer.done():
                    answer.set_result(outcome)

    async def _wish(self, request: review.Request, pod: Pod, domain: Domain) -> _Wish | str:
        demands = review.demands_of(request)
        try:
            member = member_of(pod, demands, {}, self._policy, in_full=True) if demands else None
        except (QuantityError, ValueError):
            member = None
        if demands is None or member is None or member.needs.constraints == UNKNOWN:
            return "its requests or constraints cannot be read"
        if not all(cache.in_touch(request.namespace) for cache in self._relied_on):
            return _AWAY
        shared_volumes = await self._shared_volumes(request.namespace, demands.volume_claims)
        if cause := sharing.obstacle(pod, demands, self._policy, shared_volumes):
            return cause
        share, ticket = domains.share_of(pod), pod.metadata.annotation(names.SEAT_ANNOTATION)
        name = (pod.metadata.generate_name or pod.metadata.name)[:LONGEST_NAME]
        held = Seat(share, ticket) if share and ticket else None
        return _Wish(request.namespace, name, domain, Sitter.of(member).afresh(), held)

    async def _shared_volumes(self, namespace: str, claims: Set[str]) -> Set[str]:
        try:
            async with asyncio.timeout(VOLUME_TIMEOUT):
                return await volumes.for_many_nodes(self._api, namespace, claims)
        except (ApiError, TimeoutError) as error:
            log.warning("cannot read a Pod's volume claims; it does not share", error=repr(error)[:300])
            return set()

    async def _take(self, wish: _Wish) -> Seat | str:
        answer: asyncio.Future[Seat | str] = asyncio.get_running_loop().create_future()
        self._wishes.put_nowait((wish, answer))
        try:
            return await asyncio.wait_for(answer, TIMEOUT)
        except TimeoutError:
            return _AWAY

    async def _write(self, wishes: list[_Wish]) -> list[Seat | str]:
        page: Page | None = self._ledger.latest
        while page is not None:
            outcomes, reservations = self._choose(page, wishes)
            if set(reservations) <= set(page.content.reservations):
                break
            page = await self._ledger.swap(page, reservations)
        return outcomes

    def _choose(self, page: Page, wishes: list[_Wish]) -> tuple[list[Seat | str], list[Reservation]]:
        """A seat for each wish or the reason why it gets none, and what the ledger must then hold."""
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
        for number, wish in enumerate(wishes):
            if wish.held and (wish.namespace, wish.pod, wish.held) in on_their_way:
                outcomes.append(wish.held)
                continue
            if counts[wish.namespace] >= MOST_RESERVED or size > LARGEST_LEDGER:
                outcomes.append("too many Pods are being admitted at once")
                continue
            # The number keeps the shares of one batch in the order in which they were planned.
            new_share = domains.share_name(wish.domain, int(1000 * now), number % 256 * 4096 + secrets.randbelow(4096))
            choice = seating.seat(plan, wish.namespace, wish.sitter, new_share, self._policy.max_shares)
            if choice is None:
                outcomes.append(
                    f"its namespace has {self._policy.max_shares} shares, the most that --max-shares allows"
                )
                continue
            seat = Seat(choice.share, "@".join(filter(None, (secrets.token_hex(8), choice.clique))))
            sitter = wish.sitter._replace(seated_in=choice.clique)
            kept.append(Reservation(wish.namespace, wish.pod, seat.share, seat.ticket, sitter, now))
            counts[wish.namespace] += 1
            size += len(msgspec.json.encode(kept[-1]))
            outcomes.append(seat)
        return outcomes, kept

    def _saw(self, namespace: str, _name: str, ticket: str | None) -> None:
        now = self._clock()
        if ticket:
            self._seen.setdefault((namespace, ticket), now)
        while self._seen and next(iter(self._seen.values())) < now - 2 * EXPIRY:
            del self._seen[next(iter(self._seen))]


def _ticket_of(pod: Object) -> str | None:
    return (pod.metadata.annotation(names.SEAT_ANNOTATION) or "")[: names.LONGEST_TICKET] or None
