"""POST /mutate. HTTP, the uid and crash recovery are here; the decision knows nothing of them."""

from time import perf_counter

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import Counter, Histogram
from starlette.requests import ClientDisconnect

from nvlink_webhook.admission import review
from nvlink_webhook.admission.source import Source, consult
from nvlink_webhook.policy.decision import Decision, Reason, deny
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.runtime.logs import log, review_context

LARGEST_REVIEW = 7 * 1024 * 1024

_DECISIONS = Counter("nvlink_webhook_decisions", "Reviews answered, by the decision's reason.", ["reason"])
_COUNTERS = {reason: _DECISIONS.labels(reason.value) for reason in Reason}
_BAD_REQUESTS = Counter("nvlink_webhook_bad_requests", "Bodies that were no AdmissionReview.")
_DURATION = Histogram(
    "nvlink_webhook_admission_duration_seconds",
    "Time from a review's last byte to its response.",
    buckets=(0.0001, 0.00025, 0.001, 0.005, 0.025, 0.1, 0.5, 1, 2.5, 5),
)


def create_app(source: Source, policy: Policy) -> FastAPI:
    async def mutate(http: Request) -> Response:
        try:
            body = await http.body()
            started = perf_counter()
            request = review.parse_request(body)
        except (review.ReviewError, ClientDisconnect) as error:
            _BAD_REQUESTS.inc()
            log.warning("bad request", error=str(error) or "the client hung up")
            return PlainTextResponse(f"{error}\n", 400)
        review_context.set((request.uid, request.namespace))
        try:
            decision = await _admit(request, source, policy)
            answer = review.respond(request.uid, decision)
        except Exception as error:
            log.exception("crashed on a review")
            decision = deny(
                Reason.INTERNAL_ERROR,
                f"nvlink-webhook failed on this Pod ({type(error).__name__})",
                f"its log has the details under uid {request.uid}",
            )
            answer = review.respond(request.uid, decision)
        _COUNTERS[decision.reason].inc()
        _DURATION.observe(perf_counter() - started)
        return Response(answer, media_type="application/json")

    app = FastAPI(openapi_url=None, max_body_size=LARGEST_REVIEW)
    app.add_route("/mutate", mutate, methods=["POST"])
    return app


async def _admit(request: review.Request, source: Source, policy: Policy) -> Decision:
    name = None
    try:
        if request.is_pod_create:
            pod = review.parse_pod(request)
            name = pod.metadata.name or pod.metadata.generate_name
            decision = await consult(source, pod, request.namespace, policy)
        else:
            decision = Decision(Reason.NOT_POD_CREATE)
    except review.ReviewError as error:
        decision = deny(Reason.INVALID_POD, str(error), "correct the request")
    (log.debug if decision.allowed else log.warning)(
        "allowed" if decision.allowed else "denied",
        pod=name,
        reason=decision.reason.value,
        domain=decision.domain and decision.domain.name,
        message=decision.denial and str(decision.denial),
    )
    return decision
