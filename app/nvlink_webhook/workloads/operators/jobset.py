"""JobSet, which also runs Kubeflow's TrainJobs. All its Jobs are one gang."""

from collections.abc import Iterator

from nvlink_webhook.model.objects import Metadata
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.workloads.fields import annotations_among, at, pod_from
from nvlink_webhook.workloads.interface import (
    GangRule,
    Membership,
    Operator,
    Owned,
    Submitted,
    Topology,
    Workload,
)
from nvlink_webhook.workloads.ties import tie_of

NAME_LABEL = "jobset.sigs.k8s.io/jobset-name"
ROLE_LABEL = "jobset.sigs.k8s.io/replicatedjob-name"
JOB_INDEX_LABEL = "jobset.sigs.k8s.io/job-index"
TOPOLOGY_ANNOTATION = "alpha.jobset.sigs.k8s.io/exclusive-topology"


def _read(job_set: Submitted) -> Iterator[Workload]:
    for job in at(job_set.spec, "replicatedJobs", list):
        role, template = at(job, "name", str), at(job, "template", dict)
        labels = {NAME_LABEL: job_set.name, ROLE_LABEL: role, JOB_INDEX_LABEL: "0"}
        annotations = annotations_among(job_set.manifest, TOPOLOGY_ANNOTATION)
        annotations |= annotations_among(template, TOPOLOGY_ANNOTATION)
        owner = ("batch/v1", "Job", f"{job_set.name}-{role}-0")
        pod = pod_from(at(template, "spec.template", dict), labels, owner, annotations)
        parallelism = at(template, "spec.parallelism", int, 1)
        per_job = min(parallelism, at(template, "spec.completions", int, parallelism))
        yield Workload(pod, role, at(job, "replicas", int, 1) * per_job, wrappers=(template,), per_unit=per_job)


def _membership(pod: Metadata) -> Membership | None:
    name = pod.label(NAME_LABEL)
    return Membership(Owned("jobset.x-k8s.io/v1alpha2", "jobsets", name, tie=tie_of(pod))) if name else None


def _topology(pod: Pod) -> Topology | None:
    """Exclusive topology gives each Job a place of its own."""
    metadata = pod.metadata
    within = metadata.annotation(TOPOLOGY_ANNOTATION)
    if not within:
        return None
    return Topology((metadata.label(ROLE_LABEL) or "", metadata.label(JOB_INDEX_LABEL) or ""), within, exclusive=True)


OPERATOR = Operator(
    gang=GangRule("jobset", (NAME_LABEL,)),
    readers={("jobset.x-k8s.io", "JobSet"): _read},
    membership=_membership,
    topology=_topology,
    owner_resources=(("jobset.x-k8s.io", "jobsets"),),
)
