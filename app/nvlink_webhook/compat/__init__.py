"""Keeps the Python names of earlier releases importable at their old paths, with a DeprecationWarning.

An import hook does this from table.py, so that the old paths need no files of their own.
"""

import functools
import importlib
import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from nvlink_webhook.compat.table import MOVED

_ROOT = "nvlink_webhook."
_OLD_MODULES = {_ROOT + old.partition(":")[0] for old in MOVED}


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _OLD_MODULES:
            return None
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, None)
        spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    """Loads an old module. It runs the module's file if there still is one, and forwards the names that moved."""

    def __init__(self, own: object) -> None:
        self._own = own

    def __getattr__(self, name: str) -> object:
        return getattr(self._own, name)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if self._own:
            self._own.exec_module(module)  # type: ignore[attr-defined]
        vars(module)["__getattr__"] = functools.partial(_forward, module.__name__.removeprefix(_ROOT))


def _forward(old: str, name: str) -> object:
    if name == "__all__" and old in MOVED:  # for `from ... import *`
        moved_alone = [key.partition(":")[2] for key in MOVED if key.startswith(f"{old}:")]
        return [each for each in dir(importlib.import_module(_ROOT + MOVED[old])) + moved_alone if each[0] != "_"]
    new = MOVED.get(f"{old}:{name}") or (f"{MOVED[old]}:{name}" if old in MOVED else None)
    if new is None or name.startswith("__"):
        raise AttributeError(f"module {_ROOT + old!r} has no attribute {name!r}")
    module, _, new_name = new.partition(":")
    found = getattr(importlib.import_module(_ROOT + module), new_name)
    warnings.warn(f"{_ROOT}{old}.{name} is now {_ROOT}{module}.{new_name}", DeprecationWarning, stacklevel=2)
    return found


def install() -> None:
    sys.meta_path.insert(0, _Finder())
