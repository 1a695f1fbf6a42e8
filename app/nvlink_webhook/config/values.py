"""Reads YAML into plain values as kubectl does, within limits on size, depth and aliases.

The values are built straight from the parser's events. A tree of nodes would take several times the memory.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent, SequenceStartEvent

from nvlink_webhook.config import scalars
from nvlink_webhook.config.documents import BOM, MERGE_TAG, DocumentError, Limits, Loader, check_size, mark_at, not_yaml
from nvlink_webhook.model import names
from nvlink_webhook.model.notices import quoted

_SEPARATOR = re.compile(r"^---(.*)\n?", re.MULTILINE)
SET_TWICE = f"the key {names.WORKLOAD_KEY} is set twice with different values"
"""The last of two equal keys wins, as in kubectl. But two different workload configs could hide an opt-out."""


class _Anchored(NamedTuple):
    value: object
    nodes: int
    levels: int


class YamlReader:
    """Reads one file. `limits.nodes` bounds the values that its aliases stand for; the rest are bound by its size."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._next: Callable[[], Any]
        self._anchors: dict[str, _Anchored | object] = {}
        self._first_line = self._nodes = self._aliased = self._deepest = 0

    def documents(self, text: str) -> Iterator[object]:
        """The documents that are not empty.

        kubectl cuts a file at each line that begins with `---`, and parses each part alone. So an anchor ends with
        its document, and any document may begin with a byte order mark.
        """
        check_size(text, self._limits)
        for part in self._parts(text):
            if (before := part.find(f"\n{BOM}")) >= 0:
                cause = "a byte order mark inside a document, which kubectl reads as text; save each file without one"
                raise DocumentError(cause, mark_at(self._first_line + part.count("\n", 0, before + 1), 0))
            if (document := self.only_document(part)) is not None:
                yield document

    def only_document(self, content: str | bytes) -> object:
        self._anchors = {}
        try:
            self._next = Loader(content).get_event
            self._next()  # the start of the stream
            if isinstance(self._next(), yaml.StreamEndEvent):
                return None
            document = self._value(self._next(), 0, None)
            self._next()  # the end of the document
            while not isinstance(event := self._next(), yaml.StreamEndEvent):
                if isinstance(event, yaml.CollectionStartEvent):
                    raise self._error("kubectl would ignore this second document", event)
        except (yaml.YAMLError, UnicodeError) as error:
            raise not_yaml(error, self._first_line) from None
        return document

    def _parts(self, text: str) -> Iterator[str]:
        start = 0
        for separator in _SEPARATOR.finditer(text):
            yield text[start : separator.start()]
            self._first_line += text.count("\n", start, separator.end())
            start = separator.end()
            if separator[1].strip()[:1] not in ("", "#"):
                line = self._first_line - separator[0].endswith("\n")
                raise DocumentError("kubectl allows only a comment after ---", mark_at(line, 3))
        yield text[start:]

    def _value(self, event: Any, depth: int, key: str | None) -> Any:
        """The value that begins with `event`, inside `depth` mappings and lists. `key` is the nearest key above it."""
        if type(event) is AliasEvent:
            return self._alias(event, depth)
        if event.anchor is not None:
            return self._anchored(event, depth, key)
        self._nodes += 1
        if type(event) is ScalarEvent:
            try:
                if event.tag is not None:
                    return scalars.tagged(event.tag, event.value)
                return event.value if event.style else scalars.plain(event.value)
            except ValueError as error:
                raise self._error(f"{_value_of(key)} {error}", event) from None
        if depth >= self._deepest:
            self._reach(depth + 1, event)
        if type(event) is MappingStartEvent:
            return self._mapping(depth + 1, key)
        items = []
        while type(event := self._next()) is not SequenceEndEvent:
            items.append(self._value(event, depth + 1, key))
        return items

    def _mapping(self, depth: int, holder: str | None) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        has_config = False
        while type(event := self._next()) is not MappingEndEvent:
            key = self._value(event, depth, holder)
            if type(key) is not str:
                key = self._as_key(key, event, holder)
            if key == "<<" and type(event) is ScalarEvent and (event.implicit[0] or event.tag == MERGE_TAG):
                self._merge(mapping, depth, holder)
                continue
            value = self._value(self._next(), depth, key)
            if key == names.WORKLOAD_KEY:
                if has_config and mapping[key] != value:
                    raise self._error(SET_TWICE, event)
                has_config = True
            mapping[key] = value
        return mapping

    def _as_key(self, value: object, event: Any, holder: str | None) -> str:
        if isinstance(value, int | float):
            return scalars.as_key(value)
        found = "null" if value is None else "a mapping or list, as an unrendered {{ template }} is"
        raise self._error(f"a key in {_value_of(holder)} is {found}; a key must be text", event)

    def _merge(self, mapping: dict[str, Any], depth: int, holder: str | None) -> None:
        """Unlike in the YAML standard, `<<` overrides the keys above it. In a list of mappings, the first wins."""
        event = self._next()
        value = self._value(event, depth, holder)
        for source in reversed(value) if type(event) is SequenceStartEvent else [value]:
            if not isinstance(source, dict):
                raise self._error(f"only a mapping can be merged into {_value_of(holder)} with <<", event)
            mapping.update(source)

    def _anchored(self, event: Any, depth: int, key: str | None) -> object:
        name, event.anchor = event.anchor, None
        unfinished = self._anchors[name] = object()
        nodes_before, deepest_before, self._deepest = self._nodes, self._deepest, depth
        value = self._value(event, depth, key)
        if self._anchors[name] is unfinished:  # else a value inside this one has taken the name
            self._anchors[name] = _Anchored(value, self._nodes - nodes_before, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _alias(self, event: Any, depth: int) -> object:
        anchored = self._anchors.get(event.anchor)
        if anchored is None:
            raise self._error("an alias refers to no anchor above it in the same document", event)
        if not isinstance(anchored, _Anchored):
            raise self._error("an alias refers to the value that holds it", event)
        self._reach(depth + anchored.levels, event)
        self._nodes += anchored.nodes
        self._aliased += anchored.nodes
        if self._aliased > self._limits.nodes:
            raise self._error(f"more than {self._limits.nodes:,} values once aliases are expanded", event)
        return anchored.value

    def _reach(self, depth: int, event: Any) -> None:
        if depth > self._limits.depth:
            raise self._error(f"nested more than {self._limits.depth} levels deep", event)
        self._deepest = max(self._deepest, depth)

    def _error(self, cause: str, event: Any) -> DocumentError:
        return DocumentError(cause, mark_at(self._first_line + event.start_mark.line, event.start_mark.column))


def _value_of(key: str | None) -> str:
    return "the document" if key is None else f"the value of {quoted(key)}"
