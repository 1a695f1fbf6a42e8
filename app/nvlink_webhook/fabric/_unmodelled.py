"""What can keep a Pod off a node that has room for it, as far as we count room.

We do not follow volumes, topology spread, affinity between Pods, or DRA devices other than GPUs and channels. This
module only notices that one of them is at play, so that nobody sets a pin that could contradict it.
"""

import sys
from collections import Counter
from collections.abc import Container
from typing import NamedTuple

from nvlink_webhook.fabric._matching import is_short, labels_meet, selects
from nvlink_webhook.fabric._tally import interned, tally
from nvlink_webhook.model import names
from nvlink_webhook.model._full_pod import AffinityTerm, FullPod
from nvlink_webhook.model.pod import LabelSelector, Requirement

MOST_VOLUME_CLAIMS = 8
_ANY_POD = LabelSelector()


class Repulsion(NamedTuple):
    """One term of a Pod's required anti-affinity. The scheduler also applies it to the Pods that come later."""

    namespace: str
    """The Pod's namespace, or empty if the term may reach into others."""
    labels: tuple[Requirement, ...]
    """What a Pod's labels must meet to be kept away."""
    only_its_node: bool


class Unmodelled(NamedTuple):
    """The limits of one Pod that are not among its needs."""

    for_sure: bool = False
    """Whether it has such a limit, whatever else is in the cluster."""
    volume_claims: tuple[str, ...] = ()
    """Its volume claims. Each limits it, unless its volume can be mounted on any node."""
    labels: tuple[tuple[str, str], ...] = ()
    """Its labels, by which another Pod's anti-affinity may keep it away."""
    repels: tuple[Repulsion, ...] = ()


FULLY_MODELLED = Unmodelled()


def unmodelled_in(pod: FullPod, *, awaits_a_clique: bool, is_whole: bool) -> Unmodelled:
    """The Pod's limits that we do not model. `is_whole` is false if its needs were too long to keep.

    Only a Pod that awaits a clique can get a pin, so of any other only the anti-affinity is kept.
    """
    if not awaits_a_clique:
        return interned(Unmodelled(repels=_repulsions(pod))) if pod.repelled_by else FULLY_MODELLED
    volumes, labels = tuple(sorted(pod.volume_claims)), tuple((pod.metadata.labels or {}).items())
    if (
        not (is_whole and is_short((volumes, labels)))
        or len(volumes) > MOST_VOLUME_CLAIMS
        or pod.has_own_disk
        or pod.has_strict_spread
        or pod.repelled_by
        or any(not _is_to_its_like(term, pod) for term in pod.attracted_by)
        or any(port.host_ip not in ("", "0.0.0.0") for port in pod.host_ports)
    ):
        return Unmodelled(for_sure=True)
    return Unmodelled(False, volumes, tuple((sys.intern(key), sys.intern(value)) for key, value in labels))


class Repulsions:
    """The anti-affinity of the Pods that are bound."""

    def __init__(self) -> None:
        self._nodes: dict[str, Counter[tuple[Repulsion, str]]] = {}
        """By namespace, each term with the node of a Pod that has it."""

    def count(self, node: str, unmodelled: Unmodelled, sign: int) -> None:
        for each in unmodelled.repels:
            tally(self._nodes, each.namespace, (each, node), sign)

    def reach(self, namespace: str, unmodelled: Unmodelled, nodes: Container[str]) -> bool:
        """Whether any of it may keep this Pod off one of these nodes."""
        labels = dict(unmodelled.labels)
        return any(
            (node in nodes or not each.only_its_node) and labels_meet(labels, each.labels)
            for scope in (namespace, "")
            for each, node in self._nodes.get(scope, ())
        )


def _is_to_its_like(term: AffinityTerm, pod: FullPod) -> bool:
    """Whether the Pod matches its own affinity term. The scheduler then lets the first such Pod go anywhere."""
    return selects(term.label_selector or _ANY_POD, pod.metadata.labels or {})


def _repulsions(pod: FullPod) -> tuple[Repulsion, ...]:
    found = tuple(
        Repulsion(
            "" if term.namespaces or term.namespace_selector else pod.metadata.namespace,
            (
                *(Requirement(key, "In", (value,)) for key, value in (selector.match_labels or {}).items()),
                *(selector.match_expressions or ()),
            ),
            term.topology_key == names.HOSTNAME_LABEL,
        )
        for term in pod.repelled_by
        if (selector := term.label_selector)
    )
    # Terms that are too long to keep are taken to repel every Pod, but only in the Pod's own namespace.
    return found if is_short(found) else (Repulsion(pod.metadata.namespace, (), only_its_node=False),)
