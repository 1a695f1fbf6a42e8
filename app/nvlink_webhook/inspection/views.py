"""Views of the objects that only the reports read."""

from nvlink_webhook.model._timing import seconds
from nvlink_webhook.model.objects import Metadata, Object, View
from nvlink_webhook.model.pod import Quantity
from nvlink_webhook.model.scheduling import ReportedDomain


class ListedEvent(Object, frozen=True):
    """An Event that someone else has posted."""

    message: str = ""
    reason: str = ""
    reporting_component: str = ""


class _QuotaStatus(View, frozen=True):
    hard: dict[str, Quantity] | None = None
    used: dict[str, Quantity] | None = None


class Quota(Object, frozen=True):
    status: _QuotaStatus = _QuotaStatus()


class _Write(View, frozen=True):
    subresource: str = ""
    time: str | None = None


class _FinalizedMetadata(Metadata, frozen=True):
    finalizers: tuple[str, ...] | None = None
    managed_fields: tuple[_Write, ...] = ()


class ListedDomain(ReportedDomain, frozen=True):
    """A ComputeDomain with all the traces that NVIDIA's controller leaves on it."""

    metadata: _FinalizedMetadata = _FinalizedMetadata()

    @property
    def status_written_at(self) -> float:
        return max((seconds(each.time) for each in self.metadata.managed_fields if each.subresource), default=0)


class _Strategy(View, frozen=True):
    type: str = ""


class _RolloutSpec(View, frozen=True):
    paused: bool = False
    update_strategy: _Strategy = _Strategy()


class Rollable(Object, frozen=True):
    """A Deployment, StatefulSet or DaemonSet."""

    spec: _RolloutSpec = _RolloutSpec()

    @property
    def rolls(self) -> bool:
        return not self.spec.paused and self.spec.update_strategy.type != "OnDelete"
