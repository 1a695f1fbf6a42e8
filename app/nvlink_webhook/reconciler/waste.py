"""The gauges of wasted GPUs, which `--metrics-by-namespace` breaks down for accounting."""

from collections.abc import Callable, Iterator, Mapping

from prometheus_client import REGISTRY
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector


class WasteGauge(Collector):
    def __init__(self, name: str, documentation: str) -> None:
        self._name, self._documentation = name, documentation
        self.by_namespace = False
        self.read: Callable[[], Mapping[str, int]] = dict
        """Returns the GPUs for each namespace."""
        REGISTRY.register(self)

    def collect(self) -> Iterator[Metric]:
        gpus = self.read()
        if not self.by_namespace:
            yield GaugeMetricFamily(self._name, self._documentation, sum(gpus.values()))
            return
        family = GaugeMetricFamily(self._name, self._documentation, labels=["namespace"])
        for namespace, count in sorted(gpus.items()):
            if count:
                family.add_metric([namespace], count)
        yield family


STRANDED = WasteGauge("nvlink_webhook_stranded_gpus", "GPUs that sub-node claims shut other claiming Pods out of.")
HELD_IDLE = WasteGauge("nvlink_webhook_held_idle_gpus", "GPUs that partly bound gangs hold while they wait for nodes.")
