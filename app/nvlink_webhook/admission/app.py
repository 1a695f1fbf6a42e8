"""POST /mutate: the HTTP around the handler."""

import asyncio
from collections.abc import Awaitable
from time import perf_counter
from typing import Any

from fastapi import FastAPI
from fastapi.responses import PlainTextResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from nvlink_webhook.admission import review
from nvlink_webhook.admission._last_step import LastStep
from nvlink_webhook.admission.bodies import LARGEST_SMALL_REVIEW, Bodies, DisconnectedError, RefusedError
from nvlink_webhook.admission.handler import Handler
from nvlink_webhook.admission.metrics import BAD_REQUESTS
from nvlink_webhook.admission.source import Source
from nvlink_webhook.kube.repair import repaired_in_thread
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.runtime.logs import log

PATH = "/mutate"
REPAIR_TIMEOUT = 2.0
"""Seconds that a review waits for its repair. Repairs are made one at a time, and those waiting must not pile up."""
_JSON = (b"content-type", b"application/json")


class Webhook(FastAPI):
    """The application: POST /mutate, and its description at /openapi.json."""

    def __init__(self, source: Source, policy: Policy, seats: LastStep | None = None) -> None:
        super().__init__(
            title="nvlink-webhook",
            version="v1",  # that of AdmissionReview
            docs_url=None,  # both of FastAPI's pages load their scripts from a CDN
            redoc_url=None,
            # With telemetry on, FastAPI looks for an OpenTelemetry provider on each request.
            telemetry={"tracing": False, "metrics": False, "logs": False},
        )
        endpoint = _Endpoint(Handler(source, policy, seats))
        self.router.routes.append(Route(PATH, endpoint, methods=["POST"]))
        self.add_middleware(_Shortcut, endpoint)

    def openapi(self) -> dict[str, Any]:
        """Return the OpenAPI description. FastAPI leaves out an ASGI endpoint, so /mutate is added here."""
        from nvlink_webhook.admission import _openapi  # most processes never need its models

        description = super().openapi()
        if PATH not in description["paths"]:  # FastAPI returns the same dict until its routes change
            _openapi.add_mutate(description, PATH, REPAIR_TIMEOUT)
        return description


class _Shortcut:
    """The innermost middleware, which hands each review straight to its endpoint. Any other request is routed.

    A review needs neither FastAPI's exception handlers nor its router, and without them it takes a tenth less CPU.
    """

    def __init__(self, app: ASGIApp, endpoint: ASGIApp) -> None:
        self._app, self._endpoint = app, endpoint

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        is_review = scope.get("path") == PATH and scope.get("method") == "POST"
        return (self._endpoint if is_review else self._app)(scope, receive, send)


class _Endpoint:
    """An ASGI endpoint, because FastAPI's dependency solving would cost more than the whole decision."""

    def __init__(self, handler: Handler) -> None:
        self._handler = handler
        self._bodies = Bodies()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        message, taken = await receive(), 0
        try:
            body = message.get("body")
            if body is None or message.get("more_body") or len(body) > LARGEST_SMALL_REVIEW:
                body, taken = await self._bodies.read(scope, message, receive)
            received = perf_counter()
            try:
                request = review.parse(body)
            except review.UnreadableError as fault:
                request = await _parse_repaired(body, fault)
            answer = await self._handler.handle(request, received)
        except DisconnectedError:
            BAD_REQUESTS.inc()
            log.warning("bad request", error="the body did not arrive in full")
        except RefusedError as error:
            await _refusal(error.status, str(error))(scope, receive, send)
        except review.ReviewError as error:
            await _refusal(400, str(error))(scope, receive, send)
        else:
            headers = [_JSON, (b"content-length", b"%d" % len(answer))]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": answer})
        finally:
            if taken:
                self._bodies.release(taken)


async def _parse_repaired(body: bytes, fault: review.UnreadableError) -> review.Request:
    """Repair the body and parse it. If the repair does not help, raise `fault`.

    A body can need this because the API server passes on a Pod's managedFields as they came.
    """
    try:
        return review.parse(await asyncio.wait_for(repaired_in_thread(body), REPAIR_TIMEOUT))
    except review.UnreadableError:
        raise fault from None
    except TimeoutError:
        cause = f"the body is nested very deeply or is not Unicode, and was not read within {REPAIR_TIMEOUT:g} s"
        raise RefusedError(429, f"{cause}; try again") from None


def _refusal(status: int, cause: str) -> PlainTextResponse:
    BAD_REQUESTS.inc()
    log.warning("bad request", error=cause)
    # With this header the API server tries again by itself, for as long as the webhook's timeout allows.
    return PlainTextResponse(f"{cause}\n", status, {"Retry-After": "1"} if status == 429 else None)
