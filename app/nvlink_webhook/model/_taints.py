"""Taints and tolerations, which Kubernetes matches alike for Nodes and for devices."""

import re
from collections.abc import Iterable, Sequence

from nvlink_webhook.model.objects import View

_INTEGER = re.compile(r"([+-]?)0*([0-9]{1,19})")


class Taint(View, frozen=True):
    """A taint of a Node or a device, or a toleration, which has the same fields and an operator."""

    key: str = ""
    value: str = ""
    effect: str = ""
    operator: str = "Equal"


def barring(taints: Iterable[Taint] | None) -> tuple[Taint, ...]:
    """The taints that keep new Pods away. The scheduler ignores the others, or only prefers to avoid them."""
    return tuple(taint for taint in taints or () if taint.effect in ("NoSchedule", "NoExecute"))


def tolerates_all(tolerations: Sequence[Taint], taints: Iterable[Taint]) -> bool:
    return all(any(_tolerates(each, taint) for each in tolerations) for taint in taints)


def compares(value: str, operator: str, bound: str) -> bool:
    """Whether `value` is greater (`Gt`) or less (`Lt`) than `bound`. False unless both are 64-bit integers."""
    left, right = _int64(value), _int64(bound)
    if left is None or right is None:
        return False
    return left > right if operator == "Gt" else left < right


def _tolerates(toleration: Taint, taint: Taint) -> bool:
    if toleration.key not in ("", taint.key) or toleration.effect not in ("", taint.effect):
        return False
    if toleration.operator in ("Gt", "Lt"):
        return compares(taint.value, toleration.operator, toleration.value)
    return toleration.operator == "Exists" or toleration.value == taint.value


def _int64(text: str) -> int | None:
    match = _INTEGER.fullmatch(text)
    if match is None:
        return None
    number = int(match[1] + match[2])
    return number if -(2**63) <= number < 2**63 else None
