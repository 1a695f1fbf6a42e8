"""Which Pods belong in one clique, how strongly, and who chooses that clique."""

import hashlib
from enum import StrEnum
from typing import NamedTuple

from nvlink_webhook.errors import Error
from nvlink_webhook.model import names
from nvlink_webhook.model.notices import quoted
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.workloads import registry
from nvlink_webhook.workloads.interface import Size

INTENT_RULE = "use preferred, required or any"
_LONGEST_NAME = 200


class Intent(StrEnum):
    """The values of the annotation nvlink-webhook.io/clique."""

    PREFERRED = "preferred"
    REQUIRED = "required"
    ANY = "any"


class IntentError(Error):
    pass


class Belonging(NamedTuple):
    """A Pod's place in a gang."""

    gang: str
    """Such as job/train or lws/llama/1. It is unique within the namespace."""
    intent: Intent
    part: str
    """An index or a group can join the Pods of several owners. Each owner's are one part, with a size of its own."""
    size: Size
    """The number of GPU Pods in this part."""
    ours_to_place: bool
    """False if the gang spans cliques on purpose, or if someone else chooses its clique."""


def intent_of(pod: Pod) -> Intent:
    value = pod.metadata.annotation(names.CLIQUE_ANNOTATION)
    if value is None:
        return Intent.PREFERRED
    try:
        return Intent(value)
    except ValueError:
        raise IntentError(f"annotation {names.CLIQUE_ANNOTATION} is {quoted(value)}") from None


def belonging_of(pod: Pod, gpus: int, policy: Policy) -> Belonging | None:
    """The gang of a Pod with this many GPUs, whatever the domain scope. None for a Pod that works alone."""
    metadata = pod.metadata
    stated = metadata.annotation(names.CLIQUE_ANNOTATION)
    # An annotation can be changed after admission, so a bad value counts as none.
    intent = Intent(stated) if stated in tuple(Intent) else Intent.PREFERRED
    index, group = metadata.annotation(names.INDEX_ANNOTATION), metadata.annotation(names.GROUP_ANNOTATION)
    own_gang, membership = registry.gang_of(metadata, policy.gang_labels), registry.membership_of(metadata)
    topology = registry.topology_of(pod)
    part = "/".join((own_gang.kind, *own_gang.parts)) if own_gang else ""
    size = membership.size

    if index:
        gang, intent = f"index/{index}", Intent.REQUIRED
    elif group not in (None, names.AUTO_GROUP, names.NO_GROUP):
        gang = f"group/{group}"
    elif own_gang is None or (
        membership.may_be_independent and gpus < policy.gpus_per_node and not (stated or group == names.AUTO_GROUP)
    ):
        return None
    else:
        gang = part
        if topology and topology.unit and intent is not Intent.REQUIRED:
            gang, size = "/".join((part, *topology.unit)), None
    if own_gang and own_gang.kind == "gang":  # the labels may cut across the operator's gangs, whose size is then wrong
        size = None
    if not part and (owner := metadata.controller):
        part = f"{owner.kind}/{owner.name}"

    chosen_elsewhere = topology is not None or pod.spec.scheduler_name not in ("", "default-scheduler")
    ours_to_place = intent is not Intent.ANY and not chosen_elsewhere and not _names_its_clique(pod)
    return Belonging(_shortened(gang), intent, _shortened(part), size, ours_to_place)


def _names_its_clique(pod: Pod) -> bool:
    if names.CLIQUE_LABEL in (pod.spec.node_selector or ()):
        return True
    affinity = pod.spec.affinity.node_affinity if pod.spec.affinity else None
    selector = affinity.required_during_scheduling_ignored_during_execution if affinity else None
    return any(
        each.key == names.CLIQUE_LABEL and each.operator == "In"
        for term in (selector and selector.node_selector_terms) or ()
        for each in term.match_expressions or ()
    )


def _shortened(name: str) -> str:
    """An annotation can be very long, and the reconciler keeps this name for each Pod."""
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[:_LONGEST_NAME]}-{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:12]}"
