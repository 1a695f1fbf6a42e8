"""Reads YAML into plain values as kubectl does, within limits on size, depth and aliases.

The values are built straight from the parser's events. A tree of nodes would take several times the memory.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent, SequenceStartEvent

from nvlink_webhook.config import scalars
from nvlink_webhook.config._shape import ShapeChecker
from nvlink_webhook.config.documents import BOM, MERGE_TAG, DocumentError, Limits, Loader, check_size, mark_at, not_yaml
from nvlink_webhook.model import names
from nvlink_webhook.model._text import quoted

_SEPARATOR = re.compile(r"^---(.*)\n?", re.MULTILINE)
SET_TWICE = f"the key {names.WORKLOAD_KEY} is set twice with different values"
"""The error for two different workload configs in one mapping, which could hide an opt-out.

For any other key that is set twice, the last value wins, as in kubectl.
"""


class YamlReader:
    """Reads one file. `limits.nodes` bounds the values that its aliases stand for; the rest are bound by its size."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._next: Callable[[], Any]
        self._shape = ShapeChecker(limits.depth, limits.nodes, only_aliased=True, error=self._error)
        self._anchors: dict[str, object] = {}
        self._first_line = 0

    def documents(self, text: str) -> Iterator[object]:
        """The documents that are not empty.

        kubectl cuts a file at each line that begins with `---`, and parses each piece alone. So an anchor ends with its
        document, and any document may begin with a byte order mark.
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
            events = iter(Loader(content).get_event, None)
            self._next = self._shape.checked(events).__next__
            self._next()  # the start of the stream
            if isinstance(self._next(), yaml.StreamEndEvent):
                return None
            document = self._value(self._next(), None)
            self._next()  # the end of the document
            for event in events:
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

    def _value(self, event: Any, key: str | None) -> Any:
        """The value that begins with `event`. `key` is the nearest key above it."""
        if type(event) is AliasEvent:
            return self._alias(event)
        if event.anchor is not None:
            return self._anchored(event, key)
        if type(event) is ScalarEvent:
            try:
                if event.tag is not None:
                    return scalars.tagged(event.tag, event.value)
                return event.value if event.style else scalars.plain(event.value)
            except ValueError as error:
                raise self._error(f"{_value_of(key)} {error}", event) from None
        if type(event) is MappingStartEvent:
            return self._mapping(key)
        items = []
        while type(event := self._next()) is not SequenceEndEvent:
            items.append(self._value(event, key))
        return items

    def _mapping(self, holder: str | None) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        has_config = False
        while type(event := self._next()) is not MappingEndEvent:
            key = self._value(event, holder)
            if type(key) is not str:
                key = self._as_key(key, event, holder)
            if key == "<<" and type(event) is ScalarEvent and (event.implicit[0] or event.tag == MERGE_TAG):
                self._merge(mapping, holder)
                continue
            value = self._value(self._next(), key)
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

    def _merge(self, mapping: dict[str, Any], holder: str | None) -> None:
        """Merge the value of a `<<` key into `mapping`.

        Unlike in the YAML standard, `<<` overrides the keys above it. In a list of mappings, the first wins.
        """
        event = self._next()
        value = self._value(event, holder)
        for source in reversed(value) if type(event) is SequenceStartEvent else [value]:
            if not isinstance(source, dict):
                raise self._error(f"only a mapping can be merged into {_value_of(holder)} with <<", event)
            mapping.update(source)

    def _anchored(self, event: Any, key: str | None) -> object:
        name, event.anchor = event.anchor, None
        unfinished = self._anchors[name] = object()  # ShapeChecker refuses an alias to this
        value = self._value(event, key)
        if self._anchors[name] is unfinished:  # else a value inside this one has taken the name
            self._anchors[name] = value
        return value

    def _alias(self, event: Any) -> object:
        if event.anchor not in self._anchors:
            raise self._error("an alias refers to no anchor above it in the same document", event)
        return self._anchors[event.anchor]

    def _error(self, cause: str, event: Any) -> DocumentError:
        return DocumentError(cause, mark_at(self._first_line + event.start_mark.line, event.start_mark.column))


def _value_of(key: str | None) -> str:
    return "the document" if key is None else f"the value of {quoted(key)}"
