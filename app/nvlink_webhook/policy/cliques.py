"""Which Pods belong in one clique, how strongly, and who chooses that clique."""

from enum import StrEnum
from typing import NamedTuple

from nvlink_webhook.errors import Error
from nvlink_webhook.model import names
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.notices import Notice, quoted
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.workloads import registry
from nvlink_webhook.workloads.interface import Size
from nvlink_webhook.workloads.ties import shortened, tie_of

INTENT_RULE = "use preferred, required or any"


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
    is_unit: bool = False
    """The gang is one of the units into which an operator's topology cuts a larger one."""
    in_a_set: bool = False
    """The gang is a set of prefill and decode replicas. Nothing declares its size, so each part is placed by itself."""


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
    said_to_be_a_gang = (
        stated in (Intent.PREFERRED, Intent.REQUIRED) or metadata.annotation(names.GROUP_ANNOTATION) == names.AUTO_GROUP
    )
    own_gang, membership = registry.gang_of(metadata, policy.gang_labels), registry.membership_of(metadata)
    topology, tie = registry.topology_of(pod), tie_of(metadata)
    whole_set = None if tie else registry.set_of(metadata, policy.gang_labels, policy.extra_gangs)
    if own_gang is None and whole_set is None:
        # A Pod with a tie has a gang already, and a size from a row that is off would change its affinity.
        found = registry.last_resort_of(metadata, policy.extra_gangs)
        if found := found or (None if tie else registry.last_resort_of(metadata, registry.EXTRA_GANGS)):
            own_gang, membership = found
    part = "/".join((own_gang.kind, *own_gang.parts)) if own_gang else ""
    size, is_unit, in_a_set = membership.size, False, False

    if gang := tie:
        if metadata.annotation(names.INDEX_ANNOTATION):
            intent = Intent.REQUIRED
    elif whole_set and (topology is None or intent is Intent.REQUIRED):  # a topology speaks of each replica
        gang, in_a_set = shortened("/".join((whole_set.kind, *whole_set.parts))), True
    elif own_gang is None or (membership.may_be_independent and gpus < policy.gpus_per_node and not said_to_be_a_gang):
        return None
    elif topology and topology.unit and intent is not Intent.REQUIRED:
        gang, size, is_unit = shortened("/".join((part, *topology.unit))), None, True
    else:
        gang = shortened(part)
    if own_gang and own_gang.kind == "gang":  # the labels may cut across the operator's gangs, whose size is then wrong
        size = None
    if not part and (owner := metadata.controller):
        part = f"{owner.kind}/{owner.name}"

    chosen_elsewhere = topology is not None or pod.spec.has_other_scheduler
    ours_to_place = intent is not Intent.ANY and not chosen_elsewhere and not _names_its_clique(pod)
    return Belonging(gang, intent, shortened(part), size, ours_to_place, is_unit, in_a_set)


def unmet_requirement(pod: Pod, gpus: int, policy: Policy) -> tuple[Notice, ...]:
    """Warn of `required` on a gang whose row is off, and which gets no pin.

    Such a gang has the namespace's partition, so required affinity would tie it to every other Pod there.
    """
    off = registry.off_row_for(pod.metadata, policy.extra_gangs, policy.gang_labels)
    if off is None or belonging_of(pod, gpus, policy) is None:
        return ()
    message = (
        f"{names.CLIQUE_ANNOTATION}: required does not keep this gang in one clique, as it has no domain of its own"
    )
    remedy = f"annotate its Pods {names.GROUP_ANNOTATION}: NAME, or add {off.row} to --extra-gangs"
    return (Notice(Code.REQUIRED_WITHOUT_GANG, message, remedy),)


def has_own_required_affinity(pod: Pod) -> bool:
    """Another Pod satisfies required pod affinity only if it matches every term, so ours can conflict with these."""
    affinity = pod.spec.affinity.pod_affinity if pod.spec.affinity else None
    for term in (affinity and affinity.required_during_scheduling_ignored_during_execution) or ():
        expressions = (term.label_selector and term.label_selector.match_expressions) or ()
        if all(each.key != names.PARTITION_LABEL for each in expressions):
            return True
    return False


def _names_its_clique(pod: Pod) -> bool:
    if names.CLIQUE_LABEL in (pod.spec.node_selector or ()):
        return True
    return any(
        each.key == names.CLIQUE_LABEL and each.operator == "In"
        for term in pod.spec.node_terms or ()
        for each in term.match_expressions or ()
    )
