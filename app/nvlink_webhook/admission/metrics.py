"""The metrics that each admission updates.

They are plain numbers that are collected at each scrape. prometheus-client's own Counter and Histogram take a lock for
each update, which one event loop does not need, and which costs about 5% of the webhook's throughput.
"""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import REGISTRY, Counter
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from nvlink_webhook.policy._decision import Reason

_BOUNDS = (0.0001, 0.00025, 0.001, 0.005, 0.025, 0.1, 0.5, 1.0, 2.5, 5.0)


class _Admissions(Collector):
    def __init__(self) -> None:
        self._decisions = dict.fromkeys(Reason, 0)
        self._durations = [0] * (len(_BOUNDS) + 1)
        self._seconds = 0.0

    def record(self, reason: Reason, seconds: float) -> None:
        self._decisions[reason] += 1
        self._durations[bisect_left(_BOUNDS, seconds)] += 1
        self._seconds += seconds

    def collect(self) -> Iterator[Metric]:
        decisions = CounterMetricFamily(
            "nvlink_webhook_decisions", "Reviews, by the decision's reason.", labels=["reason"]
        )
        for reason, count in self._decisions.items():
            decisions.add_metric([reason.value], count)
        yield decisions
        yield HistogramMetricFamily(
            "nvlink_webhook_admission_duration_seconds",
            "Time from a review's last byte to its response.",
            buckets=list(zip([*map(str, _BOUNDS), "+Inf"], accumulate(self._durations), strict=True)),
            sum_value=self._seconds,
        )


ADMISSIONS = _Admissions()
REGISTRY.register(ADMISSIONS)
BAD_REQUESTS = Counter(
    "nvlink_webhook_bad_requests", "Bodies that were no AdmissionReview, or were refused or unfinished."
)
