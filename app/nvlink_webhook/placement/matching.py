"""Which nodes a Pod may use, by the scheduler's rules for selectors, node affinity and taints."""

import re

from nvlink_webhook.model import names
from nvlink_webhook.model.pod import Pod, Requirement
from nvlink_webhook.model.scheduling import Node, PodScheduling, Taint

_IN_A_CLIQUE = Requirement(names.CLIQUE_LABEL, "Exists")
_INTEGER = re.compile(r"([+-]?)0*([0-9]{1,19})")


def may_use(pod: Pod, scheduling: PodScheduling, node: Node) -> bool:
    """Whether the Pod's own constraints allow this node. The clique requirement that our patch adds is ignored."""
    spec = scheduling.spec
    taints = [taint for taint in node.spec.taints if taint.effect != "PreferNoSchedule"]
    return (
        not node.spec.unschedulable
        and (spec.node_selector or {}).items() <= (node.metadata.labels or {}).items()
        and all(any(_tolerates(each, taint) for each in spec.tolerations) for taint in taints)
        and _matches_affinity(pod, node)
    )


def _matches_affinity(pod: Pod, node: Node) -> bool:
    affinity = pod.spec.affinity.node_affinity if pod.spec.affinity else None
    selector = affinity.required_during_scheduling_ignored_during_execution if affinity else None
    return selector is None or any(
        all(
            _meets(node.metadata.label(each.key), each) for each in term.match_expressions or () if each != _IN_A_CLIQUE
        )
        and all(_meets(node.metadata.name, each) for each in term.match_fields or ())
        for term in selector.node_selector_terms or ()
    )


def _tolerates(toleration: Taint, taint: Taint) -> bool:
    same_value = toleration.operator == "Exists" or toleration.value == taint.value
    return toleration.key in ("", taint.key) and toleration.effect in ("", taint.effect) and same_value


def _meets(value: str | None, requirement: Requirement) -> bool:
    values = requirement.values or ()
    if requirement.operator in ("Gt", "Lt"):
        actual, bound = _int64(value or ""), _int64(values[0] if len(values) == 1 else "")
        if actual is None or bound is None:
            return False
        return actual > bound if requirement.operator == "Gt" else actual < bound
    match requirement.operator:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case _:  # DoesNotExist
            return value is None


def _int64(text: str) -> int | None:
    """The number as the scheduler reads it. None if it cannot, in which case the requirement matches no node."""
    match = _INTEGER.fullmatch(text)
    if match is None:
        return None
    number = int(match[1] + match[2])
    return number if -(2**63) <= number < 2**63 else None
