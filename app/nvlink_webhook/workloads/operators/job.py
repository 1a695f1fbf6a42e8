"""Kubernetes' Job and CronJob. A Job's Pods are one gang."""

from collections.abc import Iterator
from dataclasses import replace

from nvlink_webhook.model.objects import Manifest, Metadata
from nvlink_webhook.workloads._ordinals import Ordinal, ordinal_in
from nvlink_webhook.workloads.builtin import JOB_INDEX, JOB_LABEL, job_pod
from nvlink_webhook.workloads.fields import at
from nvlink_webhook.workloads.interface import (
    GENERATED,
    GangRule,
    Membership,
    Method,
    Operator,
    Owned,
    Restart,
    Submitted,
    Workload,
)

NAME_LABEL = JOB_LABEL


def _pods_of(name: str, spec: Manifest, succeeded: int = 0) -> Workload:
    """The Job's Pod template and number of Pods. A Job runs no more Pods at once than it has completions left."""
    indexed = spec.get("completionMode") == "Indexed"
    pod = job_pod(name, at(spec, "template", dict), indexed=indexed)
    parallelism = at(spec, "parallelism", int, 1)
    replicas = min(parallelism, at(spec, "completions", int, parallelism + succeeded) - succeeded)
    return Workload(pod, replicas=replicas, may_be_independent=not indexed)


def _read_job(job: Submitted) -> Iterator[Workload]:
    yield _pods_of(job.name, job.spec, at(job.manifest, "status.succeeded", int))


def _read_cron_job(cron: Submitted) -> Iterator[Workload]:
    pods = _pods_of(f"{cron.name}-0", at(cron.spec, "jobTemplate.spec", dict))
    yield replace(pods, wrappers=(at(cron.spec, "jobTemplate", dict),), domain_note=GENERATED)


def _restart(pod: Metadata) -> Restart | None:
    """Suspend and resume the Job. Deleting its Pods would count against its backoffLimit, and could fail it."""
    owner = pod.controller
    if owner is None or (owner.group, owner.kind) != ("batch", "Job"):
        return None
    return Restart(f"job/{owner.name}", Method.SUSPEND, owner.uid)


def _membership(pod: Metadata) -> Membership | None:
    name = pod.label(NAME_LABEL)
    if not name:
        return None
    return Membership(Owned("batch/v1", "jobs", name), may_be_independent=pod.annotation(JOB_INDEX) is None)


def _ordinal(pod: Metadata) -> Ordinal | None:
    return ordinal_in(pod.annotation(JOB_INDEX) or pod.label(JOB_INDEX), pod.label(NAME_LABEL) or "")


OPERATOR = Operator(
    gang=GangRule("job", (NAME_LABEL,)),
    readers={("batch", "Job"): _read_job, ("batch", "CronJob"): _read_cron_job},
    restart=_restart,
    restart_resources=(("batch/v1", "jobs"),),
    membership=_membership,
    ordinal=_ordinal,
    owner_resources=(("batch", "jobs"),),
)
