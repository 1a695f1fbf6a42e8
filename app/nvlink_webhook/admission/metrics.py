"""The metrics that each admission updates."""

from prometheus_client import Counter, Histogram

from nvlink_webhook.policy.decision import Reason

BAD_REQUESTS = Counter("nvlink_webhook_bad_requests", "Bodies that were no AdmissionReview, or too large.")
_DECISIONS = Counter("nvlink_webhook_decisions", "Reviews, by the decision's reason.", ["reason"])
_DURATION = Histogram(
    "nvlink_webhook_admission_duration_seconds",
    "Time from a review's last byte to its response.",
    buckets=(0.0001, 0.00025, 0.001, 0.005, 0.025, 0.1, 0.5, 1.0, 2.5, 5.0),
)


class _Admissions:
    def __init__(self) -> None:
        # Each reason is exported from the start, so that `increase()` sees its first occurrence.
        self._decisions = {reason: _DECISIONS.labels(reason.value) for reason in Reason}

    def record(self, reason: Reason, seconds: float) -> None:
        self._decisions[reason].inc()
        _DURATION.observe(seconds)


ADMISSIONS = _Admissions()
