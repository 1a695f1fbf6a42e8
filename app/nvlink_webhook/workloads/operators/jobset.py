"""JobSet, which also runs Kubeflow's TrainJobs. All its Jobs are one gang."""

from collections.abc import Iterator

from nvlink_webhook.workloads.fields import at, pod_from
from nvlink_webhook.workloads.interface import (
    GangRule,
    Operator,
    Submitted,
    Workload,
)

NAME_LABEL = "jobset.sigs.k8s.io/jobset-name"


def _read(job_set: Submitted) -> Iterator[Workload]:
    for job in at(job_set.spec, "replicatedJobs", list):
        pod = pod_from(at(job, "template.spec.template", dict), {NAME_LABEL: job_set.name})
        size = at(job, "replicas", int, 1) * at(job, "template.spec.parallelism", int, 1)
        yield Workload(pod, at(job, "name", str), size, wrappers=(at(job, "template", dict),))


OPERATOR = Operator(gang=GangRule("jobset", (NAME_LABEL,)), readers={("jobset.x-k8s.io", "JobSet"): _read})
