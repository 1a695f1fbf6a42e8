"""POST /mutate: the HTTP around the handler."""

from time import perf_counter

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse

from nvlink_webhook.admission import review
from nvlink_webhook.admission.handler import Handler
from nvlink_webhook.admission.metrics import BAD_REQUESTS
from nvlink_webhook.admission.source import Source
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.runtime.logs import log

PATH = "/mutate"
LARGEST_REVIEW = 7 * 1024 * 1024


class Webhook(FastAPI):
    def __init__(self, source: Source, policy: Policy) -> None:
        # With telemetry on, FastAPI looks for an OpenTelemetry provider on each request.
        super().__init__(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})
        self._handler = Handler(source, policy)
        # `add_api_route` would resolve dependencies for each request, although this route has none.
        self.add_route(PATH, self._mutate, methods=["POST"])

    async def _mutate(self, request: Request) -> Response:
        chunks, size, more = [], 0, True
        while more:
            message = await request.receive()
            chunks.append(message.get("body", b""))
            more = message.get("more_body", False)
            size += len(chunks[-1])
            if size > LARGEST_REVIEW:
                return _refusal(413, f"the body is larger than {LARGEST_REVIEW:,} bytes")
        received = perf_counter()
        try:
            parsed = review.parse(b"".join(chunks))
        except review.ReviewError as error:
            return _refusal(400, str(error))
        return Response(await self._handler.handle(parsed, received), media_type="application/json")


def _refusal(status: int, cause: str) -> Response:
    BAD_REQUESTS.inc()
    log.warning("bad request", error=cause)
    return PlainTextResponse(f"{cause}\n", status)
