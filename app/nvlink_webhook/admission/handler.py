"""One review in, its answer out. Crash recovery, the log and the metrics are here, and nothing of HTTP."""

import logging
from time import perf_counter

from nvlink_webhook.admission import review
from nvlink_webhook.admission._last_step import LastStep
from nvlink_webhook.admission.metrics import ADMISSIONS
from nvlink_webhook.admission.source import Source, consult
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.policy._decision import Decision, Reason, deny
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.runtime.logs import log, review_context


class Handler:
    """Decides on each review, and records the decision."""

    def __init__(self, source: Source, policy: Policy, seats: LastStep | None = None) -> None:
        self._source, self._policy, self._last_step = source, policy, seats
        self._log_all = log.is_enabled_for(logging.DEBUG)

    async def handle(self, request: review.Request, received: float) -> bytes:
        """Return the AdmissionReview that answers `request`. `received` is the `perf_counter` of its last byte."""
        review_context.set((request.uid, request.namespace))
        try:
            subject = request.subject
            if isinstance(subject, Pod):
                decision = await consult(self._source, subject, request.namespace, self._policy)
                if self._last_step:
                    decision = await self._last_step.offer(request, subject, decision)
            else:
                decision = subject
            response = review.respond(request.uid, decision)
        except Exception as error:
            decision = _crashed(request, error)
            response = review.respond(request.uid, decision)
        if decision.denial or self._log_all:
            _log(request, decision)
        ADMISSIONS.record(decision.reason, perf_counter() - received)
        return response


def _crashed(request: review.Request, error: Exception) -> Decision:
    """Log the crash, and return a denial. The error's own text may quote the Pod, so only the log has it."""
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
