"""JobSet, which also runs Kubeflow's TrainJobs. All its Jobs are one gang."""

from collections.abc import Iterator

from nvlink_webhook.model.objects import Metadata
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.workloads.fields import at, pod_from
from nvlink_webhook.workloads.interface import (
    GangRule,
    Membership,
    Operator,
    Owned,
    Submitted,
    Topology,
    Workload,
)

NAME_LABEL = "jobset.sigs.k8s.io/jobset-name"
ROLE_LABEL = "jobset.sigs.k8s.io/replicatedjob-name"
JOB_INDEX_LABEL = "jobset.sigs.k8s.io/job-index"
TOPOLOGY_ANNOTATION = "alpha.jobset.sigs.k8s.io/exclusive-topology"


def _read(job_set: Submitted) -> Iterator[Workload]:
    for job in at(job_set.spec, "replicatedJobs", list):
        pod = pod_from(at(job, "template.spec.template", dict), {NAME_LABEL: job_set.name})
        size = at(job, "replicas", int, 1) * at(job, "template.spec.parallelism", int, 1)
        yield Workload(pod, at(job, "name", str), size, wrappers=(at(job, "template", dict),))


def _membership(pod: Metadata) -> Membership | None:
    name = pod.label(NAME_LABEL)
    return Membership(Owned("jobset.x-k8s.io/v1alpha2", "jobsets", name)) if name else None


def _topology(pod: Pod) -> Topology | None:
    """Exclusive topology gives each Job a place of its own."""
    metadata = pod.metadata
    if not metadata.annotation(TOPOLOGY_ANNOTATION):
        return None
    return Topology((metadata.label(ROLE_LABEL) or "", metadata.label(JOB_INDEX_LABEL) or ""))


OPERATOR = Operator(
    gang=GangRule("jobset", (NAME_LABEL,)),
    readers={("jobset.x-k8s.io", "JobSet"): _read},
    membership=_membership,
    topology=_topology,
    owner_resources=(("jobset.x-k8s.io", "jobsets"),),
)
