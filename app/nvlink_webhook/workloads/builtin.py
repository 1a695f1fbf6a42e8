"""What Kubernetes' own controllers put on the Pods of a Job or a StatefulSet. Many operators are built on those."""

from nvlink_webhook.model.objects import Manifest
from nvlink_webhook.workloads.fields import pod_from
from nvlink_webhook.workloads.interface import PLACEHOLDER

JOB_LABEL = "batch.kubernetes.io/job-name"
JOB_INDEX = "batch.kubernetes.io/job-completion-index"
JOB_UID_LABELS = ("batch.kubernetes.io/controller-uid", "controller-uid")
POD_NAME_LABEL = "statefulset.kubernetes.io/pod-name"
POD_INDEX_LABEL = "apps.kubernetes.io/pod-index"


def job_pod(name: str, template: Manifest, *, indexed: bool) -> Manifest:
    """The first Pod of a Job with this name. An index is both a label and an annotation."""
    index = {JOB_INDEX: "0"} if indexed else {}
    labels = {JOB_LABEL: name, "job-name": name, **dict.fromkeys(JOB_UID_LABELS, PLACEHOLDER), **index}
    return pod_from(template, labels, ("batch/v1", "Job", name), index, f"{name}-0-" if indexed else f"{name}-")


def ordinal_labels(stateful_set: str, ordinal: int) -> dict[str, str]:
    """The labels that a StatefulSet gives one of its Pods."""
    return {
        POD_NAME_LABEL: f"{stateful_set}-{ordinal}",
        POD_INDEX_LABEL: str(ordinal),
        "controller-revision-hash": f"{stateful_set}-{PLACEHOLDER}",
    }
