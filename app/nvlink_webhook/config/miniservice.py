"""The workload config in NVCA's MiniService, which is the only place where a chart update changes it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from nvlink_webhook.config.flags import ConfigFile
from nvlink_webhook.model import names
from nvlink_webhook.model._text import printable
from nvlink_webhook.model.objects import Object, View


class _Spec(View, frozen=True):
    """The fields of a MiniService's spec that we read. The CRD has no schema for them, so they may hold anything."""

    namespace: Any = None
    workload_config: Any = None


class MiniService(Object, frozen=True):
    spec: _Spec = _Spec()


class _WorkloadConfig(View, frozen=True):
    feature_flags: dict[str, Any] | None = None


class ServiceConfig(NamedTuple):
    """All that we keep of a MiniService."""

    namespace: str
    file: ConfigFile
    terminating: bool


def read_mini_service(service: MiniService) -> ServiceConfig | None:
    """What we keep of a MiniService, or None if it names no namespace.

    One without a `workloadConfig` has no flags, and still decides.
    """
    namespace, metadata = service.spec.namespace, service.metadata
    if not isinstance(namespace, str) or not namespace:
        return None
    flags, error = None, None
    try:
        config = msgspec.convert(service.spec.workload_config, _WorkloadConfig | None) or _WorkloadConfig()
        value = (config.feature_flags or {}).get(names.OPT_OUT_FLAG)
        if value is None or isinstance(value, bool):
            flags = {} if value is None else {names.OPT_OUT_FLAG: value}
        else:
            error = f"{names.OPT_OUT_FLAG} must be true or false"
    except msgspec.ValidationError as fault:
        error = printable(str(fault))
    error = error and f"MiniService {metadata.name}, spec.workloadConfig: {error}"
    file = ConfigFile(metadata.name, metadata.uid, flags, error=error, kind="MiniService")
    return ServiceConfig(namespace, file, metadata.deletion_timestamp is not None)


def deciding(services: Iterable[ServiceConfig]) -> ConfigFile | None:
    """The config of the MiniService that decides, or None if there is none.

    NVCA makes one for each namespace. Among several, a live one comes first, and then one that does not opt out.
    """
    first = min(services, key=lambda each: (each.terminating, each.file.opts_out, each.file.name), default=None)
    return first.file if first else None
