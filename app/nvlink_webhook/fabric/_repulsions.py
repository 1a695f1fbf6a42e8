"""The required anti-affinity of bound Pods, which the scheduler also applies to the Pods that come later."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from nvlink_webhook.fabric._matching import is_short, labels_meet
from nvlink_webhook.fabric._nodes import Host
from nvlink_webhook.fabric._tally import put_in, tally
from nvlink_webhook.model import names
from nvlink_webhook.model._full_pod import FullPod
from nvlink_webhook.model.pod import Requirement

MOST_TERMS = 64
"""The most distinct terms of one namespace that are checked against a gang, so that no tenant can slow the planner."""
_ANY_NAMESPACE = ""


class Repulsion(NamedTuple):
    """One term of a Pod's required anti-affinity, for one of the namespaces in which it looks for Pods."""

    namespace: str
    """Empty for a term with a namespace selector, which is taken to select all."""
    labels: tuple[Requirement, ...]
    """What a Pod's labels must meet to be kept away."""
    topology_key: str


def repulsions_of(pod: FullPod) -> tuple[Repulsion, ...]:
    found = []
    for term in pod.repelled_by:
        if selector := term.label_selector:
            by_label = (Requirement(key, "In", (value,)) for key, value in (selector.match_labels or {}).items())
            labels = (*by_label, *(selector.match_expressions or ()))
            scopes = [_ANY_NAMESPACE] if term.namespace_selector else term.namespaces or [pod.metadata.namespace]
            found += [Repulsion(scope, labels, term.topology_key) for scope in scopes[: MOST_TERMS + 1]]
        if len(found) > MOST_TERMS:
            break
    is_kept = len(found) <= MOST_TERMS and is_short(found)
    # Terms that are too many to keep are taken to repel every Pod of their own namespace, from every clique.
    return tuple(found) if is_kept else (Repulsion(pod.metadata.namespace, (), ""),)


class Repulsions:
    """An index of those terms."""

    def __init__(self) -> None:
        self._terms: dict[str, dict[str, dict[Repulsion, Counter[str]]]] = {}
        """By the namespace in which a term looks, and then by that of its Pods, the nodes of those Pods."""

    def count(self, namespace: str, node: str, terms: Iterable[Repulsion], sign: int) -> None:
        """Enter the terms of a bound Pod, or with -1 remove them."""
        for term in terms:
            of_namespace = self._terms.get(term.namespace, {}).get(namespace, {})
            tally(of_namespace, term, node, sign)
            put_in(self._terms, term.namespace, namespace, of_namespace or None)

    def cliques_reached(
        self,
        namespace: str,
        labels: Sequence[Mapping[str, str]],
        hosts: Mapping[str, Host],
        cliques: Mapping[str, Mapping[str, Host]],
    ) -> set[str]:
        """The cliques with a node from which a Pod that has one of these sets of labels may be kept."""
        reached = set[str]()
        for scope in (namespace, _ANY_NAMESPACE):
            for source, terms in self._terms.get(scope, {}).items():
                if source == namespace and len(terms) > MOST_TERMS:
                    return set(cliques)
                for term, nodes in itertools.islice(terms.items(), MOST_TERMS):
                    if any(labels_meet(each, term.labels) for each in labels):
                        reached |= _cliques_near(nodes, term.topology_key, hosts, cliques)
        return reached


def _cliques_near(
    nodes: Iterable[str], key: str, hosts: Mapping[str, Host], cliques: Mapping[str, Mapping[str, Host]]
) -> set[str]:
    """The cliques that may have the same value of the label `key` as one of these nodes."""
    if key in (names.HOSTNAME_LABEL, names.CLIQUE_LABEL):
        return {clique for node in nodes if node in hosts and (clique := hosts[node].clique)}
    # We do not keep the labels of other nodes, so any value counts. A rack's nodes have the same wider labels.
    return {clique for clique, members in cliques.items() if not key or key in next(iter(members.values())).labels}
