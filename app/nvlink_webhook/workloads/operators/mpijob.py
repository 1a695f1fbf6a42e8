"""Kubeflow's MPIJob. The launcher and the workers are one gang. A PyTorchJob's Pods have the same label."""

from collections.abc import Iterator

from nvlink_webhook.model.objects import Manifest, Metadata
from nvlink_webhook.workloads._ordinals import Ordinal, ordinal_in
from nvlink_webhook.workloads._ties import tie_of
from nvlink_webhook.workloads.builtin import job_pod
from nvlink_webhook.workloads.fields import at, pod_from
from nvlink_webhook.workloads.interface import (
    GangRule,
    Membership,
    Method,
    Operator,
    Owned,
    Restart,
    Submitted,
    Workload,
)

NAME_LABEL = "training.kubeflow.org/job-name"
_PREFIX = "training.kubeflow.org/"


def _read(job: Submitted) -> Iterator[Workload]:
    roles = at(job.spec, "mpiReplicaSpecs", dict) | at(job.spec, "pytorchReplicaSpecs", dict)
    for role, replicas in roles.items():
        is_mpi_worker = job.manifest["kind"] == "MPIJob" and role.lower() == "worker"
        pod = _first_pod(job, role.lower(), at(replicas, "template", dict))
        yield Workload(pod, role, at(replicas, "replicas", int, 0 if is_mpi_worker else 1))


def _first_pod(job: Submitted, role: str, template: Manifest) -> Manifest:
    version, kind = job.manifest["apiVersion"], job.manifest["kind"]
    labels = {NAME_LABEL: job.name}
    if kind == "MPIJob" and version != "kubeflow.org/v1":
        labels |= {f"{_PREFIX}operator-name": "mpi-operator", f"{_PREFIX}job-role": role}
        if role == "launcher":
            return job_pod(f"{job.name}-launcher", pod_from(template, labels), indexed=False)
        launcher_is_first = at(job.spec, "runLauncherAsWorker", bool)
        labels[f"{_PREFIX}replica-index"] = "1" if launcher_is_first else "0"
    else:
        labels |= {f"{_PREFIX}operator-name": f"{kind.lower()}-controller", f"{_PREFIX}replica-type": role}
        labels[f"{_PREFIX}replica-index"] = "0"
        if role in ("master", "launcher"):
            labels[f"{_PREFIX}job-role"] = "master"
    return pod_from(template, labels, (version, kind, job.name), name=f"{job.name}-{role}-0")


def _restart(pod: Metadata) -> Restart | None:
    """Suspend the whole job. A deleted worker would fail it, and a suspended launcher would be resumed."""
    name, owner = pod.label(NAME_LABEL), pod.controller
    if not name or owner is None or owner.group not in ("kubeflow.org", "batch"):
        return None
    kind, uid = ("mpijob", "") if owner.group == "batch" else (owner.kind.lower(), owner.uid)
    return Restart(f"{kind}.kubeflow.org/{name}", Method.SUSPEND, uid, "spec.runPolicy.suspend")


def _membership(pod: Metadata) -> Membership | None:
    """The membership with the MPIJob or PyTorchJob that declares the size.

    An MPIJob's launcher belongs to a Job, so the owner does not always show the kind.
    """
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


def _ordinal(pod: Metadata) -> Ordinal | None:
    """The roles make one sequence, in the order of their names. So a launcher or a master is first, as in the ranks."""
    role = pod.label(f"{_PREFIX}replica-type") or pod.label(f"{_PREFIX}job-role") or ""
    number = pod.label(f"{_PREFIX}replica-index") or ("0" if role == "launcher" else None)
    return ordinal_in(number, role=role) if pod.label(NAME_LABEL) else None


OPERATOR = Operator(
    gang=GangRule("mpi", (NAME_LABEL,)),
    readers={("kubeflow.org", "MPIJob"): _read, ("kubeflow.org", "PyTorchJob"): _read},
    launcher_passes_environment=True,
    restart=_restart,
    membership=_membership,
    ordinal=_ordinal,
    owner_resources=(("kubeflow.org", "mpijobs"), ("kubeflow.org", "pytorchjobs")),
)
