"""POST /mutate. HTTP, the uid and crash recovery are here; the decision knows nothing of them."""

import logging
from time import perf_counter

from fastapi import FastAPI
from fastapi.responses import PlainTextResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from nvlink_webhook.admission import review
from nvlink_webhook.admission.metrics import ADMISSIONS, BAD_REQUESTS
from nvlink_webhook.admission.source import Source, consult
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.policy.decision import Decision, Reason, deny
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.runtime.logs import log, review_context

PATH = "/mutate"
LARGEST_REVIEW = 7 * 1024 * 1024
_JSON = (b"content-type", b"application/json")


class Webhook(FastAPI):
    """A review skips the middleware and the router, which would cost more than deciding it and add nothing."""

    def __init__(self, source: Source, policy: Policy) -> None:
        super().__init__(openapi_url=None)
        self._mutate = _Mutate(source, policy)
        # The router answers all else, such as a GET of this path with 405.
        self.router.routes.append(Route(PATH, self._mutate, methods=["POST"]))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") == PATH and scope.get("method") == "POST":
            await self._mutate(scope, receive, send)
        else:
            await super().__call__(scope, receive, send)


class _Mutate:
    def __init__(self, source: Source, policy: Policy) -> None:
        self._source, self._policy = source, policy
        self._log_all = log.is_enabled_for(logging.DEBUG)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        chunks, size, more = [], 0, True
        while more:
            message = await receive()
            chunks.append(message.get("body", b""))
            more = message.get("more_body", False)
            if (size := size + len(chunks[-1])) > LARGEST_REVIEW:
                return await _refusal(413, f"the body is larger than {LARGEST_REVIEW:,} bytes")(scope, receive, send)
        started = perf_counter()
        try:
            request = review.parse(b"".join(chunks))
        except review.ReviewError as error:
            return await _refusal(400, str(error))(scope, receive, send)

        review_context.set((request.uid, request.namespace))
        try:
            subject = request.subject
            if isinstance(subject, Pod):
                decision = await consult(self._source, subject, request.namespace, self._policy)
            else:
                decision = subject
            answer = review.respond(request.uid, decision)
        except Exception as error:
            decision = _crashed(request, error)
            answer = review.respond(request.uid, decision)
        if decision.denial or self._log_all:
            _log(request, decision)
        ADMISSIONS.record(decision.reason, perf_counter() - started)

        await send(
            {"type": "http.response.start", "status": 200, "headers": [_JSON, (b"content-length", b"%d" % len(answer))]}
        )
        return await send({"type": "http.response.body", "body": answer})


def _refusal(status: int, cause: str) -> PlainTextResponse:
    BAD_REQUESTS.inc()
    log.warning("bad request", error=cause)
    return PlainTextResponse(f"{cause}\n", status)


def _crashed(request: review.Request, error: Exception) -> Decision:
    """The error's own text may quote the Pod, so only the log has it."""
    log.exception("crashed on a review")
    message = f"nvlink-webhook failed on this Pod ({type(error).__name__})"
    return deny(Reason.INTERNAL_ERROR, message, f"its log has the details under uid {request.uid}")


def _log(request: review.Request, decision: Decision) -> None:
    fields = {"reason": decision.reason.value}
    if isinstance(pod := request.subject, Pod):
        fields["pod"] = pod.metadata.name or pod.metadata.generate_name
    if decision.domain:
        fields["domain"] = decision.domain.name
    if decision.denial:
        log.warning("denied", **fields, message=str(decision.denial))
    else:
        log.debug("allowed", **fields)
