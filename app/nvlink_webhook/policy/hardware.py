"""Whether a Pod's own selectors keep it to nodes that have no NVLink to other nodes."""

import fnmatch
import re
from collections.abc import Callable

from nvlink_webhook.model import names
from nvlink_webhook.model.pod import NodeSelectorTerm, Pod, Requirement
from nvlink_webhook.policy.settings import Policy

_GPU_MODEL_LABELS = (
    "nvidia.com/gpu.product",
    "nvidia.com/gpu.family",
    "cloud.google.com/gke-accelerator",
    "eks.amazonaws.com/instance-gpu-name",
    "karpenter.k8s.aws/instance-gpu-name",
    "karpenter.azure.com/sku-gpu-name",
)
_OTHER_GPU = re.compile(
    r"\b(a10g?|a30|a40|a100|a800|h20|h100|h200|h800|b200|b300|l4|l20|l40s?|t4|v100|rtx|volta|turing|ampere|ada|hopper)\b",
    re.IGNORECASE,
)
"""Models and families that come in servers of their own. An unknown one may be newer than this list, and so passes."""
_OUTSIDE_CLIQUES = Requirement(names.CLIQUE_LABEL, "DoesNotExist")

_Test = Callable[[str, str | None], bool]
"""A test of a node label's key and value. None stands for any value."""


def is_for_other_nodes(pod: Pod, policy: Policy) -> bool:
    """Whether the Pod rules out nodes in a clique, or selects nodes that the administrator says have no NVLink."""

    def is_named(key: str, value: str | None) -> bool:
        for selector in policy.non_nvlink_selectors:
            wanted, has_value, pattern = selector.partition("=")
            if key == wanted and (not has_value or (value is not None and fnmatch.fnmatchcase(value, pattern))):
                return True
        return False

    terms = _terms(pod)
    if terms and all(_OUTSIDE_CLIQUES in _without_values(term) for term in terms):
        return True
    return bool(policy.non_nvlink_selectors and _confining_label(pod, is_named))


def other_gpus_selected(pod: Pod) -> str | None:
    """The label, as KEY=VALUE, by which the Pod asks for a model of GPU that is not built into NVLink racks."""
    return _confining_label(pod, _names_another_gpu)


def _names_another_gpu(key: str, value: str | None) -> bool:
    if key.endswith("/instance-gpu-name") and value in ("b200", "b300"):  # AWS may name a GB200's GPU so too
        return False
    return key in _GPU_MODEL_LABELS and bool(_OTHER_GPU.search(value or ""))


def _confining_label(pod: Pod, test: _Test) -> str | None:
    """One of the labels that pass `test`, if every node that the Pod may use must have such a label."""
    for key, value in (pod.spec.node_selector or {}).items():
        if test(key, value):
            return f"{key}={value}"
    found = [_required_by(term, test) for term in _terms(pod)]
    return found[0] if found and all(found) else None


def _required_by(term: NodeSelectorTerm, test: _Test) -> str | None:
    for each in term.match_expressions or ():
        if each.operator == "Exists" and test(each.key, None):
            return each.key
        if each.operator == "In" and each.values and all(test(each.key, value) for value in each.values):
            return f"{each.key}={each.values[0]}"
    return None


def _without_values(term: NodeSelectorTerm) -> list[Requirement]:
    return [Requirement(each.key, each.operator) for each in term.match_expressions or ()]


def _terms(pod: Pod) -> list[NodeSelectorTerm]:
    """The terms of the Pod's required node affinity, without the empty ones, which match no node."""
    return [term for term in pod.spec.node_terms or () if term.match_expressions or term.match_fields]
