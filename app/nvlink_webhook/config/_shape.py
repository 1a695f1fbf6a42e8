"""The limits on the depth of YAML and on what its aliases stand for.

They are checked on the parser's events, so that a deep or alias-heavy document never reaches recursive code.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent, SequenceStartEvent


class _Extent(NamedTuple):
    """How much an alias stands for."""

    nodes: int
    levels: int


_ONE_SCALAR = _Extent(nodes=1, levels=0)


class _Unclosed(NamedTuple):
    """An anchored mapping or list whose end has not been read yet, with the counts at its start."""

    anchor: str
    nodes_before: int
    deepest_before: int


@dataclass
class ShapeChecker:
    """Checks the events of one file against the limits."""

    max_depth: int
    max_nodes: int
    only_aliased: bool
    """Whether `max_nodes` bounds only the values that aliases stand for, and not those that are written out."""
    error: Callable[[str, Any], Exception]
    """Makes the exception from a cause and the event that shows it."""
    _aliased: int = field(default=0, init=False)

    def checked(self, events: Iterable[Any]) -> Iterator[Any]:
        """Yield each event once it is known to be within the limits.

        An alias with no anchor passes as one scalar, and is left for the reader to refuse. The counts are local
        variables because a large manifest has millions of events.
        """
        nodes = depth = 0
        deepest = 0  # the greatest depth so far within the innermost anchored value, with aliases expanded
        anchors: dict[str, _Extent | _Unclosed] = {}
        unclosed: dict[int, _Unclosed] = {}  # by the depth at which each began
        for event in events:
            kind = type(event)
            if kind is ScalarEvent:
                nodes += 1
                if event.anchor is not None:
                    anchors[event.anchor] = _ONE_SCALAR
            elif kind is MappingStartEvent or kind is SequenceStartEvent:
                if event.anchor is not None:
                    anchors[event.anchor] = unclosed[depth] = _Unclosed(event.anchor, nodes, deepest)
                    deepest = depth
                nodes += 1
                depth += 1
                if depth > deepest:
                    deepest = self._allowed_depth(depth, event)
            elif kind is MappingEndEvent or kind is SequenceEndEvent:
                depth -= 1
                if start := unclosed.pop(depth, None):
                    if anchors[start.anchor] is start:  # else a value inside this one has taken the name
                        anchors[start.anchor] = _Extent(nodes - start.nodes_before, deepest - depth)
                    deepest = max(deepest, start.deepest_before)
            elif kind is AliasEvent:
                extent = anchors.get(event.anchor, _ONE_SCALAR)
                if isinstance(extent, _Unclosed):
                    raise self.error("an alias refers to the value that holds it", event)
                deepest = max(deepest, self._allowed_depth(depth + extent.levels, event))
                nodes += extent.nodes
                if event.anchor in anchors:
                    self._aliased += extent.nodes
            if (self._aliased if self.only_aliased else nodes) > self.max_nodes:
                raise self.error(f"more than {self.max_nodes:,} values once aliases are expanded", event)
            yield event

    def _allowed_depth(self, depth: int, event: Any) -> int:
        if depth > self.max_depth:
            raise self.error(f"nested more than {self.max_depth} levels deep", event)
        return depth
