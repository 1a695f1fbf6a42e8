"""Volcano's Job. All its tasks are one gang, which Volcano's own scheduler places."""

from collections.abc import Iterator

from nvlink_webhook.model.objects import Metadata
from nvlink_webhook.workloads._ordinals import Ordinal, ordinal_in
from nvlink_webhook.workloads.fields import at, pod_from
from nvlink_webhook.workloads.interface import GangRule, Operator, Submitted, Workload

NAME_LABEL = "volcano.sh/job-name"
_TASK, _INDEX = "volcano.sh/task-spec", "volcano.sh/task-index"


def _read(job: Submitted) -> Iterator[Workload]:
    owner = (job.manifest["apiVersion"], "Job", job.name)
    for number, task in enumerate(at(job.spec, "tasks", list)):
        role = at(task, "name", str) or f"default{number}"
        marks = {
            NAME_LABEL: job.name,
            _TASK: role,
            _INDEX: "0",
            "volcano.sh/queue-name": at(job.spec, "queue", str) or "default",
        }
        pod = pod_from(at(task, "template", dict), marks, owner, marks, f"{job.name}-{role}-0")
        scheduler = at(pod, "spec.schedulerName", str) or at(job.spec, "schedulerName", str) or "volcano"
        pod["spec"] = pod["spec"] | {"schedulerName": scheduler}
        yield Workload(pod, role, at(task, "replicas", int, 1))


def _ordinal(pod: Metadata) -> Ordinal | None:
    return ordinal_in(pod.annotation(_INDEX), pod.annotation(_TASK) or "")


OPERATOR = Operator(
    gang=GangRule("volcano", (NAME_LABEL,), row="volcano", last_resort=True),
    readers={("batch.volcano.sh", "Job"): _read},
    ordinal=_ordinal,
)
