"""The metrics that each admission updates."""

from collections.abc import Iterator

from prometheus_client import REGISTRY, Counter, Histogram
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from nvlink_webhook.policy._decision import Reason

_BOUNDS = (0.0001, 0.00025, 0.001, 0.005, 0.025, 0.1, 0.5, 1.0, 2.5, 5.0)


class _Admissions(Collector):
    """The count of reviews by reason, and their duration. Every reason is reported from the start, with a zero."""

    def __init__(self) -> None:
        self._decisions = Counter(
            "nvlink_webhook_decisions", "Reviews, by the decision's reason.", ["reason"], registry=None
        )
        self._by_reason = {reason: self._decisions.labels(reason.value) for reason in Reason}
        self._durations = Histogram(
            "nvlink_webhook_admission_duration_seconds",
            "Time from a review's last byte to its response.",
            buckets=_BOUNDS,
            registry=None,
        )

    def record(self, reason: Reason, seconds: float) -> None:
        self._by_reason[reason].inc()
        self._durations.observe(seconds)

    def collect(self) -> Iterator[Metric]:
        yield from self._decisions.collect()
        yield from self._durations.collect()


ADMISSIONS = _Admissions()
REGISTRY.register(ADMISSIONS)
BAD_REQUESTS = Counter(
    "nvlink_webhook_bad_requests", "Bodies that were no AdmissionReview, or were refused or unfinished."
)
