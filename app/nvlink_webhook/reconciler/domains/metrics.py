"""The metrics of domains. No label here holds a namespace or a name, so the number of series is fixed."""

import collections
from functools import partial

from prometheus_client import Counter, Gauge

from nvlink_webhook.reconciler.domains._plan_types import State

RECONCILES = Counter("nvlink_webhook_reconciles", "Reconciles, by result.", ["result"])
QUEUE_DEPTH = Gauge("nvlink_webhook_queue_depth", "Namespaces waiting for a reconcile.")
_DOMAINS = Gauge("nvlink_webhook_domains", "Domains that we manage or want, by state.", ["state"])
_BLOCKING = Gauge("nvlink_webhook_pods_blocking_drain", "Pods that hold a draining domain.")

for _result in ("ok", "deferred", "error"):
    RECONCILES.labels(_result)


class Totals:
    """Sums over the latest plan of each namespace. A standby has no plans, and reports zeros."""

    def __init__(self) -> None:
        self._namespaces: dict[str, collections.Counter[str]] = {}
        gauges = {"blocking": _BLOCKING} | {state: _DOMAINS.labels(state) for state in State}
        for key, gauge in gauges.items():
            gauge.set_function(partial(self._sum, key))

    def set(self, namespace: str, counts: collections.Counter[str]) -> None:
        """Replace a namespace's counts with those from `DomainPlan.counts`."""
        self._namespaces[namespace] = counts
        if not counts.total():
            del self._namespaces[namespace]

    def _sum(self, key: str) -> int:
        return sum(counts[key] for counts in self._namespaces.values())
