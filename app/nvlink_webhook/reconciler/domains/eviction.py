"""`--on-opt-out evict`: which Pods to evict from a domain whose namespace has opted out.

An evicted Pod's replacement may claim again, if its template names the channel or another webhook adds it. Evicting
replacements would never end. So an annotation on the domain records the creation time of the newest Pod that may be
evicted, which also holds across restarts of the reconciler. It is removed only once the opt-out has been over for a
while, because `kubectl replace --force` and some GitOps syncs delete a config and then create it again.
"""

from collections.abc import Callable

from nvlink_webhook.config.resolution import WorkloadConfig
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.model import names
from nvlink_webhook.model._events import Event, Subject
from nvlink_webhook.model._findings import warning
from nvlink_webhook.model._text import some
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.objects import ComputeDomain
from nvlink_webhook.reconciler.domains.actions import Action, Evict, Mark

NOBODY = "1970-01-01T00:00:00Z"
"""A time before any Pod, so that none is evicted.

It is recorded on a domain that is created during an opt-out. Its Pods may have claimed in spite of the opt-out, and
their replacements would too.
"""

OVER_WHEN_FALSE = 10.0
"""The fewest seconds for which the flag must be false to end an opt-out.

While the config that opts out is away, another that it had hidden may say false.
"""
OVER_WHEN_UNSET = 300.0
"""The fewest seconds for which the flag must be unset to end an opt-out. It looks so while its config is away."""


def plan_end_of_opt_out(
    domain: ComputeDomain, config: WorkloadConfig, grace: float, has_waited: Callable[[str, float], bool]
) -> list[Action]:
    """Remove the annotation once the opt-out is really over, so that the next one evicts again."""
    if config.opted_out or config.error or not domain.metadata.annotation(names.EVICT_UNTIL_ANNOTATION):
        return []
    about = Subject.of(domain)
    if config.flag(names.OPT_OUT_FLAG) is False:
        is_over = has_waited(f"{about.uid}/false", max(grace, OVER_WHEN_FALSE))
    else:
        is_over = has_waited(f"{about.uid}/unset", max(grace, OVER_WHEN_UNSET))
    return [Mark(about, "annotations", names.EVICT_UNTIL_ANNOTATION, None)] if is_over else []


def plan_evictions(
    domain: ComputeDomain, pods: list[PodRecord], grace: float, has_waited: Callable[[str, float], bool]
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
        reports.append(Event(about, warning(Code.CLAIMED_AFTER_OPT_OUT, message)))
    doomed = [pod for pod in pods if pod.created <= until and pod.owner and not pod.terminating]
    return [Evict(Subject.pod(pod), about.name) for pod in doomed], reports
