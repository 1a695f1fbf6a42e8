"""Which nodes a Pod may use, by the scheduler's rules for selectors, node affinity and taints."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

from nvlink_webhook.model import names
from nvlink_webhook.model.pod import LabelSelector, NodeSelectorTerm, Pod, Requirement
from nvlink_webhook.model.scheduling import Node, PodScheduling, Taint

_IN_A_CLIQUE = Requirement(names.CLIQUE_LABEL, "Exists")
_ANY_TAINT = Taint(operator="Exists")
_LARGEST = 8 * 1024
"""Bytes."""
_INTEGER = re.compile(r"([+-]?)0*([0-9]{1,19})")


class Constraints(NamedTuple):
    """A Pod's own limits on its node. Those that we add are left out."""

    labels: tuple[tuple[str, str], ...] = ()
    terms: tuple[NodeSelectorTerm, ...] | None = None
    """Its required node affinity: any one term must match."""
    tolerations: tuple[Taint, ...] = ()

    def allow(self, node: str, labels: Mapping[str, str], taints: Iterable[Taint]) -> bool:
        return (
            all(labels.get(key) == value for key, value in self.labels)
            and all(any(_tolerates(each, taint) for each in self.tolerations) for taint in taints)
            and (self.terms is None or any(_matches(term, node, labels) for term in self.terms))
        )


UNKNOWN = Constraints(tolerations=(_ANY_TAINT,))
"""Stands for constraints that are too large to keep, and allows every node."""


def constraints_of(pod: Pod, scheduling: PodScheduling) -> Constraints:
    """What the reconciler keeps for each Pod of a gang or a share."""
    found = _all_constraints(pod, scheduling)
    found = found._replace(labels=tuple(each for each in found.labels if each[0] != names.CLIQUE_LABEL))
    return found if is_small(found) else UNKNOWN


def is_small(value: object) -> bool:
    return len(msgspec.msgpack.encode(value)) <= _LARGEST


def may_use(pod: Pod, scheduling: PodScheduling, node: Node) -> bool:
    """Whether the Pod's own constraints allow this node. The requirements that we add are ignored."""
    taints = [taint for taint in node.spec.taints if taint.effect != "PreferNoSchedule"]
    constraints = _all_constraints(pod, scheduling)
    return not node.spec.unschedulable and constraints.allow(node.metadata.name, node.metadata.labels or {}, taints)


def follows_other_pods(pod: Pod) -> bool:
    """Whether it has required affinity to Pods unlike itself. We do not know where those are; the scheduler does."""
    affinity, labels = pod.spec.affinity.pod_affinity if pod.spec.affinity else None, pod.metadata.labels or {}
    for term in (affinity and affinity.required_during_scheduling_ignored_during_execution) or ():
        selector = term.label_selector or LabelSelector()
        has_labels = (selector.match_labels or {}).items() <= labels.items()
        if not (has_labels and labels_meet(labels, selector.match_expressions or ())):
            return True
    return False


def avoids_more_than_a_node(scheduling: PodScheduling) -> bool:
    """Whether it has required anti-affinity over a rack or a zone, say, which can shut it out of a whole clique."""
    apart = scheduling.spec.affinity.pod_anti_affinity if scheduling.spec.affinity else None
    terms = (apart and apart.required_during_scheduling_ignored_during_execution) or ()
    return any(term.topology_key != names.HOSTNAME_LABEL for term in terms)


def _all_constraints(pod: Pod, scheduling: PodScheduling) -> Constraints:
    terms = None
    if pod.spec.node_terms is not None:
        # An empty term matches no node. One that has only our requirements matches every node.
        terms = tuple(
            _without_ours(term) for term in pod.spec.node_terms if term.match_expressions or term.match_fields
        )
        if NodeSelectorTerm() in terms:
            terms = None
    return Constraints(tuple(sorted((scheduling.spec.node_selector or {}).items())), terms, scheduling.spec.tolerations)


def _without_ours(term: NodeSelectorTerm) -> NodeSelectorTerm:
    own = tuple(each for each in term.match_expressions or () if each != _IN_A_CLIQUE and not each.is_steer)
    return NodeSelectorTerm(own or None, term.match_fields or None)


def _matches(term: NodeSelectorTerm, node: str, labels: Mapping[str, str]) -> bool:
    return labels_meet(labels, term.match_expressions or ()) and all(
        _meets(node, each) for each in term.match_fields or ()
    )


def labels_meet(labels: Mapping[str, str], requirements: Iterable[Requirement]) -> bool:
    return all(_meets(labels.get(each.key), each) for each in requirements)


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
