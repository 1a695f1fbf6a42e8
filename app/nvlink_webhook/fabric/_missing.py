"""The Pods that a gang's owner declares and has not made."""

from nvlink_webhook.fabric._gangs import Gang
from nvlink_webhook.fabric._inquiry import Failure, FailuresIn, Fault, Inquiry
from nvlink_webhook.model._findings import warning
from nvlink_webhook.model.codes import Code

OVERDUE = 600.0
"""Seconds without a new or newly bound Pod after which a gang that lacks Pods no longer counts as starting."""
_LONGEST_BACKOFF = 1200.0
"""Seconds within which a controller that still lacks a Pod tries again."""
_MISSING = ("", "missing")


def refused_pods(gang: Gang, inquiry: Inquiry) -> Fault | None:
    """The fault of a gang whose owner tries to create more Pods, and fails.

    Without such a failure, the lack may be intended. An owner can wait for each Pod to be ready, and Pods can end.
    Where we do not know the gang's size, a recent failure is all that shows the lack.
    """
    is_unsized = gang.size is None and any(pod.owner for pod in gang.pods)
    if not (is_unsized or (gang.missing and inquiry.has_lasted(_MISSING, gang.changed))):
        return None
    if not inquiry.has_passed(gang.changed + inquiry.settle):
        return None
    failures = inquiry.ask(FailuresIn(gang.everyone[0].namespace)) or ()
    recent = (each for each in failures if not is_unsized or inquiry.now < each.at + _LONGEST_BACKOFF)
    if (failure := next((each for each in recent if _explains(each, gang)), None)) is None:
        return None
    idle = f", so it holds {gang.bound_gpus} GPUs idle" if gang.bound else ""
    message = f"{_lack(gang)}{idle}; {failure.kind} {failure.name} says: {failure.message}"
    remedy = "remove that cause, such as a quota, or make the gang smaller"
    return Fault(warning(Code.GANG_INCOMPLETE, message, remedy), has_lasted=True)


def has_stopped_growing(gang: Gang, inquiry: Inquiry) -> bool:
    """Whether Pods have long been missing although all the others have their nodes. If so, the inquiry gets a note."""
    since = max(gang.changed, inquiry.doubts.get(_MISSING, 0))
    if not (gang.missing and all(pod.prepared for pod in gang.pods) and inquiry.has_passed(since + OVERDUE)):
        return False
    message = f"{_lack(gang)}, its newest is over {OVERDUE / 60:g} minutes old, and no Event that we can read says why"
    inquiry.note(warning(Code.GANG_INCOMPLETE, message, "check whether its owner waits for a Pod to be ready"))
    return True


def _lack(gang: Gang) -> str:
    return f"{gang.missing} of its {gang.due} Pods do not exist" if gang.missing else "some of its Pods do not exist"


def _explains(failure: Failure, gang: Gang) -> bool:
    """Whether an object that makes the gang's Pods has failed since the last of them was made.

    That object may have no Pod yet. A LeaderWorkerSet names the StatefulSet of a group's workers after its leader, and
    an owner that makes its Pods through other objects, as a JobSet does, begins their names with its own.
    """
    controllers = {pod.owner.name for pod in gang.everyone if pod.owner}
    above = tuple({owned.name for _, owned in gang.owners} - controllers)
    is_its_own = (
        failure.name in (*controllers, *above)
        or failure.name.startswith(tuple(f"{name}-" for name in above))
        or any(failure.name == pod.name for pod in gang.everyone)
    )
    # Timestamps are whole seconds, and a controller sends its Pods in batches, of which some may fail first.
    return is_its_own and failure.at >= gang.last_created - 1
