"""POST /mutate: the HTTP around the handler."""

from time import perf_counter

from fastapi import FastAPI
from fastapi.responses import PlainTextResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from nvlink_webhook.admission import review
from nvlink_webhook.admission.handler import Handler
from nvlink_webhook.admission.metrics import BAD_REQUESTS
from nvlink_webhook.admission.source import Source
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.runtime.logs import log

PATH = "/mutate"
LARGEST_REVIEW = 7 * 1024 * 1024
_JSON = (b"content-type", b"application/json")


class Webhook(FastAPI):
    def __init__(self, source: Source, policy: Policy) -> None:
        # With telemetry on, FastAPI looks for an OpenTelemetry provider on each request.
        super().__init__(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})
        self.router.routes.append(Route(PATH, _Endpoint(Handler(source, policy)), methods=["POST"]))


class _Endpoint:
    """An ASGI endpoint, because FastAPI's dependency solving would cost more than the whole decision."""

    def __init__(self, handler: Handler) -> None:
        self._handler = handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        chunks, size, more = [], 0, True
        while more:
            message = await receive()
            chunks.append(message.get("body", b""))
            more = message.get("more_body", False)
            size += len(chunks[-1])
            if size > LARGEST_REVIEW:
                return await _refusal(413, f"the body is larger than {LARGEST_REVIEW:,} bytes")(scope, receive, send)
        received = perf_counter()
        try:
            request = review.parse(b"".join(chunks))
        except review.ReviewError as error:
            return await _refusal(400, str(error))(scope, receive, send)
        answer = await self._handler.handle(request, received)
        headers = [_JSON, (b"content-length", b"%d" % len(answer))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return await send({"type": "http.response.body", "body": answer})


def _refusal(status: int, cause: str) -> PlainTextResponse:
    BAD_REQUESTS.inc()
    log.warning("bad request", error=cause)
    return PlainTextResponse(f"{cause}\n", status)
