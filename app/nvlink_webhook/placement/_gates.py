"""The one patch that placement makes to a Pod."""

from collections.abc import Callable

import msgspec

from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._matching import away_from
from nvlink_webhook.kube._api import Api, Json, unless_replaced
from nvlink_webhook.kube.resources import PODS
from nvlink_webhook.model import names
from nvlink_webhook.model.pod import NodeSelectorTerm, Requirement
from nvlink_webhook.placement._steering import Release


def detours(fabric: Fabric) -> Callable[[Release], Requirement | None]:
    """A function that gives the requirement, if one is needed, that keeps a released Pod off nodes with a stuck label.

    We do not count such a node as room, but the scheduler would choose it as readily as any other.
    """
    stuck = fabric.with_stuck_labels.values()

    def detour(decided: Release) -> Requirement | None:
        labels = {host.domain_uid or "" for host in stuck if decided.clique in (None, host.clique)}
        if own := fabric.domains.get((decided.pod.namespace, decided.pod.template or "")):
            labels.discard(own.uid)  # the plugin accepts that one, and a share's node is going to get it
        return away_from(labels) if labels and decided.pod.has_channel else None

    return detour


async def release(
    api: Api, decided: Release, steer: Requirement | None = None, detour: Requirement | None = None
) -> None:
    """Remove our gate and add the pin in one patch, so that the scheduler never sees the one without the other.

    `steer`, which is for a Pod that sits in a share, and `detour` are added to its node affinity.
    """
    pod = decided.pod
    spec: Json = {"schedulingGates": [{"name": names.PLACEMENT_GATE, "$patch": "delete"}]}
    if decided.clique:
        spec["nodeSelector"] = {names.CLIQUE_LABEL: decided.clique}
    added = [each for each in (steer, detour) if each]
    if added and pod.node_terms:
        # A patch replaces the list of terms as a whole. The API server accepts it only if each term merely grows.
        terms = [_with(term, added) for term in pod.node_terms]
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": msgspec.to_builtins(terms)}}
        spec["affinity"] = {"nodeAffinity": required}
    with unless_replaced():
        await api.patch(PODS, pod.namespace, pod.name, {"metadata": {"uid": pod.uid}, "spec": spec}, strategic=True)


def _with(term: NodeSelectorTerm, added: list[Requirement]) -> NodeSelectorTerm:
    """The term with more requirements. An empty term is left as it is, because it must go on matching no node."""
    return NodeSelectorTerm((*term.match_expressions, *added), term.match_fields) if term.match_expressions else term
