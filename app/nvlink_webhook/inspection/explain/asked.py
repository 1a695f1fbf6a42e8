"""Which fields an operator's reader asks a manifest for.

We have no schema for an operator's kinds. But the fields that change our answer are exactly those that its reader
asks for, so we give the reader a copy that takes notes.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from nvlink_webhook.config.documents import DocumentError
from nvlink_webhook.model.objects import Manifest
from nvlink_webhook.workloads import registry

_NOT_WATCHED = ("metadata", "labels", "annotations", "status", "containers", "initContainers", "volumes", "affinity")
"""The keys below which we take no notes. They have a schema of Kubernetes' own, or keys that the user chooses."""


class Watched(dict[str, Any]):
    """A mapping that remembers the keys that `get` was called with."""

    def __init__(self, mapping: Manifest, path: str) -> None:
        super().__init__(mapping)
        self.path = path
        self.asked: set[str] = set()
        for key, value in mapping.items():
            if key not in _NOT_WATCHED and isinstance(value, dict | list):
                self[key] = _watched(value, f"{path}.{key}")

    def get(self, key: str, default: Any = None, /) -> Any:
        self.asked.add(key)
        return super().get(key, default)


def as_read(manifest: Manifest, gpus_per_node: int) -> Iterator[tuple[Watched, tuple[Watched, ...]]]:
    """Each mapping in the manifest's spec that its reader looked into, with the mappings above it, nearest first."""
    copy = Watched(manifest, "")
    with contextlib.suppress(DocumentError):  # `explain` reports this itself, and a slip may be its cause
        registry.workloads_in(copy, gpus_per_node)
    return _looked_into(copy.get("spec"), ())


def _watched(value: object, path: str) -> object:
    if isinstance(value, list):
        return [_watched(item, f"{path}[{index}]") for index, item in enumerate(value)]
    return Watched(value, path) if isinstance(value, dict) else value


def _looked_into(value: object, above: tuple[Watched, ...]) -> Iterator[tuple[Watched, tuple[Watched, ...]]]:
    if isinstance(value, list):
        for item in value:
            yield from _looked_into(item, above)
    elif isinstance(value, Watched):
        if value.asked:
            yield value, above
        for item in value.values():
            yield from _looked_into(item, (value, *above))
