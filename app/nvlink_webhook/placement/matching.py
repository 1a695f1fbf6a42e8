"""Which nodes a Pod may use, by the scheduler's rules for selectors, node affinity and taints."""

from nvlink_webhook.model import names
from nvlink_webhook.model.pod import Pod, Requirement
from nvlink_webhook.model.scheduling import Node, PodScheduling, Taint

_IN_A_CLIQUE = Requirement(names.CLIQUE_LABEL, "Exists")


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
        if value is None or not all(each.removeprefix("-").isdecimal() for each in (value, *values)):
            return False
        return int(value) > int(values[0]) if requirement.operator == "Gt" else int(value) < int(values[0])
    match requirement.operator:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case _:  # DoesNotExist
            return value is None
