"""Points out a kind or field that is misspelt or misplaced, where the right one would change our answer.

This is no validator. It keeps to the kinds that we read, and says nothing of a key that is near none that matters.
"""

from collections.abc import Iterator

from nvlink_webhook.inspection.explain import places
from nvlink_webhook.inspection.explain.asked import as_read
from nvlink_webhook.inspection.explain.places import Place
from nvlink_webhook.inspection.explain.slips import meant
from nvlink_webhook.model._findings import Finding, warning
from nvlink_webhook.model._text import printable, quoted
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.objects import Manifest
from nvlink_webhook.policy.settings import Policy

_REAL_KINDS = ("ResourceClass",)
"""Kinds that exist, or did, and are close to one of ours in the same API group."""
_COUNTS = ("replicas", "parallelism", "completions", "size", "numOfHosts", "nodeCount")


def misspellings(manifest: Manifest, policy: Policy) -> Iterator[Finding]:
    group, kind = str(manifest.get("apiVersion") or "").rpartition("/")[0], str(manifest.get("kind"))
    place = places.OBJECTS.get((group, kind))
    if place is None:
        yield from _misspelt_kind(group, kind)
        return
    notices = list(_check(manifest, place, "", policy))
    if place.reads.get("spec") in (places.OWNER_SPEC, places.OPERATORS_SPEC):
        notices += _in_pod_templates(manifest.get("spec"), ".spec", policy)
        notices += _in_owner(manifest, policy)
    yield from dict.fromkeys(notices)


def _misspelt_kind(group: str, kind: str) -> Iterator[Finding]:
    """Warn of a kind that looks like a slip for one that we read.

    Only the kinds of the same API group count, since another group may name its own as it likes.
    """
    right = meant(kind, tuple(known for its_group, known in places.OBJECTS if its_group == group))
    if right and kind not in _REAL_KINDS:
        message = f"the kind {quoted(kind)} looks like a slip for {right}, and the object is ignored here"
        yield warning(Code.MISSPELT_KIND, message, f"write kind: {right}")


def _check(value: object, place: Place, path: str, policy: Policy) -> Iterator[Finding]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _check(item, place, f"{path}[{index}]", policy)
    if not isinstance(value, dict):
        return
    for key, item in value.items():
        if key in place.reads:
            if inner := place.reads[key]:
                yield from _check(item, inner, f"{path}.{key}", policy)
        elif key in place.lookalikes or (place is places.AMOUNTS and policy.is_gpu_resource(key)):
            continue
        elif key in place.strays:
            yield _misplaced(path, key, place.strays[key])
        elif right := place.mistaken.get(key) or meant(key, place.keys):
            yield _misspelt(path, key, right)


def _in_pod_templates(value: object, path: str, policy: Policy) -> Iterator[Finding]:
    """Find the Pod templates in a workload by their shape, since each operator keeps them somewhere else."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _in_pod_templates(item, f"{path}[{index}]", policy)
    if not isinstance(value, dict):
        return
    if path.lower().endswith("template") and _is_pod_spec(value.get("spec")):
        yield from _check(value, places.POD_TEMPLATE, path, policy)
    elif _is_pod_spec(value) and path != ".spec":
        yield from _check(value, places.EMBEDDED_POD_SPEC, path, policy)
    else:
        for key, item in value.items():
            if place := places.IN_ANY_WORKLOAD.get(key):
                yield from _check(item, place, f"{path}.{key}", policy)
            elif isinstance(item, dict | list):
                yield from _in_pod_templates(item, f"{path}.{key}", policy)


def _is_pod_spec(value: object) -> bool:
    lists = (key for key, item in value.items() if isinstance(item, list)) if isinstance(value, dict) else ()
    return any(key == "containers" or meant(key, ("containers",)) for key in lists)


def _in_owner(manifest: Manifest, policy: Policy) -> Iterator[Finding]:
    """For each field that the operator's reader missed, look for a slip beside it, and for a count just above it."""
    for mapping, above in as_read(manifest, policy.gpus_per_node):
        missed = tuple(sorted(mapping.asked - mapping.keys()))
        for key in mapping:
            if key not in mapping.asked and (right := meant(key, missed)):
                yield _misspelt(mapping.path, key, right)
        for key in missed:
            holders = (each for each in above[:2] if key not in each.asked and key in each)
            if key in _COUNTS and (holder := next(holders, None)) and isinstance(holder[key], int):
                yield _misplaced(holder.path, key, f"move it into {_shown(mapping.path)}")


def _misspelt(path: str, key: str, right: str) -> Finding:
    message = f"{quoted(key, 320)} {_where(path)} looks like a slip for {right}, and is ignored here"
    return warning(Code.MISSPELT_FIELD, message, f"write {right}")


def _misplaced(path: str, key: str, remedy: str) -> Finding:
    return warning(Code.MISSPELT_FIELD, f"{key} does not belong {_where(path)}, and is ignored here", remedy)


def _where(path: str) -> str:
    return f"in {_shown(path)}" if path else "at the top level"


def _shown(path: str) -> str:
    return printable(path.removeprefix("."))
