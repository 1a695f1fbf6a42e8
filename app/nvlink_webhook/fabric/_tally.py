"""Small aids for indexes that must not grow with a cluster's history or with its number of Pods."""

import functools
from collections import Counter
from typing import Any, TypeVar

K = TypeVar("K")
V = TypeVar("V")


def tally(counters: dict[K, Counter[V]], key: K, item: V, amount: int) -> None:
    """Add to a count. Whatever reaches zero is removed."""
    counter = counters.setdefault(key, Counter())
    counter[item] += amount
    if not counter[item]:
        del counter[item]
    if not counter:
        del counters[key]


def put_in(groups: dict[K, dict[str, V]], key: K, name: str, value: V | None) -> None:
    """Set a member of a group, or with None remove it. A group that becomes empty is removed."""
    if value is not None:
        groups.setdefault(key, {})[name] = value
    elif key in groups:
        groups[key].pop(name, None)
        if not groups[key]:
            del groups[key]


def interned(value: V) -> V:
    """The first of the equal values that we have seen lately, so that many Pods or nodes keep one copy."""
    first: V = _first_of(value)
    return first


@functools.lru_cache(maxsize=1024, typed=True)
def _first_of(value: Any) -> Any:
    return value
