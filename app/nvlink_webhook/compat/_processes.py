"""Released forms of the controllers, and of what they read from the API server."""

import contextlib
import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

from msgspec import Raw

from nvlink_webhook.errors import Error
from nvlink_webhook.fabric._sizes import Declared, OwnerKey
from nvlink_webhook.kube._api import Api, RequestHook
from nvlink_webhook.kube._dra import DraCaches
from nvlink_webhook.kube._fabric import FabricWatch, read_record
from nvlink_webhook.kube._sizes import SizeReader, may_pass, read_declared_size
from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.kube.events import Recorder
from nvlink_webhook.kube.resources import CLAIM_TEMPLATES, CLAIMS, COMPUTE_DOMAINS, PODS, Resource
from nvlink_webhook.kube.transport import API_TIMEOUT, Transport
from nvlink_webhook.placement import _controller as placement
from nvlink_webhook.placement._controller import CLIQUE_WAIT
from nvlink_webhook.placement._planner import plan_releases
from nvlink_webhook.placement._steering import Release
from nvlink_webhook.placement._timers import Timers
from nvlink_webhook.placement._ungating import free_volumes_in, read_nodes_and_pods
from nvlink_webhook.policy._gangs import GangId
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.reconciler._health import HealthController
from nvlink_webhook.reconciler.waste import HELD_IDLE
from nvlink_webhook.runtime.pacing import Clock, RateLimit
from nvlink_webhook.sharing import _controller as sharing
from nvlink_webhook.sharing import _seats
from nvlink_webhook.sharing._steering import STEERING, ShareAdvice
from nvlink_webhook.workloads.interface import Owned


def _named(caches: Sequence[Cache[Any]], resource: Resource) -> Cache[Any]:
    return next(cache for cache in caches if cache.name == resource.plural)


def _dra_among(caches: Sequence[Cache[Any]]) -> DraCaches:
    return DraCaches(_named(caches, CLAIMS), _named(caches, CLAIM_TEMPLATES), _named(caches, COMPUTE_DOMAINS))


class FabricObserver(FabricWatch):
    def __init__(self, shared: Sequence[Cache[Any]], policy: Policy) -> None:
        pods = _named(shared, PODS).follower(Raw, partial(read_record, policy=policy), lambda *_: None)
        super().__init__(pods, _dra_among(shared), policy)


class Seats(_seats.Seats):
    def __init__(
        self,
        api: Api,
        shared: Sequence[Cache[Any]],
        own_namespace: str,
        only: Sequence[str],
        policy: Policy,
        clock: Clock = time.time,
    ) -> None:
        super().__init__(api, _dra_among(shared), own_namespace, only, policy, clock)


PER_TURN = 40
"""The most Pods that a reconcile released, and the most sizes that it read."""


class PlacementController(placement.PlacementController):
    def __init__(
        self,
        api: Api,
        limit: RateLimit,
        fence: RequestHook,
        observer: FabricWatch,
        recorder: Recorder,
        policy: Policy,
        wait: float = CLIQUE_WAIT,
        clock: Clock = time.time,
    ) -> None:
        reader = (SizeReader if policy.placement == "clique" else _NoReader)(lambda _: policy, clock)
        self.sizes = reader.known
        super().__init__(api, limit, fence, observer, reader, STEERING, recorder, policy, wait, clock)


class _NoReader(SizeReader):
    """Knows only the sizes that it is given."""

    def is_answered(self, owner: OwnerKey, since: float) -> bool:
        return True

    def due_at(self, owner: OwnerKey, since: float, lifetime: float = math.inf) -> float:
        return math.inf


class GangWatcher(HealthController):
    """Its keys were text: a namespace, a slash and a gang's name."""

    def __init__(
        self,
        api: Api,
        observer: FabricWatch,
        sizes: dict[OwnerKey, int | Declared | None],
        recorder: Recorder,
        is_enrolled: Callable[[str], bool],
        settle: float,
        clock: Clock = time.time,
    ) -> None:
        reader = _NoReader(lambda _: Policy(), clock)
        reader.known = sizes
        by_namespace = HELD_IDLE.by_namespace
        super().__init__(api, None, observer, reader, recorder, is_enrolled, settle, clock, by_namespace=by_namespace)

    async def reconcile(self, key: GangId | str) -> float | None:
        is_a_gang = isinstance(key, str) and "/" in key
        return await super().reconcile(GangId.named(*str(key).split("/", 1)) if is_a_gang else key)


class ShareController(sharing.ShareController):
    def __init__(
        self,
        api: Api,
        limit: RateLimit,
        fence: RequestHook,
        observer: FabricWatch,
        shared: Sequence[Cache[Any]],
        recorder: Recorder,
        policy: Policy,
        is_enrolled: Callable[[str], bool],
        grace: float,
        clock: Clock = time.time,
    ) -> None:
        claims = _named(shared, CLAIMS)
        super().__init__(api, limit, fence, observer, claims, recorder, policy, is_enrolled, grace, clock)


class NoAnswerError(Error):
    pass


async def ask_for_size(api: Api, namespace: str, owner: Owned, policy: Policy) -> int | None:
    try:
        size = await read_declared_size(api, namespace, owner, policy)
        return (size.peak or None) if isinstance(size, Declared) else size
    except (Error, TimeoutError, ValueError, TypeError, RecursionError) as error:
        if may_pass(error):
            raise NoAnswerError(str(error)) from error
        return None


async def read_size(api: Api, namespace: str, owner: Owned, policy: Policy) -> int | None:
    with contextlib.suppress(NoAnswerError):
        return await ask_for_size(api, namespace, owner, policy)
    return None


async def plan(api: Api, namespaces: Sequence[str], policy_in: Callable[[str], Policy]) -> list[Release]:
    """Its caller makes only one round, so no gang may wait for a Pod that was sent ahead."""
    fabric = await read_nodes_and_pods(api, namespaces, policy_in)
    timers = Timers(held_since={key: 0 for pod in fabric.gated.values() if (key := pod.placed_with)})
    free = await free_volumes_in(api, fabric)
    releases = plan_releases(fabric, {}, timers, time.time(), None, free_volumes=free, advice=ShareAdvice).releases
    return sorted(releases, key=lambda each: (each.clique is None, each.pod.namespace, each.pod.name))


class OldApi(Api):
    """It called the hooks of a request its gates."""

    def __init__(
        self,
        transport: Transport,
        gates: tuple[RequestHook, ...] = (),
        _served: Any = None,
        timeout: float = API_TIMEOUT,
        **copied: Any,
    ) -> None:
        super().__init__(transport, copied.get("hooks", gates), {} if _served is None else _served, timeout)

    def behind(self, gate: RequestHook) -> Self:
        return super().behind(gate)
