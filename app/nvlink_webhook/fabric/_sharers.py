"""The Pods that name one claim for their channel, a share, and so must run on one node.

The package `sharing` makes such Pods. The model has to know them even where that is off, since they may still run.
"""

import sys
from collections import Counter
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, NamedTuple

from nvlink_webhook.fabric._matching import short_node_terms
from nvlink_webhook.fabric._tally import put_in, tally
from nvlink_webhook.model import domains, names
from nvlink_webhook.model.pod import NodeSelectorTerm, Pod, Requirement
from nvlink_webhook.workloads.registry import is_replaced_at_no_cost

if TYPE_CHECKING:
    from nvlink_webhook.fabric._pods import PodRecord


class Sharing(NamedTuple):
    """What is kept of a Pod that names a share."""

    share: str
    steer: Requirement | None = None
    """Our limit on the host names that it may use."""
    node_terms: tuple[NodeSelectorTerm, ...] = ()
    """While it is gated, its whole required node affinity, to which a steer is added."""
    is_replaceable: bool = False
    seated_in: str | None = None
    """The clique that its ticket names."""


def sharing_of(pod: Pod) -> Sharing | None:
    if (share := domains.share_of(pod)) is None:
        return None
    if pod.spec.node_name:
        return Sharing(sys.intern(share))
    terms = short_node_terms(pod)
    steer = next((each for term in terms for each in term.match_expressions or () if each.is_steer), None)
    to_steer = terms if pod.spec.scheduling_gates else ()
    clique = (pod.metadata.annotation(names.SEAT_ANNOTATION) or "")[: names.LONGEST_TICKET].partition("@")[2]
    return Sharing(sys.intern(share), steer, to_steer, is_replaced_at_no_cost(pod.metadata), clique or None)


class Sharers:
    """An index of the Pods that name a share."""

    def __init__(self) -> None:
        self.by_namespace: dict[str, dict[str, dict[str, PodRecord]]] = {}
        """By namespace and share, the Pods that name it."""
        self.unbound: dict[str, Counter[str]] = {}
        """By namespace and share, how many of those are on no node."""

    def in_namespace(self, namespace: str) -> Mapping[str, Mapping[str, "PodRecord"]]:
        return self.by_namespace.get(namespace, {})

    def of(self, namespace: str, share: str) -> Collection["PodRecord"]:
        return self.in_namespace(namespace).get(share, {}).values()

    def count(self, pod: "PodRecord", share: str, sign: int) -> None:
        """Add a Pod to the index, or with -1 remove it."""
        shares = self.by_namespace.setdefault(pod.namespace, {})
        put_in(shares, share, pod.name, pod if sign > 0 else None)
        if not shares:
            del self.by_namespace[pod.namespace]
        if not pod.node:
            tally(self.unbound, pod.namespace, share, sign)
