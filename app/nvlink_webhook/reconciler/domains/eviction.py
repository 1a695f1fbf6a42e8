"""`--on-opt-out evict`: which Pods to evict from a domain whose namespace has opted out.

An evicted Pod's replacement may claim again, if its template names the channel or another webhook adds it. Evicting
replacements would never end. So an annotation on the domain records the creation time of the newest Pod that may be
evicted, which also holds across restarts of the reconciler.
"""

from collections.abc import Callable

from nvlink_webhook.model import names
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.notices import some
from nvlink_webhook.model.objects import ComputeDomain
from nvlink_webhook.reconciler.domains.actions import Action, Event, Evict, Mark, Subject
from nvlink_webhook.reconciler.domains.observed import Claimant

NOBODY = "1970-01-01T00:00:00Z"
"""A time before any Pod, so that none is evicted.

It is recorded on a domain that is created during an opt-out. Its Pods may have claimed in spite of the opt-out, and
their replacements would too.
"""


def plan_evictions(
    domain: ComputeDomain, pods: list[Claimant], grace: float, has_waited: Callable[[str, float], bool]
) -> tuple[list[Action], list[Event]]:
    about = Subject.of(domain)
    if not has_waited(f"{about.uid}/opt-out", grace):
        return [], []
    until = domain.metadata.annotation(names.EVICT_UNTIL_ANNOTATION)
    if until is None:
        return [Mark(about, "annotations", names.EVICT_UNTIL_ANNOTATION, max(pod.created for pod in pods))], []
    # Creation times are in whole seconds. Wait one, so that no replacement can have the recorded time.
    if not has_waited(f"{about.uid}/recorded", 1):
        return [], []

    reports = []
    if later := [pod.name for pod in pods if pod.created > until]:
        message = (
            f"Pod(s) {some(later)} or their ComputeDomain {about.name} are newer than the opt-out, so they are not "
            "evicted; restart them, and if they claim again, look at their template and at other webhooks"
        )
        reports.append(Event(about, Code.CLAIMED_AFTER_OPT_OUT, message, warning=True))
    doomed = [pod for pod in pods if pod.created <= until and pod.has_controller and not pod.terminating]
    return [Evict(Subject.pod(pod), about.name) for pod in doomed], reports
