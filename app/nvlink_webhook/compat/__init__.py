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

from nvlink_webhook.compat.table import MOVED, RETIRED

_ROOT = "nvlink_webhook."
_OLD_MODULES = {_ROOT + old.partition(":")[0] for old in (*MOVED, *RETIRED)}
_OLD_PACKAGES = {module.rpartition(".")[0] for module in _OLD_MODULES}


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _OLD_MODULES and name not in _OLD_PACKAGES:
            return None
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, None, is_package=name in _OLD_PACKAGES)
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
        path = module.__name__.removeprefix(_ROOT)
        vars(module)["__getattr__"] = functools.partial(_forward, path)
        for reference, members in RETIRED.items():
            home, _, owner = reference.partition(":")
            for member in members if home == path else ():
                setattr(getattr(module, owner), member, _Retired(owner, member))


class _Retired:
    """Stands in a class for a member that has left it, and fetches that member when it is first used."""

    def __init__(self, owner: str, member: str) -> None:
        self._owner, self._member = owner, member

    def __get__(self, instance: object, owner: type) -> object:
        holder = getattr(importlib.import_module(f"{__name__}._members"), self._owner)
        warnings.warn(f"{self._owner}.{self._member} is kept only for old callers", DeprecationWarning, stacklevel=2)
        return vars(holder)[self._member].__get__(instance, owner)


def _forward(old: str, name: str) -> object:
    if name == "__all__" and old in MOVED:  # for `from ... import *`
        return [each for each in _names_in(old) if each[0] != "_"]
    module, new_name = old, name
    while not name.startswith("__") and (step := _next_home(module, new_name)):
        module, new_name = step
        if new_name in (defined := vars(importlib.import_module(_ROOT + module))):
            message = f"{_ROOT}{old}.{name} is now {_ROOT}{module}.{new_name}"
            warnings.warn(message, DeprecationWarning, stacklevel=2)
            return defined[new_name]
    raise AttributeError(f"module {_ROOT + old!r} has no attribute {name!r}")


def _next_home(module: str, name: str) -> tuple[str, str] | None:
    if single := MOVED.get(f"{module}:{name}"):
        home, _, new_name = single.partition(":")
        return home, new_name
    return (MOVED[module], name) if module in MOVED else None


def _names_in(module: str) -> list[str]:
    moved_alone = [key.partition(":")[2] for key in MOVED if key.startswith(f"{module}:")]
    return moved_alone + (_names_in(MOVED[module]) if module in MOVED else dir(importlib.import_module(_ROOT + module)))


def install() -> None:
    sys.meta_path.insert(0, _Finder())
