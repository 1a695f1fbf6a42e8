"""Reads the answers to an Inquiry's questions. They are wanted only while something is wrong, so none is watched."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar

from nvlink_webhook.errors import Error
from nvlink_webhook.fabric._inquiry import Daemon, Daemons, DaemonsOf, Failure, FailuresIn, Question, WarningsIn
from nvlink_webhook.kube._api import Api, decode
from nvlink_webhook.kube.resources import DAEMON_SETS, DEPLOYMENTS, EVENTS, PODS, Selection
from nvlink_webhook.model import names
from nvlink_webhook.model._full_pod import FullPod
from nvlink_webhook.model._programs import Deployment
from nvlink_webhook.model._timing import seconds
from nvlink_webhook.model.objects import LONGEST_NAME, Object, Owner, View
from nvlink_webhook.runtime.logs import log
from nvlink_webhook.runtime.pacing import Clock

_TIMEOUT = 10.0
_KEPT_FOR = 900.0
"""Seconds after which an answer that nobody has asked for again is forgotten."""
_MOST_FAILURES = 200
_LONGEST_MESSAGE = 400
_ABOUT_CREATING = re.compile(r"creat", re.IGNORECASE)
"""Matches the reason or the message of a failure to create a Pod. Operators have many words for that."""

T = TypeVar("T")


class _Source(View, frozen=True):
    component: str = ""


class _Warning(Object, frozen=True):
    involved_object: Owner = Owner()
    reason: str = ""
    message: str = ""
    last_timestamp: str | None = None
    source: _Source = _Source()


class AnswerReader:
    """Reads answers, and keeps them for those who ask the same."""

    def __init__(self, clock: Clock = time.time) -> None:
        self._clock = clock
        self.known: dict[Question[Any], Any] = {}
        self._read_at: dict[Question[Any], float] = {}
        """When each answer was read, the oldest first."""

    async def refresh(self, api: Api, question: Question[Any], lifetime: float) -> None:
        """Read an answer, unless we have one that is less than `lifetime` seconds old."""
        began = self._clock()
        if question in self._read_at and began < self._read_at[question] + lifetime:
            return
        try:
            async with asyncio.timeout(_TIMEOUT):
                self.known[question] = await _answer(api, question)
        except (Error, TimeoutError) as error:
            log.info("cannot learn the cause of a fault", question=str(question), error=str(error))
            self.known.setdefault(question, None)
        self._read_at.pop(question, None)
        self._read_at[question] = began
        while self._read_at[oldest := next(iter(self._read_at))] < began - _KEPT_FOR:
            del self._read_at[oldest], self.known[oldest]


async def _answer(api: Api, question: Question[Any]) -> object:
    match question:
        case DaemonsOf(uid):
            return await _daemons(api, uid)
        case FailuresIn(namespace):
            return await _failures(api, namespace, "type=Warning,involvedObject.kind!=Pod")
        case WarningsIn(namespace, reason):
            return await _failures(api, namespace, f"type=Warning,reason={reason}", lambda _: True)
        case _:
            return await _is_host_managed(api)


async def _is_host_managed(api: Api) -> bool | None:
    """A tenant can make a Deployment that looks like the controller, and must neither raise alarms nor silence them."""
    deployments = _readable(api, Selection(DEPLOYMENTS), Deployment)
    modes = {each.drivers_controller.leaves_imex_to_the_hosts async for each in deployments if each.drivers_controller}
    return None if len(modes) > 1 else True in modes


async def _daemons(api: Api, domain_uid: str) -> Daemons:
    label = f"{names.DOMAIN_UID_LABEL}={domain_uid}"
    found = [
        each.metadata for each in await api.items(Selection(DAEMON_SETS, labels=label, metadata_only=True), Object)
    ]
    if not found:
        return Daemons(None)
    daemon_set = min(found, key=lambda each: each.creation_timestamp or "")
    pods = [pod async for pod in _readable(api, Selection(PODS, daemon_set.namespace, labels=label), FullPod)]
    pods.sort(key=lambda pod: pod.metadata.creation_timestamp or "")
    failures = await _failures(api, daemon_set.namespace, f"type=Warning,involvedObject.uid={daemon_set.uid}")
    by_node = {_node_of(pod): _daemon(pod) for pod in pods}
    return Daemons(f"{daemon_set.namespace}/{daemon_set.name}", by_node, next(iter(failures), None))


def _node_of(pod: FullPod) -> str:
    """The node of a DaemonSet's Pod. Until the Pod is bound, only its affinity names that."""
    named = (
        name for term in pod.spec.node_terms or () for each in term.match_fields or () for name in each.values or ()
    )
    return pod.spec.node_name or next(named, "")


def _daemon(pod: FullPod) -> Daemon:
    metadata = pod.metadata
    if metadata.deletion_timestamp:
        state = "terminating"
    elif not pod.spec.node_name:
        state = f"not scheduled: {pod.condition('PodScheduled').message[:_LONGEST_MESSAGE]}".removesuffix(": ")
    elif pod.waiting_for:
        state = f"in {pod.waiting_for}"
    else:
        state = "ready" if pod.ready else "not ready"
    times = (metadata.creation_timestamp, metadata.deletion_timestamp, pod.condition("Ready").last_transition_time)
    return Daemon(f"{metadata.namespace}/{metadata.name}", state, max(map(seconds, times)))


def _is_about_creating(event: _Warning) -> bool:
    is_ours = event.source.component == names.PRODUCT  # ours quote these
    return not is_ours and bool(_ABOUT_CREATING.search(f"{event.reason} {event.message}"))


async def _failures(
    api: Api, namespace: str, fields: str, counts: Callable[[_Warning], bool] = _is_about_creating
) -> tuple[Failure, ...]:
    """Each object's latest Event that counts, the newest first."""
    latest: dict[tuple[str, str], Failure] = {}
    async for event in _readable(api, Selection(EVENTS, namespace, fields=fields), _Warning):
        if counts(event):
            about = event.involved_object.kind[:LONGEST_NAME], event.involved_object.name[:LONGEST_NAME]
            at = seconds(event.last_timestamp or event.metadata.creation_timestamp)
            if about not in latest or latest[about].at <= at:
                latest[about] = Failure(*about, event.message[:_LONGEST_MESSAGE], at)
    return tuple(sorted(latest.values(), key=lambda each: -each.at)[:_MOST_FAILURES])


async def _readable(api: Api, selection: Selection, shape: type[T]) -> AsyncIterator[T]:
    """The objects of a list, one page in memory at a time, without those that cannot be read."""
    async for raw in api.raw_items(selection):
        try:
            yield decode(raw, shape)
        except Error:
            continue
