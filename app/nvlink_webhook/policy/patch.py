"""The JSONPatch that gives a Pod its placement. On its own result it is empty."""

from collections.abc import Iterator, Set
from typing import Any

from msgspec import Struct

from nvlink_webhook.policy import names
from nvlink_webhook.policy.objects import NO_METADATA
from nvlink_webhook.policy.pod import NodeAffinity, Pod, PodAffinity, PodAffinityTerm, Requirement

Operation = dict[str, Any]

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_LABEL_PATH = "/metadata/labels/" + names.PARTITION_LABEL.replace("/", "~1")
_IN_A_CLIQUE = {"key": names.CLIQUE_LABEL, "operator": "Exists"}
_CLIQUE_SELECTOR = {"nodeSelectorTerms": [{"matchExpressions": [_IN_A_CLIQUE]}]}


class ChannelClaim(Struct, frozen=True):
    name: str
    template: str
    containers: Set[str]


class Placement(Struct, frozen=True):
    partition: str
    required: bool
    """Whether the Pods of the partition must share a clique, or only prefer to."""
    claim: ChannelClaim | None


def operations(pod: Pod, placement: Placement) -> tuple[Operation, ...]:
    claim = _claim(pod, placement.claim) if placement.claim else ()
    return (*claim, *_label(pod, placement.partition), *_affinity(pod, placement))


def _add(path: str, value: object) -> Operation:
    return {"op": "add", "path": path, "value": value}


def _append(path: str, present: object, value: object) -> Operation:
    """`add` also replaces, so one operation serves for a list that is absent, null or empty."""
    return _add(f"{path}/-", value) if present else _add(path, [value])


def _claim(pod: Pod, claim: ChannelClaim) -> Iterator[Operation]:
    spec = pod.spec
    if not spec.resource_claims or all(each.name != claim.name for each in spec.resource_claims):
        entry = {"name": claim.name, "resourceClaimTemplateName": claim.template}
        yield _append("/spec/resourceClaims", spec.resource_claims, entry)
    for field, containers in (("initContainers", spec.init_containers), ("containers", spec.containers)):
        for number, container in enumerate(containers or ()):
            # A GPU container always has `resources`, but its name may repeat in a Pod not yet validated.
            if container.name in claim.containers and container.resources:
                used = container.resources.claims
                if not used or all(each.name != claim.name for each in used):
                    yield _append(f"/spec/{field}/{number}/resources/claims", used, {"name": claim.name})


def _label(pod: Pod, partition: str) -> Iterator[Operation]:
    if pod.metadata is NO_METADATA:
        yield _add("/metadata", {"labels": {names.PARTITION_LABEL: partition}})
    elif not pod.metadata.labels:
        yield _add("/metadata/labels", {names.PARTITION_LABEL: partition})
    elif pod.metadata.labels.get(names.PARTITION_LABEL) != partition:
        yield _add(_LABEL_PATH, partition)


def _affinity(pod: Pod, placement: Placement) -> Iterator[Operation]:
    affinity = pod.spec.affinity
    kind, term = _partition_term(placement)
    if affinity is None:
        yield _add("/spec/affinity", {"nodeAffinity": {_REQUIRED: _CLIQUE_SELECTOR}, "podAffinity": {kind: [term]}})
        return
    yield from _node_affinity(affinity.node_affinity)
    if affinity.pod_affinity is None:
        yield _add("/spec/affinity/podAffinity", {kind: [term]})
        return
    former = pod.metadata.label(names.PARTITION_LABEL)
    if former and former != placement.partition:
        yield from _without_terms_for(affinity.pod_affinity, former)
    terms = _terms(affinity.pod_affinity, placement.required)
    if not any(_selects(existing, placement.partition) for existing in terms):
        yield _append(f"/spec/affinity/podAffinity/{kind}", terms, term)


def _without_terms_for(affinity: PodAffinity, partition: str) -> Iterator[Operation]:
    """A Pod copied from another namespace still seeks the partition that it is leaving, and would never find it."""
    for kind in (_REQUIRED, _PREFERRED):
        for number, term in reversed(list(enumerate(_terms(affinity, kind == _REQUIRED)))):
            if _selects(term, partition):
                yield {"op": "remove", "path": f"/spec/affinity/podAffinity/{kind}/{number}"}


def _node_affinity(affinity: NodeAffinity | None) -> Iterator[Operation]:
    path = "/spec/affinity/nodeAffinity"
    if affinity is None:
        yield _add(path, {_REQUIRED: _CLIQUE_SELECTOR})
        return
    selector = affinity.required_during_scheduling_ignored_during_execution
    if selector is None:
        yield _add(f"{path}/{_REQUIRED}", _CLIQUE_SELECTOR)
        return
    # Terms are ORed, so a term of our own would let the Pod onto nodes that it had ruled out.
    for number, term in enumerate(selector.node_selector_terms or ()):
        expressions = term.match_expressions or ()
        if not expressions and not term.match_fields:
            continue  # an empty term matches no node; with our requirement it would match many
        if not any(each.key == names.CLIQUE_LABEL and each.operator == "Exists" for each in expressions):
            yield _append(f"{path}/{_REQUIRED}/nodeSelectorTerms/{number}/matchExpressions", expressions, _IN_A_CLIQUE)


def _partition_term(placement: Placement) -> tuple[str, dict[str, Any]]:
    expressions = [
        {"key": names.PARTITION_LABEL, "operator": "Exists"},
        {"key": names.PARTITION_LABEL, "operator": "In", "values": [placement.partition]},
    ]
    term = {"labelSelector": {"matchExpressions": expressions}, "topologyKey": names.CLIQUE_LABEL}
    return (_REQUIRED, term) if placement.required else (_PREFERRED, {"weight": 100, "podAffinityTerm": term})


def _terms(affinity: PodAffinity, required: bool) -> tuple[PodAffinityTerm, ...]:
    if required:
        return affinity.required_during_scheduling_ignored_during_execution or ()
    weighted = affinity.preferred_during_scheduling_ignored_during_execution or ()
    return tuple(each.pod_affinity_term for each in weighted)


def _selects(term: PodAffinityTerm, partition: str) -> bool:
    if term.topology_key != names.CLIQUE_LABEL or term.label_selector is None:
        return False
    return Requirement(names.PARTITION_LABEL, "In", (partition,)) in (term.label_selector.match_expressions or ())
