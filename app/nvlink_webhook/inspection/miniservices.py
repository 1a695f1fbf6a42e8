"""A cluster's MiniServices, and what a report has to say about them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from nvlink_webhook.config.flags import ConfigFile
from nvlink_webhook.config.miniservice import MiniService, deciding, read_mini_service
from nvlink_webhook.config.resolution import WorkloadConfig
from nvlink_webhook.inspection.reading import ReportReader
from nvlink_webhook.kube._api import Api, ignoring
from nvlink_webhook.kube.resources import MINI_SERVICES, Selection
from nvlink_webhook.model import names
from nvlink_webhook.model._findings import Finding
from nvlink_webhook.model.codes import Code

FOLLOW_REMEDY = "set the chart's followMiniservices, or give both `serve` and `reconcile` --follow-miniservices"


@dataclass(frozen=True)
class MiniServices:
    by_namespace: dict[str, ConfigFile] = field(default_factory=dict)
    """For each namespace, the config of the MiniService that would decide."""
    served: bool = True
    hidden: bool = False
    """Whether the user may not list them. They are cluster-scoped, so no role in a namespace allows it."""

    def obstacles(self) -> Iterator[Finding]:
        """For a report that should follow MiniServices, the reason why it cannot."""
        if not self.served:
            message = f"{names.MINI_SERVICE_API_VERSION} is not served, so the ConfigMaps alone decide the flag"
            remedy = "install NVCA, or do without --follow-miniservices"
            yield Finding("info", Code.MINI_SERVICES_NOT_SERVED, MINI_SERVICES.plural, message, remedy)
        elif self.hidden:
            message = (
                "MiniServices decide the flag, and you may not list them. This report goes by the ConfigMaps, "
                "so the flag and all that follows from it may be wrong, and it advises no restart"
            )
            remedy = "ask a cluster administrator to run this, or for the right to list MiniServices"
            yield Finding("warning", Code.FLAG_UNCERTAIN, MINI_SERVICES.plural, message, remedy)

    def disagreement(self, namespace: str, in_force: WorkloadConfig) -> Iterator[Finding]:
        """A warning if the namespace's MiniService would decide otherwise than the config that is in force."""
        service = self.by_namespace.get(namespace)
        if service is None or service.error or service.opts_out == in_force.opted_out:
            return
        if service.opts_out:
            conflict = f"sets {names.OPT_OUT_FLAG}, but it is not followed, so GPU Pods still get a channel"
        else:
            conflict = f"does not set {names.OPT_OUT_FLAG} to true, but it is not followed, so GPU Pods get no channel"
        message = f"{service.title} {conflict}"
        yield Finding("warning", Code.MINI_SERVICE_DISAGREES, f"Namespace/{namespace}", message, FOLLOW_REMEDY)


async def read_mini_services(api: Api, reader: ReportReader) -> MiniServices:
    with ignoring(403):
        if not await api.served_version(MINI_SERVICES):
            return MiniServices(served=False)
        found = defaultdict(list)
        for service in await reader.items(api, Selection(MINI_SERVICES), MiniService):
            if config := read_mini_service(service):
                found[config.namespace].append(config)
        return MiniServices({name: file for name, configs in found.items() if (file := deciding(configs))})
    return MiniServices(hidden=True)
