"""A namespace's workload config: its MiniService and its two ConfigMaps, combined."""

from collections.abc import Mapping

from msgspec import Struct

from nvlink_webhook.config.flags import ConfigFile
from nvlink_webhook.model import names
from nvlink_webhook.model._findings import Finding, warning
from nvlink_webhook.model.codes import Code


class WorkloadConfig(Struct, frozen=True):
    source: ConfigFile | None = None
    """The object that decides, or that cannot be read."""
    opted_out: bool = False
    error: str | None = None
    exists: bool = False
    """Whether the namespace has either ConfigMap, or a MiniService that we follow."""
    has_metadata: bool = False
    warnings: tuple[tuple[ConfigFile, Finding], ...] = ()
    unconfirmed: bool = False
    """Whether a recent change may have been missed, because the watch is broken or a live read failed."""
    from_cache: bool = False

    def flag(self, name: str) -> bool | None:
        return self.source.flags.get(name) if self.source and self.source.flags else None


def resolve(by_name: Mapping[str, ConfigFile], mini_service: ConfigFile | None = None) -> WorkloadConfig:
    """Combine a namespace's MiniService and ConfigMaps into its workload config.

    The MiniService decides. Without one, NVCA's metadata does if it has a `workloadConfig`, and else the other
    ConfigMap. Metadata that cannot be read decides too, and makes the config invalid, because it may hold an opt-out.
    """
    metadata, workload = by_name.get(names.METADATA_CONFIG_MAP), by_name.get(names.WORKLOAD_CONFIG_MAP)
    files = [file for file in (mini_service, metadata, workload) if file]
    source = next((file for file in files if file.error or file.flags is not None), None)
    warnings = [(file, notice) for file in files for notice in file.warnings]
    # NVCA writes its metadata only once, so it is no fault if that disagrees with the MiniService.
    if workload and source and source is not workload and (notice := _overruled(source, workload)):
        warnings.append((workload, notice))
    return WorkloadConfig(
        source,
        opted_out=bool(source and source.opts_out),
        error=source.error if source else None,
        exists=bool(files),
        has_metadata=metadata is not None,
        warnings=tuple(warnings),
    )


def _overruled(winner: ConfigFile, workload: ConfigFile) -> Finding | None:
    """A warning if the workload ConfigMap, which is ignored in favour of `winner`, is invalid or disagrees."""
    if winner.flags is None:
        return None
    if workload.error:
        return warning(Code.UNUSED_CONFIG_INVALID, workload.error, f"fix or delete it ({winner.title} decides)")
    ignored = (workload.flags or {}).get(names.OPT_OUT_FLAG)
    if ignored is None or ignored == winner.opts_out:
        return None
    return warning(
        Code.CONFIG_CONFLICT,
        f"ConfigMap {workload.name} sets {names.OPT_OUT_FLAG} to {str(ignored).lower()}, "
        f"but {winner.title} disagrees and wins",
        "make them agree",
    )
