"""Kubeflow's MPIJob. The launcher and the workers are one gang. A PyTorchJob's Pods have the same label."""

from collections.abc import Iterator

from nvlink_webhook.workloads.fields import at, pod_from
from nvlink_webhook.workloads.interface import (
    GangRule,
    Operator,
    Submitted,
    Workload,
)

NAME_LABEL = "training.kubeflow.org/job-name"


def _read(job: Submitted) -> Iterator[Workload]:
    for role, replicas in at(job.spec, "mpiReplicaSpecs", dict).items():
        pod = pod_from(at(replicas, "template", dict), {NAME_LABEL: job.name})
        yield Workload(pod, role, at(replicas, "replicas", int, 1))


OPERATOR = Operator(
    gang=GangRule("mpi", (NAME_LABEL,)),
    readers={("kubeflow.org", "MPIJob"): _read},
    launcher_passes_environment=True,
)
