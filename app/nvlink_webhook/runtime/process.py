"""A long-running process: its background tasks, its signals, and its health port."""

import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine
from typing import Any, Self

import prometheus_client
from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse

from nvlink_webhook.runtime.http import Server
from nvlink_webhook.runtime.logs import log

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
_READY = prometheus_client.Gauge("nvlink_webhook_ready", "1 while /readyz succeeds.")


class Process:
    """Owns the background tasks, handles signals, and serves /healthz, /readyz and /metrics."""

    def __init__(self, host: str, health_port: int) -> None:
        self.stopping = asyncio.Event()
        self.stopped_by: signal.Signals | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._needs: dict[str, Callable[[], bool]] = {}
        self._health = Server(self._health_app(), host, health_port)
        self.health_port = self._health.port
        _READY.set_function(lambda: not self._unready())

    async def __aenter__(self) -> Self:
        # The event loop gives up Python's lock at each system call. While a thread decodes a config, the loop would by
        # default wait 5 ms to get it back, several times in each admission.
        sys.setswitchinterval(0.0001)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stop, number)
        self._serving = asyncio.create_task(self._health.run_until_stopped(), name="health")
        return self

    async def __aexit__(self, *_: object) -> None:
        self.stopping.set()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._health.should_exit = True
        await self._serving

    def spawn(self, name: str, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run `work` for the life of the process. If it ends sooner, /healthz fails."""
        task = asyncio.create_task(work, name=name)
        task.add_done_callback(self._ended)
        self._tasks.append(task)
        return task

    def needs(self, what: str, available: Callable[[], bool]) -> None:
        """Add a condition of readiness: /readyz fails, naming `what`, until it is available."""
        self._needs[what] = available

    def _stop(self, number: signal.Signals) -> None:
        log.info("stopping", signal=number.name)
        self.stopped_by = number
        self.stopping.set()

    def _ended(self, task: asyncio.Task[None]) -> None:
        error = None if task.cancelled() else task.exception()
        if error or not self.stopping.is_set():
            log.error("background task died", task=task.get_name(), exc_info=error)

    def _unready(self) -> list[str]:
        if self.stopping.is_set() or not self._needs:
            return ["starting or stopping"]
        return [f"waiting for {what}" for what, available in self._needs.items() if not available()]

    def _health_app(self) -> FastAPI:
        app = FastAPI(openapi_url=None)

        @app.get("/healthz")
        async def healthz() -> Response:
            dead = [] if self.stopping.is_set() else [task.get_name() for task in self._tasks if task.done()]
            return _verdict([f"task died: {name}" for name in dead])

        @app.get("/readyz")
        async def readyz() -> Response:
            return _verdict(self._unready())

        @app.get("/metrics")
        async def metrics() -> Response:
            return Response(prometheus_client.generate_latest(), media_type=prometheus_client.CONTENT_TYPE_PLAIN_0_0_4)

        return app


def _verdict(problems: list[str]) -> Response:
    return PlainTextResponse("\n".join(problems or ["ok"]) + "\n", 503 if problems else 200)
