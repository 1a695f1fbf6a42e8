"""Kubernetes objects out of the text of a manifest, read as kubectl would."""

import json
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
import yaml
from yaml.constructor import SafeConstructor

from nvlink_webhook.policy.documents import BOM, DocumentError, Limits, compose_yaml
from nvlink_webhook.policy.notices import printable

LIMITS = Limits(characters=64 * 1024 * 1024, depth=100, nodes=2_000_000)

Manifest = dict[str, Any]
T = TypeVar("T")


class _Constructor(SafeConstructor):
    """Builds only what JSON can hold."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


for _tag in ("timestamp", "value", "binary"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_tag}", _Constructor.construct_yaml_str)  # type: ignore[type-var]


def parse(text: str) -> list[Manifest]:
    """The objects in JSON or multi-document YAML, with Lists taken apart."""
    try:
        return [item for document in _documents(text.removeprefix(BOM)) for item in _flatten(document)]
    except RecursionError:
        raise DocumentError("nested too deeply") from None


def view(manifest: Manifest, shape: type[T]) -> T:
    try:
        return msgspec.convert(_without_nulls(manifest), shape)
    except msgspec.ValidationError as error:
        raise DocumentError(f"{describe(manifest)}: {printable(str(error))}") from None
    except RecursionError:
        raise DocumentError(f"{describe(manifest)}: nested too deeply") from None


def describe(manifest: Manifest) -> str:
    metadata = manifest.get("metadata")
    name = (metadata.get("name") or metadata.get("generateName")) if isinstance(metadata, dict) else None
    return printable(f"{manifest.get('kind') or 'object'}/{name or '(unnamed)'}")


def _documents(text: str) -> list[object]:
    if text.lstrip().startswith(("{", "[")) and len(text) <= LIMITS.characters:
        try:
            return [json.loads(text)]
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


def _without_nulls(value: object) -> object:
    """The API server treats a null as an absent field."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    return value
