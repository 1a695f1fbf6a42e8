"""Views of the objects that only the reports read."""

from nvlink_webhook.model.objects import Metadata, Object, TemplateName, View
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
