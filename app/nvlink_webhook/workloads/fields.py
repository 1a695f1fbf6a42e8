"""Reading the fields of a manifest that nobody has validated yet."""

from typing import Any

from nvlink_webhook.config.documents import DocumentError
from nvlink_webhook.model.objects import Manifest, section


def at(value: object, path: str, kind: type, default: object = None) -> Any:
    """The field at a dotted path, which must be of type `kind`. If it is absent or null: `default`, or `kind()`."""
    for key in path.split("."):
        if not isinstance(value, dict):
            raise DocumentError(f"expected a mapping with the field {key}")
        value = value.get(key)
        if value is None:
            return kind() if default is None else default
    if not isinstance(value, kind):
        raise DocumentError(f"{path} must be of type {kind.__name__}")
    return value


def pod_from(
    template: object,
    labels: dict[str, str] | None = None,
    owner: tuple[str, str, str] | None = None,
    annotations: dict[str, str] | None = None,
    name: str = "",
) -> Manifest:
    """The Pod that a controller would make from a template, with `labels` and `annotations` added.

    `owner` is an API version, a kind and a name. A `name` that ends with `-` is the start of a generated one.
    """
    metadata = {
        "generateName" if name.endswith("-") else "name": name,
        "labels": at(template, "metadata.labels", dict) | (labels or {}),
        "annotations": at(template, "metadata.annotations", dict) | (annotations or {}),
        "ownerReferences": owner and [{"apiVersion": owner[0], "kind": owner[1], "name": owner[2], "controller": True}],
    }
    return {"metadata": {key: value for key, value in metadata.items() if value}, "spec": at(template, "spec", dict)}


def annotations_among(manifest: object, *keys: str) -> dict[str, str]:
    """Those of an object's annotations that its controller copies to its Pods."""
    return {key: value for key, value in at(manifest, "metadata.annotations", dict).items() if key in keys}


def merged(base: Any, patch: Any) -> Any:
    """Lay `patch` over `base` as a strategic merge does: mappings by key, and lists of named items by name."""
    if isinstance(base, dict) and isinstance(patch, dict):
        return base | {key: merged(base.get(key), value) for key, value in patch.items()}
    if _is_named_list(base) and _is_named_list(patch):
        return list(merged({each["name"]: each for each in base}, {each["name"]: each for each in patch}).values())
    return base if patch is None else patch


def _is_named_list(value: object) -> bool:
    return isinstance(value, list) and all(
        isinstance(each, dict) and isinstance(each.get("name"), str) for each in value
    )


def fields_among(value: object, *keys: str) -> Manifest:
    """Those of these fields that a mapping sets."""
    return {key: found for key in keys if (found := at(value, key, object, ())) != ()}


def count_in(text: object) -> int | None:
    """The whole number in a label or an annotation, or None if it holds anything else."""
    return int(text) if isinstance(text, str) and text.isdecimal() and len(text) < 10 else None


def holds_containers(value: object) -> bool:
    """Whether a manifest of any kind describes a container, at any depth."""
    if isinstance(value, dict):
        single = (section(value, key) for key in ("container", "mainContainer", "script"))
        if isinstance(value.get("containers"), list) or any("image" in each for each in single):
            return True
        value = list(value.values())
    return isinstance(value, list) and any(map(holds_containers, value))
