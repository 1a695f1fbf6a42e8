"""Views of the objects that only the reports read."""

from nvlink_webhook.model.objects import Metadata, Object, View
from nvlink_webhook.model.pod import LabelSelector
from nvlink_webhook.model.scheduling import ReportedDomain


class Event(Object, frozen=True):
    message: str = ""


class _FinalizedMetadata(Metadata, frozen=True):
    finalizers: tuple[str, ...] | None = None


class ListedDomain(ReportedDomain, frozen=True):
    """A ComputeDomain with all the traces that NVIDIA's controller leaves on it."""

    metadata: _FinalizedMetadata = _FinalizedMetadata()


class AffinityTerm(View, frozen=True):
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] | None = None
    namespace_selector: LabelSelector | None = None


class _PodAffinity(View, frozen=True):
    required_during_scheduling_ignored_during_execution: tuple[AffinityTerm, ...] | None = None


class _Affinity(View, frozen=True):
    pod_affinity: _PodAffinity | None = None


class _AffinitySpec(View, frozen=True):
    affinity: _Affinity | None = None


class RequiredAffinity(View, frozen=True):
    """A Pod's required pod affinity, with the fields that admission does not need."""

    spec: _AffinitySpec = _AffinitySpec()

    @property
    def terms(self) -> tuple[AffinityTerm, ...]:
        affinity = self.spec.affinity.pod_affinity if self.spec.affinity else None
        return (affinity and affinity.required_during_scheduling_ignored_during_execution) or ()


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
