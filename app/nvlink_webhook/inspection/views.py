"""Views of the objects that only the reports read."""

from nvlink_webhook.model.objects import Metadata, Object, TemplateName, View
from nvlink_webhook.model.pod import LabelSelector, Quantity
from nvlink_webhook.model.scheduling import ReportedDomain


class Event(Object, frozen=True):
    message: str = ""
    reason: str = ""
    reporting_component: str = ""


class _QuotaStatus(View, frozen=True):
    hard: dict[str, Quantity] | None = None
    used: dict[str, Quantity] | None = None


class Quota(Object, frozen=True):
    status: _QuotaStatus = _QuotaStatus()


class Variable(View, frozen=True):
    name: str = ""
    value: str = ""


class Program(View, frozen=True):
    """A container, by what it runs."""

    image: str = ""
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()


class _Volume(View, frozen=True):
    config_map: TemplateName | None = None


class _ProgramsSpec(View, frozen=True):
    containers: tuple[Program, ...] = ()
    volumes: tuple[_Volume, ...] = ()


class _ProgramsTemplate(View, frozen=True):
    spec: _ProgramsSpec = _ProgramsSpec()


class _DeploymentSpec(View, frozen=True):
    template: _ProgramsTemplate = _ProgramsTemplate()


class Deployment(Object, frozen=True):
    spec: _DeploymentSpec = _DeploymentSpec()

    @property
    def title(self) -> str:
        return f"Deployment/{self.metadata.namespace}/{self.metadata.name}"

    @property
    def programs(self) -> tuple[Program, ...]:
        return self.spec.template.spec.containers

    @property
    def config_maps(self) -> list[str]:
        return [volume.config_map.name for volume in self.spec.template.spec.volumes if volume.config_map]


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
