"""Kubeflow's MPIJob. The launcher and the workers are one gang. A PyTorchJob's Pods have the same label."""

from collections.abc import Iterator

from nvlink_webhook.model.objects import Metadata
from nvlink_webhook.workloads.fields import at, pod_from
from nvlink_webhook.workloads.interface import (
    GangRule,
    Membership,
    Operator,
    Owned,
    Submitted,
    Workload,
)
from nvlink_webhook.workloads.ties import tie_of

NAME_LABEL = "training.kubeflow.org/job-name"


def _read(job: Submitted) -> Iterator[Workload]:
    owner = (job.manifest["apiVersion"], job.manifest["kind"], job.name)
    for role, replicas in (at(job.spec, "mpiReplicaSpecs", dict) | at(job.spec, "pytorchReplicaSpecs", dict)).items():
        pod = pod_from(at(replicas, "template", dict), {NAME_LABEL: job.name}, owner)
        yield Workload(pod, role, at(replicas, "replicas", int, 1))


def _membership(pod: Metadata) -> Membership | None:
    """An MPIJob's launcher belongs to a Job, so the owner does not always show the kind."""
    name, owner = pod.label(NAME_LABEL), pod.controller
    if not name:
        return None
    if owner and owner.kind == "PyTorchJob":
        return Membership(Owned("kubeflow.org/v1", "pytorchjobs", name, tie=tie_of(pod)))
    if owner and owner.group == "kubeflow.org" and owner.kind != "MPIJob":
        return Membership()  # a TFJob, say, has the same label, and an MPIJob of its name would be another job
    is_first_version = owner is not None and owner.api_version == "kubeflow.org/v1"
    version = "kubeflow.org/v1" if is_first_version else "kubeflow.org/v2beta1"
    return Membership(Owned(version, "mpijobs", name, tie=tie_of(pod)))


OPERATOR = Operator(
    gang=GangRule("mpi", (NAME_LABEL,)),
    readers={("kubeflow.org", "MPIJob"): _read, ("kubeflow.org", "PyTorchJob"): _read},
    launcher_passes_environment=True,
    membership=_membership,
    owner_resources=(("kubeflow.org", "mpijobs"), ("kubeflow.org", "pytorchjobs")),
)
