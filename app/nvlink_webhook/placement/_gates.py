"""The one patch that placement makes to a Pod."""

import msgspec

from nvlink_webhook.kube._api import Api, Json, unless_replaced
from nvlink_webhook.kube.resources import PODS
from nvlink_webhook.model import names
from nvlink_webhook.model.pod import NodeSelectorTerm, Requirement
from nvlink_webhook.placement._steering import Release


async def release(api: Api, decided: Release, steer: Requirement | None = None) -> None:
    """Remove our gate and add the pin in one patch, so that the scheduler never sees the one without the other.

    `steer` is added to the node affinity of a Pod that sits in a share.
    """
    pod = decided.pod
    spec: Json = {"schedulingGates": [{"name": names.PLACEMENT_GATE, "$patch": "delete"}]}
    if decided.clique:
        spec["nodeSelector"] = {names.CLIQUE_LABEL: decided.clique}
    if steer and pod.sharing:
        # A patch replaces the list of terms as a whole. The API server accepts it only if each term merely grows.
        terms = [_with(term, steer) for term in pod.sharing.node_terms]
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": msgspec.to_builtins(terms)}}
        spec["affinity"] = {"nodeAffinity": required}
    with unless_replaced():
        await api.patch(PODS, pod.namespace, pod.name, {"metadata": {"uid": pod.uid}, "spec": spec}, strategic=True)


def _with(term: NodeSelectorTerm, steer: Requirement) -> NodeSelectorTerm:
    """The term with `steer` added. An empty term is left as it is, because it must go on matching no node."""
    return NodeSelectorTerm((*term.match_expressions, steer), term.match_fields) if term.match_expressions else term
