"""Volcano's Job. All its tasks are one gang, which Volcano's own scheduler places."""

from collections.abc import Iterator

from nvlink_webhook.workloads.fields import at, pod_from
from nvlink_webhook.workloads.interface import GangRule, Operator, Submitted, Workload

NAME_LABEL = "volcano.sh/job-name"


def _read(job: Submitted) -> Iterator[Workload]:
    owner = (job.manifest["apiVersion"], "Job", job.name)
    for number, task in enumerate(at(job.spec, "tasks", list)):
        role = at(task, "name", str) or f"default{number}"
        marks = {
            NAME_LABEL: job.name,
            "volcano.sh/task-spec": role,
            "volcano.sh/task-index": "0",
            "volcano.sh/queue-name": at(job.spec, "queue", str) or "default",
        }
        pod = pod_from(at(task, "template", dict), marks, owner, marks, f"{job.name}-{role}-0")
        scheduler = at(pod, "spec.schedulerName", str) or at(job.spec, "schedulerName", str) or "volcano"
        pod["spec"] = pod["spec"] | {"schedulerName": scheduler}
        yield Workload(pod, role, at(task, "replicas", int, 1))


OPERATOR = Operator(
    gang=GangRule("volcano", (NAME_LABEL,), row="volcano", last_resort=True),
    readers={("batch.volcano.sh", "Job"): _read},
)
