"""Parses YAML and JSON into trees that keep positions and repeated keys, within limits on size and depth.

A loader that returns dicts would silently keep the last of two equal keys, and could not give a line in an error.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from nvlink_webhook.config._shape import ShapeChecker
from nvlink_webhook.errors import Error
from nvlink_webhook.model._text import printable

Loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
BOM = "\ufeff"
NULL_TAG = "tag:yaml.org,2002:null"
MERGE_TAG = "tag:yaml.org,2002:merge"
_STRING_TAG = "tag:yaml.org,2002:str"
_JSON_GAP = re.compile(r"[\s,:]*")
_JSON = json.JSONDecoder(parse_int=str, parse_float=str)


@dataclass(frozen=True, slots=True)
class Limits:
    """The most that a document may hold."""

    characters: int
    depth: int
    nodes: int
    """The most values, counted as if every alias were written out."""


class DocumentError(Error):
    def __init__(self, cause: str, mark: object = None) -> None:
        super().__init__(f"{position(mark)}: {cause}" if mark else cause)


def position(mark: object) -> str:
    return f"line {mark.line + 1}, column {mark.column + 1}"  # type: ignore[attr-defined]


def mark_at(line: int, column: int) -> yaml.Mark:
    """A position in a document. `line` and `column` count from 0."""
    return yaml.Mark("", 0, line, column, None, 0)


def compose_yaml(text: str, limits: Limits) -> list[Node]:
    """The documents in `text` that are not empty."""
    check_size(text, limits)
    shape = ShapeChecker(limits.depth, limits.nodes, only_aliased=False, error=_error_at)
    try:
        for _ in shape.checked(yaml.parse(text, Loader)):
            pass  # composing is recursive, so the whole text is checked first
        return [node for node in yaml.compose_all(text, Loader) if node.tag != NULL_TAG]
    except (yaml.YAMLError, UnicodeError) as error:
        raise not_yaml(error) from None


def not_yaml(error: Exception, first_line: int = 0) -> DocumentError:
    """The parser's complaint, without the text that it quotes. The parser began at `first_line` of the file."""
    if not isinstance(error, yaml.MarkedYAMLError):
        return DocumentError(f"not valid YAML: {printable(str(error).splitlines()[0])}")
    cause, mark = " ".join(filter(None, (error.context, error.problem))), error.problem_mark
    return DocumentError(f"not valid YAML: {printable(cause)}", mark and mark_at(first_line + mark.line, mark.column))


def compose_json(text: str, limits: Limits) -> Node:
    """`text` as a tree. Objects below the limit on depth, and all arrays, appear empty."""
    check_size(text, limits)
    text = text.removeprefix(BOM)
    try:
        _JSON.decode(text)
        return _JsonComposer(text, limits).node(len(text) - len(text.lstrip()), limits.depth)[0]
    except json.JSONDecodeError as error:
        raise DocumentError(f"not valid JSON: {error.msg}", mark_at(error.lineno - 1, error.colno - 1)) from None
    except RecursionError:
        raise DocumentError("nested too deeply") from None


def entries(mapping: MappingNode) -> Iterator[tuple[ScalarNode, Node]]:
    """A mapping's keys and values, repeats included, with YAML's `<<` merged in."""
    seen = set()
    merged: list[Node] = []
    for key, value in mapping.value:
        if key.tag == MERGE_TAG:
            merged += value.value if isinstance(value, SequenceNode) else [value]
        elif isinstance(key, ScalarNode):
            seen.add(key.value)
            yield key, value
    for source in merged:
        if not isinstance(source, MappingNode):
            raise DocumentError("only a mapping can be merged with <<", source.start_mark)
        inherited = [(key, value) for key, value in entries(source) if key.value not in seen]
        seen.update(key.value for key, _ in inherited)
        yield from inherited


def check_size(text: str, limits: Limits) -> None:
    if len(text) > limits.characters:
        raise DocumentError(f"{len(text):,} characters long; the limit is {limits.characters:,}")


def _error_at(cause: str, event: yaml.Event) -> DocumentError:
    return DocumentError(cause, event.start_mark)


class _JsonComposer:
    """Finds the positions in text that is known to be valid JSON."""

    def __init__(self, text: str, limits: Limits) -> None:
        self._text = text
        self._limit = limits.nodes
        self._nodes = self._scanned = self._line = self._line_start = 0

    def node(self, start: int, levels: int) -> tuple[Node, int]:
        """The value that begins at offset `start`, read `levels` deep, and the offset of its end."""
        mark = self._advance_to(start)
        self._nodes += 1
        if self._nodes > self._limit:
            raise DocumentError(f"more than {self._limit:,} values", mark)
        if self._text[start] == "{" and levels:
            pairs = []
            at = self._skip(start + 1)
            while self._text[at] != "}":
                key, at = self.node(at, 0)
                member, at = self.node(self._skip(at), levels - 1)
                pairs.append((key, member))
                at = self._skip(at)
            return MappingNode("", pairs, mark), at + 1
        value, end = _JSON.raw_decode(self._text, start)
        if isinstance(value, dict | list):
            return (MappingNode if isinstance(value, dict) else SequenceNode)("", [], mark), end
        spelling = value if isinstance(value, str) else self._text[start:end]
        return ScalarNode(NULL_TAG if value is None else _STRING_TAG, spelling, mark), end

    def _skip(self, at: int) -> int:
        gap = _JSON_GAP.match(self._text, at)
        return gap.end() if gap else at

    def _advance_to(self, at: int) -> yaml.Mark:
        if newlines := self._text.count("\n", self._scanned, at):
            self._line += newlines
            self._line_start = self._text.rindex("\n", self._scanned, at) + 1
        self._scanned = at
        return mark_at(self._line, at - self._line_start)
