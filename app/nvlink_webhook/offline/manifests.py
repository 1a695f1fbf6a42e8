"""Parses the text of a manifest into Kubernetes objects, as kubectl would."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
import yaml
from yaml.constructor import SafeConstructor

from nvlink_webhook.config.documents import BOM, DocumentError, Limits, compose_yaml
from nvlink_webhook.model import names
from nvlink_webhook.model.notices import printable, quoted, some
from nvlink_webhook.model.objects import Manifest, section

LIMITS = Limits(characters=64 * 1024 * 1024, depth=100, nodes=2_000_000)

T = TypeVar("T")


def _mapping(pairs: list[tuple[str, Any]]) -> Manifest:
    """The last of two equal keys wins, as in kubectl. But two different `config.yaml` could hide an opt-out."""
    mapping = dict(pairs)
    for key, value in pairs:
        if key == names.WORKLOAD_KEY and value != mapping[key]:
            raise DocumentError(f"the key {key} is set twice with different values")
    return mapping


_JSON = json.JSONDecoder(object_pairs_hook=_mapping)
_NOT_SPACE = re.compile(r"\S")


class _Constructor(SafeConstructor):
    """Makes every key a string, and (as registered below) leaves timestamps and binary values as text."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        if isinstance(node, yaml.MappingNode):
            # Called only for its check that the workload config's key is not set twice.
            _mapping(
                [
                    (key.value, value.value)
                    for key, value in node.value
                    if isinstance(value, yaml.ScalarNode) and key.value == names.WORKLOAD_KEY
                ]
            )
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


for _tag in ("timestamp", "value", "binary"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_tag}", _Constructor.construct_yaml_str)  # type: ignore[type-var]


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
        raise DocumentError(f"{name or describe(manifest)}: {printable(str(error))}") from None
    except RecursionError:
        raise DocumentError(f"{name or describe(manifest)}: nested too deeply") from None


def describe(manifest: Manifest) -> str:
    metadata = section(manifest, "metadata")
    name = metadata.get("name") or metadata.get("generateName")
    return printable(f"{manifest.get('kind') or 'object'}/{name or '(unnamed)'}")


def _documents(text: str) -> list[object]:
    if text.lstrip().startswith(("{", "[")) and len(text) <= LIMITS.characters:
        try:
            return _json_values(text)
        except ValueError:
            pass  # it may be YAML's flow style; if not, the YAML parser says where it breaks
    documents = []
    for node in compose_yaml(text, LIMITS):
        try:
            documents.append(_Constructor().construct_document(node))
        except yaml.MarkedYAMLError as error:
            raise DocumentError(printable(str(error.problem)), error.problem_mark) from None
        except (ValueError, LookupError) as error:
            raise DocumentError(f"a value does not fit its tag: {printable(str(error))}", node.start_mark) from None
    return documents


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
    """The API server treats a null as an absent field, but in a map of strings as an empty one."""
    if isinstance(value, dict):
        if field in ("labels", "annotations", "data"):
            return {key: "" if item is None else item for key, item in value.items()}
        return {key: _without_nulls(item, key) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    return value
