"""The feature flags in one ConfigMap.

An opt-out must never be misread silently. So any spelling with one clear meaning is accepted, a likely mistake gives a
warning, and anything that could mean either true or false is an error.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Literal

from yaml import MappingNode, Node, ScalarNode

from nvlink_webhook.config.documents import (
    NULL_TAG,
    DocumentError,
    Limits,
    compose_json,
    compose_yaml,
    entries,
    mark_at,
    position,
)
from nvlink_webhook.model import names
from nvlink_webhook.model._findings import Finding, warning
from nvlink_webhook.model._text import quoted, some
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.objects import ConfigMap

YAML_LIMITS = Limits(characters=65_536, depth=32, nodes=10_000)
JSON_LIMITS = Limits(characters=1_048_576, depth=3, nodes=20_000)
MOST_WARNINGS = 5
MOST_COMPARISONS = 100
"""The most keys to compare with the flag's name. Comparing is slow, and admissions wait for it."""

_BOOLEANS = dict.fromkeys(("true", "yes", "on", "y"), True) | dict.fromkeys(("false", "no", "off", "n"), False)
_KNOWN = {flag.lower(): flag for flag in names.KNOWN_FLAGS}
_OPT_OUT = names.OPT_OUT_FLAG.lower()
_MENTION = re.compile(_OPT_OUT, re.IGNORECASE)
_AS_A_KEY = re.compile(rf"""{_OPT_OUT}(?=["']?\s*:)""", re.IGNORECASE)
_COMMENT = re.compile("#.*")


@dataclass(frozen=True, slots=True)
class ConfigFile:
    """The workload config in one ConfigMap or MiniService, decoded."""

    name: str
    uid: str = ""
    flags: Mapping[str, bool] | None = None
    """The feature flags by name. None where the ConfigMap holds no workload config."""
    warnings: tuple[Finding, ...] = ()
    error: str | None = None
    kind: Literal["ConfigMap", "MiniService"] = "ConfigMap"

    @property
    def opts_out(self) -> bool:
        return bool(self.flags and self.flags.get(names.OPT_OUT_FLAG))

    @property
    def title(self) -> str:
        """What to call it in a message. A ConfigMap's fixed name says enough."""
        return self.name if self.kind == "ConfigMap" else f"{self.kind} {self.name}"


def decode_config_map(config_map: ConfigMap) -> ConfigFile:
    """Decode either of the two ConfigMaps. Invalid content raises nothing, and is reported in the result's `error`."""
    name, uid = config_map.metadata.name, config_map.metadata.uid
    is_metadata = name == names.METADATA_CONFIG_MAP
    key = names.METADATA_KEY if is_metadata else names.WORKLOAD_KEY
    data, binary = config_map.data or {}, config_map.binary_data or {}
    reader = _Reader(f"ConfigMap {name}, key {key}")
    if key in binary:
        return ConfigFile(name, uid, error=f"{reader.where}: is under binaryData; save the file as UTF-8")
    if key not in data:
        found = some([quoted(other) for other in sorted(data | binary)], 3) or "none"
        message = f"ConfigMap {name} has no key {key}, so it sets nothing (its keys: {found})"
        reader.find_stray_keys(data, key)
        remedy = f"put the flag in a document under the key {key}" if reader.warnings else f"name the key {key}"
        return ConfigFile(name, uid, warnings=(warning(Code.WRONG_DATA_KEY, message, remedy),))
    try:
        flags = reader.metadata(data[key]) if is_metadata else reader.workload_config(data[key])
    except DocumentError as error:
        return ConfigFile(name, uid, error=f"{reader.where}: {error}")
    reader.find_stray_keys(data, key)
    # Only a few warnings are kept. Put unknown flags last, since the other mistakes may hide an opt-out.
    warnings = sorted(reader.warnings, key=lambda notice: notice.code == Code.UNKNOWN_FLAG)
    return ConfigFile(name, uid, flags, tuple(warnings[:MOST_WARNINGS]))


def sets_opt_out(text: str) -> bool:
    """Whether some YAML or JSON seems to have the flag as a key."""
    return bool(_AS_A_KEY.search(_COMMENT.sub("", text)))


@dataclass
class _Reader:
    where: str
    warnings: list[Finding] = field(default_factory=list)
    _flags: dict[str, tuple[bool, Node]] = field(default_factory=dict)
    _visited: set[int] = field(default_factory=set)
    _comparisons: int = 0

    def metadata(self, text: str) -> dict[str, bool] | None:
        root = compose_json(text, JSON_LIMITS)
        config = self._section(root, "the document", "workloadConfig")
        flags = self._read(config, "workloadConfig") if config else None
        # NVCA's other fields may mention the flag in their values, so here it counts as misplaced only as a key.
        self._find_misplaced(root, _AS_A_KEY.search(text), "workloadConfig.featureFlags")
        return flags

    def workload_config(self, text: str) -> dict[str, bool]:
        roots = compose_yaml(text, YAML_LIMITS)
        if len(roots) > 1:
            raise DocumentError("a second YAML document starts here; there may be only one", roots[1].start_mark)
        if not text.strip():  # usually a YAML block (`config.yaml: |`) whose lines were not indented
            self.warnings.append(
                warning(Code.EMPTY_CONFIG, f"{self.where}: is blank", "check the indentation below the key")
            )
        if not roots:
            return {}
        flags = self._read(roots[0], "the document")
        self._find_misplaced(roots[0], _MENTION.search(_COMMENT.sub("", text)), "featureFlags, at the top level")
        return flags

    def find_stray_keys(self, keys: Iterable[str], home: str) -> None:
        """Warn of keys in the ConfigMap's `data` that belong inside the document under the key `home`."""
        for key in keys:
            if key.lower() in ("featureflags", "workloadconfig") or self._resembles_opt_out(key):
                message = f"{self.where}: the key {quoted(key)} beside it is ignored"
                self.warnings.append(warning(Code.MISPLACED_FLAG, message, f"move it into {home}, under featureFlags"))

    def _section(self, parent: Node, what: str, name: str) -> Node | None:
        """The value of the key `name`, in any letter case. None if it is absent or null."""
        found = [(key, value) for key, value in _members(parent, what) if key.value.lower() == name.lower()]
        meaning = _meaning(found[0][1]) if len(found) > 1 else None
        for key, value in found[1:]:
            if _meaning(value) != meaning:
                raise _set_twice(name, found[0][0], key)
            self._visited.update(map(id, _keys(value)))
        return found[0][1] if found and found[0][1].tag != NULL_TAG else None

    def _read(self, config: Node, what: str) -> dict[str, bool]:
        if section := self._section(config, what, "featureFlags"):
            for key, value in _members(section, "featureFlags"):
                self._visited.add(id(key))
                self._read_flag(key, value)
        return {flag: value for flag, (value, _) in self._flags.items()}

    def _read_flag(self, key: ScalarNode, node: Node) -> None:
        flag = _KNOWN.get(key.value.lower()) or str(key.value)
        if flag not in names.KNOWN_FLAGS:
            if self._resembles_opt_out(flag):
                remedy = f"did you mean {names.OPT_OUT_FLAG}?"
                if "dis" not in flag.lower():
                    remedy += " There, true means no domain"
                self._warn(Code.MISSPELT_FLAG, key.start_mark, f"{quoted(flag)} is ignored", remedy)
            else:
                self._warn(
                    Code.UNKNOWN_FLAG, key.start_mark, f"unknown flag {quoted(flag)} is ignored", "remove it if unused"
                )
        value = _boolean(node)
        if flag != names.OPT_OUT_FLAG:  # a fault in another program's flag must not stop Pods
            if value is not None:
                self._flags[flag] = (value, key)
            return
        if value is None:
            raise DocumentError(f"{flag} must be true or false, not {_describe(node)}", node.start_mark)
        earlier, first = self._flags.setdefault(flag, (value, key))
        if earlier != value:
            raise _set_twice(flag, first, key)

    def _find_misplaced(self, root: Node, mention: re.Match[str] | None, home: str) -> None:
        """Warn of the flag anywhere but under `home`.

        `mention` is a match of the flag's name in the raw text. It catches what the tree does not show as a key: the
        name inside a value, or deeper than we parse.
        """
        remedy = f"move it under {home}"
        for key in _keys(root):
            if id(key) not in self._visited and self._resembles_opt_out(key.value):
                self._warn(Code.MISPLACED_FLAG, key.start_mark, f"{quoted(key.value)} is ignored here", remedy)
        accounted_for = names.OPT_OUT_FLAG in self._flags or any(
            each.code != Code.UNKNOWN_FLAG for each in self.warnings
        )
        if mention and not accounted_for:
            lines = mention.string[: mention.start()].split("\n")
            mark = mark_at(len(lines) - 1, len(lines[-1]))
            self._warn(Code.MISPLACED_FLAG, mark, f"{quoted(mention[0])} is ignored here", f"{remedy}, as a key")

    def _resembles_opt_out(self, key: str) -> bool:
        letters = "".join(filter(str.isalnum, key[:80].lower()))
        if _OPT_OUT in letters:
            return True
        if ("nvl" not in letters and "domain" not in letters) or self._comparisons >= MOST_COMPARISONS:
            return False
        self._comparisons += 1
        return SequenceMatcher(None, letters, _OPT_OUT).ratio() >= 0.66

    def _warn(self, code: Code, mark: object, message: str, remedy: str) -> None:
        self.warnings.append(warning(code, f"{self.where}: {position(mark)}: {message}", remedy))


def _set_twice(name: str, first: Node, second: Node) -> DocumentError:
    cause = f"{name} is set twice with different values (first at {position(first.start_mark)})"
    return DocumentError(cause, second.start_mark)


def _boolean(node: Node) -> bool | None:
    return _BOOLEANS.get(node.value.strip().lower()) if isinstance(node, ScalarNode) else None


def _meaning(node: Node) -> object:
    """A value that compares equal for nodes that differ only in spelling, such as `yes` and `True`."""
    if isinstance(node, MappingNode):
        return frozenset((key.value.lower(), _meaning(value)) for key, value in entries(node))
    if isinstance(node, ScalarNode):
        return _BOOLEANS.get(node.value.strip().lower(), node.value)
    return tuple(map(_meaning, node.value))


def _members(node: Node, what: str) -> Iterator[tuple[ScalarNode, Node]]:
    if not isinstance(node, MappingNode):
        raise DocumentError(f"{what} must be a mapping, not {_describe(node)}", node.start_mark)
    for key, _ in node.value:
        if not isinstance(key, ScalarNode):
            raise DocumentError("a key must be plain text; is this a template that was not rendered?", key.start_mark)
    return entries(node)


def _keys(node: Node) -> Iterator[ScalarNode]:
    if isinstance(node, MappingNode):
        for key, value in entries(node):
            yield key
            yield from _keys(value)
    elif not isinstance(node, ScalarNode):
        for item in node.value:
            yield from _keys(item)


def _describe(node: Node) -> str:
    if isinstance(node, ScalarNode):
        return "empty" if node.tag == NULL_TAG else quoted(node.value)
    return "a mapping" if isinstance(node, MappingNode) else "a list"
