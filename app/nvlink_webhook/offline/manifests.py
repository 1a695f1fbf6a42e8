"""Parses the text of a manifest into Kubernetes objects, as kubectl would."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from nvlink_webhook.config import scalars
from nvlink_webhook.config.documents import BOM, DocumentError, Limits
from nvlink_webhook.config.values import SET_TWICE, YamlReader
from nvlink_webhook.model import names
from nvlink_webhook.model._text import printable, quoted, some
from nvlink_webhook.model.objects import Manifest, section

LIMITS = Limits(characters=64 * 1024 * 1024, depth=100, nodes=2_000_000)

T = TypeVar("T")


def _mapping(pairs: list[tuple[str, Any]]) -> Manifest:
    mapping = dict(pairs)
    for key, value in pairs:
        if key == names.WORKLOAD_KEY and value != mapping[key]:
            raise DocumentError(SET_TWICE)
    return mapping


_JSON = json.JSONDecoder(object_pairs_hook=_mapping, parse_float=scalars.number)
_NOT_SPACE = re.compile(r"\S")
_IN_A_MAP = re.compile(r"Expected `(?P<expected>[^`]+)`, got `(?P<got>\w+)` - at `\$(?P<path>[^`]*)\[\.\.\.\]`")
_TYPES = {"bool": bool, "int": int, "float": float, "str": str, "array": list, "object": dict}


def parse(text: str) -> list[Manifest]:
    """The objects in JSON or multi-document YAML, with Lists taken apart."""
    try:
        found = [item for document in _documents(text.removeprefix(BOM)) for item in _flatten(document)]
    except RecursionError:
        raise DocumentError("nested too deeply") from None
    for number, manifest in enumerate(found, 1):
        if not manifest.get("kind"):
            raise DocumentError(f"object {number} has no kind (its keys: {some(list(map(quoted, manifest)), 3)})")
    return found


def view(manifest: Manifest, shape: type[T], name: str = "") -> T:
    try:
        return msgspec.convert(_without_nulls(manifest), shape)
    except msgspec.ValidationError as error:
        raise DocumentError(f"{name or describe(manifest)}: {printable(_with_key(str(error), manifest))}") from None
    except RecursionError:
        raise DocumentError(f"{name or describe(manifest)}: nested too deeply") from None


def describe(manifest: Manifest) -> str:
    metadata = section(manifest, "metadata")
    name = metadata.get("name") or metadata.get("generateName")
    return printable(f"{manifest.get('kind') or 'object'}/{name or '(unnamed)'}")


def _with_key(complaint: str, manifest: Manifest) -> str:
    """msgspec's complaint, with the key at fault in place of the `[...]` that it writes for a key of a map.

    That key, such as an annotation's, is the first whose value has the type that msgspec complains of.
    """
    found = _IN_A_MAP.fullmatch(complaint)
    if found is None or "[...]" in found["path"]:
        return complaint
    holder: Any = manifest
    for field, index in re.findall(r"\.(\w+)|\[(\d+)\]", found["path"]):
        holder = holder[field or int(index)]
    for key, value in holder.items():
        if type(value) is _TYPES.get(found["got"]):
            needs_quotes = found["expected"] == "str" and not isinstance(value, dict | list)
            named = complaint.replace("[...]", f"[{quoted(key, 320)}]")
            return f"{named}; put the value in quotes" if needs_quotes else named
    return complaint


def _documents(text: str) -> list[object]:
    if text.lstrip().startswith(("{", "[")) and len(text) <= LIMITS.characters:
        try:
            return _json_values(text)
        except ValueError:
            pass  # it may be YAML's flow style; if not, the YAML parser says where it breaks
    return list(YamlReader(LIMITS).documents(text))


def _json_values(text: str) -> list[object]:
    """Parse several JSON values that follow one another, as jq prints them."""
    values, at = [], 0
    while start := _NOT_SPACE.search(text, at):
        value, at = _JSON.raw_decode(text, start.start())
        _check_depth(value)
        values.append(value)
    return values


def _check_depth(value: object) -> None:
    level = [value]
    for _ in range(LIMITS.depth):
        members = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = [member for each in members for member in each]
    if any(isinstance(each, dict | list) for each in level):
        raise DocumentError(f"nested more than {LIMITS.depth} levels deep")


def _flatten(document: object) -> Iterator[Manifest]:
    if isinstance(document, list):
        for item in document:
            yield from _flatten(item)
    elif not isinstance(document, dict):
        raise DocumentError(f"expected a Kubernetes object, found {printable(repr(document)[:40])}")
    elif str(document.get("kind")).endswith("List") and "items" in document:
        kind = document["kind"].removesuffix("List")  # the items of a typed list carry no kind
        for item in _flatten(document["items"] or []):
            yield {"kind": kind, "apiVersion": document.get("apiVersion"), **item}
    else:
        yield document


def _without_nulls(value: object, field: str = "") -> object:
    """The value without its nulls.

    The API server treats a null as an absent field, but in a map of strings as an empty one.
    """
    if isinstance(value, dict):
        if field in ("labels", "annotations", "data"):
            return {key: "" if item is None else item for key, item in value.items()}
        return {key: _without_nulls(item, key) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    return value
