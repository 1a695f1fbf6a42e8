"""Where required pod affinity lets a Pod go.

The scheduler counts a bound Pod only if it matches all the required terms at once. While there is no such Pod, it
waives the terms for a Pod that matches them all itself.
"""

from nvlink_webhook.fabric._matching import selects
from nvlink_webhook.inspection.doctor._case import Case
from nvlink_webhook.model import names
from nvlink_webhook.model._findings import Finding
from nvlink_webhook.model._full_pod import FullPod
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.pod import Pod


def cliques_of_peers(case: Case) -> list[str]:
    """The cliques to which the Pod's required affinity, ours or its own, confines it. Empty if it does not."""
    peers = _peers(case) if any(term.topology_key == names.CLIQUE_LABEL for term in case.pod.attracted_by) else []
    return sorted({clique for pod in peers if (clique := case.judging.fabric.clique_of(pod.spec.node_name))})


def unsatisfiable(case: Case) -> Finding | None:
    ours = case.our_terms
    if not ours or _peers(case) or _matches_all(case.pod, case):
        return None
    if len(ours) < len(case.pod.attracted_by):
        message = (
            "it has our required pod affinity beside its own, and no bound Pod matches both, as the scheduler demands"
        )
        remedy = (
            f"drop its own term, or its domain index or {names.CLIQUE_ANNOTATION}: required; "
            "or turn placement on, which pins it to a clique instead"
        )
    else:
        message = f"our required pod affinity ties it to a {names.PARTITION_LABEL} that no bound Pod has, nor it itself"
        remedy = "it was probably copied from another Pod: create it again without that affinity"
    return case.say(Code.AFFINITY_CONFLICT, message, remedy)


def _peers(case: Case) -> list[FullPod]:
    """The bound Pods that match all the terms of the Pod's required affinity.

    Only the Pod's own namespace is searched. Our term selects in no other, and a gang's Pods are in one.
    """
    return [pod for pod in case.contents.pods if pod.spec.node_name and _matches_all(pod, case)]


def _matches_all(pod: Pod, case: Case) -> bool:
    home = case.snapshot.namespaces.get(pod.metadata.namespace)
    for term in case.pod.attracted_by:
        if term.namespaces or term.namespace_selector:
            listed = pod.metadata.namespace in (term.namespaces or ())
            if not (listed or selects(term.namespace_selector, (home.labels if home else None) or {})):
                return False
        if not selects(term.label_selector, pod.metadata.labels or {}):
            return False
    return True
