"""The sizes that a Pod states itself: of its gang, and of the segments into which that is cut."""

from collections.abc import Iterator

from nvlink_webhook.model import names
from nvlink_webhook.model._annotations import GANG_SIZE_ANNOTATION, SEGMENT_ANNOTATION
from nvlink_webhook.model._findings import Finding, warning
from nvlink_webhook.model._text import quoted
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.objects import Metadata
from nvlink_webhook.policy._decision import Decision, Reason, deny
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.workloads._questions import ordinal_of
from nvlink_webhook.workloads.fields import count_in

_RULE = 'use a whole number of Pods, from "1" up'


def stated_size(pod: Metadata, policy: Policy) -> int | None:
    """The size of its gang by the Pod's annotation, or else by the first of --gang-size-labels that holds one."""
    values = (pod.annotation(GANG_SIZE_ANNOTATION), *map(pod.label, policy.gang_size_labels))
    return next(filter(None, map(count_in, values)), None)


def segment_size(pod: Metadata) -> int | None:
    """An annotation can be changed after admission, so one that would have been refused counts as none."""
    return None if pod.annotation(names.INDEX_ANNOTATION) else count_in(pod.annotation(SEGMENT_ANNOTATION)) or None


def refusal(pod: Metadata) -> Decision | None:
    """The denial of a GPU Pod whose annotations for sizes cannot be followed."""
    gang, segment = GANG_SIZE_ANNOTATION, SEGMENT_ANNOTATION
    if (value := pod.annotation(gang)) is not None and not count_in(value):
        return deny(Reason.INVALID_GANG_SIZE, f"annotation {gang} is {quoted(value)}", _RULE)
    if (value := pod.annotation(segment)) is None:
        return None
    if not count_in(value):
        return deny(Reason.INVALID_SEGMENT, f"annotation {segment} is {quoted(value)}", _RULE)
    if pod.annotation(names.INDEX_ANNOTATION):
        message = f"annotation {segment} lets its gang span cliques, and {names.INDEX_ANNOTATION} ties it to one"
        return deny(Reason.INVALID_SEGMENT, message, "remove one of them")
    if not has_an_ordinal(pod):
        message = f"annotation {segment} cuts a gang by its Pods' ordinals, and this Pod has none"
        remedy = "use an owner that numbers its Pods, such as a Job with completionMode: Indexed, or remove it"
        return deny(Reason.INVALID_SEGMENT, message, remedy)
    return None


def has_an_ordinal(pod: Metadata) -> bool:
    ordinal = ordinal_of(pod)
    return ordinal is not None and ordinal.number is not None


def unusable_labels(pod: Metadata, policy: Policy) -> Iterator[Finding]:
    """Warn of a label of --gang-size-labels that holds no size. Another operator has set it, so the Pod is admitted."""
    for key in policy.gang_size_labels:
        if (value := pod.label(key)) is not None and not count_in(value):
            message = f"label {key} is {quoted(value)}, so it gives this Pod's gang no size"
            yield warning(Code.INVALID_GANG_SIZE, message, f"{_RULE}, or take it out of --gang-size-labels")
