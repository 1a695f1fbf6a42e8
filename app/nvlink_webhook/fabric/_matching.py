"""Which nodes a Pod may use, by the scheduler's rules for selectors, node affinity and taints."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

from nvlink_webhook.fabric._tally import interned
from nvlink_webhook.model import names
from nvlink_webhook.model._full_pod import FullPod
from nvlink_webhook.model._taints import Taint, compares, tolerates_all
from nvlink_webhook.model.pod import LabelSelector, NodeSelectorTerm, Pod, Requirement

_IN_A_CLIQUE = Requirement(names.CLIQUE_LABEL, "Exists")
_ANY_TAINT = Taint(operator="Exists")
_LARGEST = 8 * 1024
"""The most bytes of one piece of a Pod that we keep in memory."""


class Constraints(NamedTuple):
    """A Pod's own limits on its node. Those that we add are left out."""

    labels: tuple[tuple[str, str], ...] = ()
    terms: tuple[NodeSelectorTerm, ...] | None = None
    """Its required node affinity: any one term must match."""
    tolerations: tuple[Taint, ...] = ()

    def allow(self, node: str, labels: Mapping[str, str], taints: Iterable[Taint]) -> bool:
        return (
            all(labels.get(key) == value for key, value in self.labels)
            and tolerates_all(self.tolerations, taints)
            and (self.terms is None or any(_matches(term, node, labels) for term in self.terms))
        )


UNKNOWN = Constraints(tolerations=(_ANY_TAINT,))
"""Stands for constraints that are too large to keep, and allows every node."""


def own_constraints(pod: FullPod) -> Constraints:
    """The Pod's limits on its node, without the clique in its nodeSelector, which may be our pin."""
    terms = None
    if pod.spec.node_terms is not None:
        # An empty term matches no node. One that has only our requirements matches every node.
        terms = tuple(
            _without_ours(term) for term in pod.spec.node_terms if term.match_expressions or term.match_fields
        )
        if NodeSelectorTerm() in terms:
            terms = None
    labels = (each for each in (pod.spec.node_selector or {}).items() if each[0] != names.CLIQUE_LABEL)
    return Constraints(tuple(sorted(labels)), terms, pod.spec.tolerations or ())


def selects(selector: LabelSelector | None, labels: Mapping[str, str]) -> bool:
    if selector is None:
        return False
    has_labels = (selector.match_labels or {}).items() <= labels.items()
    return has_labels and labels_meet(labels, selector.match_expressions or ())


def is_short(value: object) -> bool:
    """Whether a piece of a Pod is short enough to be kept in memory. A tenant can make it megabytes long."""
    return len(msgspec.msgpack.encode(value)) <= _LARGEST


def short_node_terms(pod: Pod) -> tuple[NodeSelectorTerm, ...]:
    """The Pod's whole required node affinity, or none if that is too long to keep."""
    terms = pod.spec.node_terms or ()
    return interned(terms) if is_short(terms) else ()


def away_from(domain_uids: Iterable[str]) -> Requirement:
    """The requirement that keeps a Pod off the nodes that carry these domains' labels."""
    return Requirement(names.DOMAIN_UID_LABEL, "NotIn", tuple(sorted(domain_uids)))


def _is_ours(requirement: Requirement) -> bool:
    keeps_away = (requirement.key, requirement.operator) == (names.DOMAIN_UID_LABEL, "NotIn")
    return requirement == _IN_A_CLIQUE or requirement.is_steer or keeps_away


def _without_ours(term: NodeSelectorTerm) -> NodeSelectorTerm:
    own = tuple(each for each in term.match_expressions or () if not _is_ours(each))
    return NodeSelectorTerm(own or None, term.match_fields or None)


def _matches(term: NodeSelectorTerm, node: str, labels: Mapping[str, str]) -> bool:
    return labels_meet(labels, term.match_expressions or ()) and all(
        _meets(node, each) for each in term.match_fields or ()
    )


def labels_meet(labels: Mapping[str, str], requirements: Iterable[Requirement]) -> bool:
    return all(_meets(labels.get(each.key), each) for each in requirements)


def _meets(value: str | None, requirement: Requirement) -> bool:
    values = requirement.values or ()
    match requirement.operator:
        case "Gt" | "Lt":
            return len(values) == 1 and compares(value or "", requirement.operator, values[0])
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case _:  # DoesNotExist
            return value is None
