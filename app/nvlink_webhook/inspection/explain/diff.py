"""What a patch changes in a Pod."""

import difflib
import json
from collections.abc import Sequence
from typing import Any

import jsonpatch
import yaml


def diff(pod: dict[str, Any], patch: Sequence[dict[str, Any]]) -> list[str]:
    """A unified diff of the Pod's YAML, without the file header."""
    # YAML aliases can make two fields share one object, and a patch to one would change both. Copying through JSON
    # separates them.
    pod, operations = json.loads(json.dumps([pod, patch], default=str))
    (pod.get("metadata") or {}).pop("managedFields", None)
    before, after = (yaml.safe_dump(each, sort_keys=False) for each in (pod, jsonpatch.apply_patch(pod, operations)))
    return list(difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm="", n=2))[2:]
