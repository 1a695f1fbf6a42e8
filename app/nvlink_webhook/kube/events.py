"""Kubernetes Events, posted from a queue so that they never hold up the work they describe."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime

from nvlink_webhook.kube.api import Api, Json
from nvlink_webhook.kube.resources import EVENTS
from nvlink_webhook.kube.transport import ApiError
from nvlink_webhook.runtime.logs import log
from nvlink_webhook.runtime.pacing import backoff

_ATTEMPTS = 5
_LONGEST_MESSAGE = 1024


@dataclass(frozen=True, slots=True)
class Event:
    namespace: str
    about: Json
    """apiVersion, kind, name and uid."""
    reason: str
    message: str
    warning: bool = False


class Recorder:
    def __init__(self, component: str) -> None:
        self._component = component
        self._queue: asyncio.Queue[tuple[Event, datetime]] = asyncio.Queue(10_000)

    def record(self, event: Event) -> None:
        try:
            self._queue.put_nowait((event, datetime.now(UTC)))
        except asyncio.QueueFull:
            log.warning("dropped an Event: too many are waiting", reason=event.reason)

    async def run(self, api: Api) -> None:
        while True:
            event, moment = await self._queue.get()
            for attempt in range(1, _ATTEMPTS + 1):
                try:
                    await api.create(EVENTS, event.namespace, self._manifest(event, moment))
                    break
                except ApiError as error:
                    if attempt == _ATTEMPTS or (400 <= error.status < 500 and error.status != 429):
                        log.warning(
                            "dropped an Event",
                            namespace=event.namespace,
                            reason=event.reason,
                            error=str(error),
                        )
                        break
                    await asyncio.sleep(max(error.retry_after, backoff(attempt, first=0.5, longest=10)))

    def _manifest(self, event: Event, moment: datetime) -> Json:
        timestamp = moment.strftime("%Y-%m-%dT%H:%M:%SZ")
        return {
            "metadata": {"generateName": f"{event.about['name'][:50].rstrip('.-')}-"},
            "involvedObject": event.about | {"namespace": event.namespace},
            "type": "Warning" if event.warning else "Normal",
            "reason": event.reason,
            "message": event.message[:_LONGEST_MESSAGE],
            "source": {"component": self._component},
            "firstTimestamp": timestamp,
            "lastTimestamp": timestamp,
            "count": 1,
        }
