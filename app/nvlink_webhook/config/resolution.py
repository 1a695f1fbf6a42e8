"""A namespace's workload config: the two ConfigMaps, combined."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from nvlink_webhook.config.flags import ConfigFile, decode_config_map
from nvlink_webhook.model import names
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.notices import Notice
from nvlink_webhook.model.objects import ConfigMap


class WorkloadConfig(Struct, frozen=True):
    source: ConfigFile | None = None
    """The ConfigMap that decides, or that cannot be read."""
    opted_out: bool = False
    error: str | None = None
    exists: bool = False
    """Whether the namespace has either ConfigMap."""
    has_metadata: bool = False
    warnings: tuple[tuple[ConfigFile, Notice], ...] = ()
    unconfirmed: bool = False
    """The cache was empty or possibly stale, and a read from the API server to confirm it failed."""

    def flag(self, name: str) -> bool | None:
        return self.source.flags.get(name) if self.source and self.source.flags else None


def resolve(by_name: Mapping[str, ConfigFile]) -> WorkloadConfig:
    """Combine the ConfigMaps. NVCA's metadata decides if it has a `workloadConfig`; otherwise the other one does.

    Metadata that cannot be read decides too, and makes the config invalid, because it may hold an opt-out.
    """
    metadata, workload = by_name.get(names.METADATA_CONFIG_MAP), by_name.get(names.WORKLOAD_CONFIG_MAP)
    source = None
    warnings: list[tuple[ConfigFile, Notice]] = []
    for file in (metadata, workload):
        if file is None:
            continue
        if source is None and (file.error or file.flags is not None):
            source = file
        if file.warnings:
            warnings += [(file, notice) for notice in file.warnings]
    if metadata and workload and source is metadata and (notice := _overruled(metadata, workload)):
        warnings.append((workload, notice))
    return WorkloadConfig(
        source,
        opted_out=bool(source and source.flags and source.flags.get(names.OPT_OUT_FLAG)),
        error=source.error if source else None,
        exists=bool(by_name),
        has_metadata=metadata is not None,
        warnings=tuple(warnings),
    )


def from_config_maps(found: Iterable[ConfigMap | None]) -> WorkloadConfig:
    """The config from ConfigMaps that were read from the API server. None stands for one that does not exist."""
    return resolve({each.metadata.name: decode_config_map(each) for each in found if each})


def _overruled(metadata: ConfigFile, workload: ConfigFile) -> Notice | None:
    """A warning if the workload ConfigMap, which is ignored in favour of the metadata, is invalid or disagrees."""
    if metadata.flags is None:
        return None
    if workload.error:
        return Notice(Code.UNUSED_CONFIG_INVALID, workload.error, f"fix or delete it ({metadata.name} decides)")
    ignored = (workload.flags or {}).get(names.OPT_OUT_FLAG)
    if ignored is None or ignored == metadata.flags.get(names.OPT_OUT_FLAG, False):
        return None
    return Notice(
        Code.CONFIG_CONFLICT,
        f"ConfigMap {workload.name} sets {names.OPT_OUT_FLAG} to {str(ignored).lower()}, "
        f"but {metadata.name} disagrees and wins",
        "make them agree",
    )
