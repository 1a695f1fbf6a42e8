"""What a patch changes in a Pod."""

import difflib
from collections.abc import Sequence
from typing import Any

import jsonpatch
import yaml
from rich.console import Console
from rich.text import Text

from nvlink_webhook.policy.notices import printable

_STYLES = {"+": "green", "-": "red", "@": "dim"}


def diff(pod: dict[str, Any], patch: Sequence[dict[str, Any]]) -> list[str]:
    """A unified diff of the Pod's YAML, without the file header."""
    before, after = (
        yaml.safe_dump(each, sort_keys=False).splitlines() for each in (pod, jsonpatch.apply_patch(pod, list(patch)))
    )
    return list(difflib.unified_diff(before, after, lineterm="", n=2))[2:]


def print_diff(console: Console, lines: Sequence[str]) -> None:
    for line in lines:
        console.print(Text(f"    {printable(line)}", _STYLES.get(line[0], "")), soft_wrap=True)
