"""The two settings that Kueue needs for our claim: a name for the channel's device class, and quota for that name."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
import yaml

from nvlink_webhook.inspection.reading import ReportReader
from nvlink_webhook.kube._api import Api
from nvlink_webhook.kube.resources import CLUSTER_QUEUES, CONFIG_MAPS, Selection
from nvlink_webhook.model import names
from nvlink_webhook.model._programs import Deployment
from nvlink_webhook.model.objects import ConfigMap, Object, View
from nvlink_webhook.policy.settings import Policy

_CONFIG_KEY = "controller_manager_config.yaml"


class _Mapping(View, frozen=True):
    name: str = ""
    device_class_names: tuple[str, ...] = ()


class _Resources(View, frozen=True):
    device_class_mappings: tuple[_Mapping, ...] = ()
    quota_check_strategy: str = ""


class _Integrations(View, frozen=True):
    frameworks: tuple[str, ...] = ()


class _Configuration(View, frozen=True):
    resources: _Resources | None = None
    integrations: _Integrations = _Integrations()


class _ResourceGroup(View, frozen=True):
    covered_resources: tuple[str, ...] = ()


class _QueueSpec(View, frozen=True):
    resource_groups: tuple[_ResourceGroup, ...] = ()


class _ClusterQueue(Object, frozen=True):
    spec: _QueueSpec = _QueueSpec()


class Fault(NamedTuple):
    """A setting of Kueue that makes it refuse our claim."""

    cause: str
    queue: str | None = None
    """The ClusterQueue, or None for a fault that concerns them all."""


async def faults(api: Api, deployments: Iterable[Deployment], policy: Policy) -> list[Fault] | None:
    """The faults in Kueue's settings, or None if its configuration cannot be found."""
    configuration = await _configuration(api, deployments)
    if configuration is None:
        return None
    if not {"pod", "deployment"}.intersection(configuration.integrations.frameworks):
        return []
    resources = configuration.resources or _Resources()
    mapped = (
        each.name for each in resources.device_class_mappings if names.CHANNEL_DEVICE_CLASS in each.device_class_names
    )
    if (name := next(mapped, None)) is None:
        return [Fault("Kueue's configuration does not map the channel's device class")]
    if resources.quota_check_strategy == "IgnoreUndeclared" or not await api.served_version(CLUSTER_QUEUES):
        return []
    found = []
    for queue in await ReportReader().items(api, Selection(CLUSTER_QUEUES), _ClusterQueue):
        covered = {resource for group in queue.spec.resource_groups for resource in group.covered_resources}
        if any(map(policy.is_gpu_resource, covered)) and name not in covered:
            cause = f"ClusterQueue {queue.metadata.name} has quota for GPUs, but none for {name}"
            found.append(Fault(cause, queue.metadata.name))
    return found


async def _configuration(api: Api, deployments: Iterable[Deployment]) -> _Configuration | None:
    for deployment in deployments:
        if any(_CONFIG_KEY in argument for program in deployment.programs for argument in program.args):
            for name in deployment.config_maps:
                found = await api.get(CONFIG_MAPS, ConfigMap, deployment.metadata.namespace, name)
                if configuration := _parsed((found.data or {}).get(_CONFIG_KEY, "") if found else ""):
                    return configuration
    return None


def _parsed(text: str) -> _Configuration | None:
    """Kueue's configuration, or None if `text` is not that. Other controllers give theirs the same file name."""
    try:
        document: Any = yaml.safe_load(text)
        is_kueues = isinstance(document, dict) and str(document.get("apiVersion")).startswith("config.kueue.x-k8s.io/")
        return msgspec.convert(document, _Configuration) if is_kueues else None
    except (yaml.YAMLError, ValueError, RecursionError):
        return None
