"""Views of the objects that only the reports read."""

from nvlink_webhook.model.objects import Metadata, Object, View
from nvlink_webhook.model.scheduling import ReportedDomain


class Event(Object, frozen=True):
    message: str = ""


class _FinalizedMetadata(Metadata, frozen=True):
    finalizers: tuple[str, ...] | None = None


class ListedDomain(ReportedDomain, frozen=True):
    """A ComputeDomain with all the traces that NVIDIA's controller leaves on it."""

    metadata: _FinalizedMetadata = _FinalizedMetadata()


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
