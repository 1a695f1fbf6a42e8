"""Kubeflow's TrainJob. It runs as a JobSet of the same name, made from the template in the runtime that it names."""

from collections.abc import Iterator
from dataclasses import replace

from nvlink_webhook.model.objects import Manifest, Metadata
from nvlink_webhook.workloads.children import read_child
from nvlink_webhook.workloads.fields import at, fields_among, merged
from nvlink_webhook.workloads.interface import (
    Method,
    Operator,
    Reference,
    ReferenceSource,
    Restart,
    Submitted,
    Workload,
)

_GROUP = "trainer.kubeflow.org"
_VERSION = f"{_GROUP}/v1alpha1"
_STEP_LABEL = f"{_GROUP}/trainjob-ancestor-step"
_NODE = "node"
"""The name of the container that trains, and of its replicated job."""

_BARE_JOB = {
    "metadata": {"labels": {_STEP_LABEL: "trainer"}},
    "spec": {"template": {"spec": {"containers": [{"name": _NODE}]}}},
}
_BARE_RUNTIME = {"spec": {"template": {"spec": {"replicatedJobs": [{"name": _NODE, "template": _BARE_JOB}]}}}}
"""Stands in for a runtime that cannot be found. It adds nothing to what the TrainJob says."""


def _references(job: Submitted) -> list[Reference]:
    kind = at(job.spec, "runtimeRef.kind", str) or "ClusterTrainingRuntime"
    source = ReferenceSource(_VERSION, kind, "" if kind == "TrainingRuntime" else None)
    return [Reference(at(job.spec, "runtimeRef.name", str), (source,))]


def _read(job: Submitted) -> Iterator[Workload]:
    runtime = job.referenced.get(_references(job)[0], _BARE_RUNTIME)
    template = at(runtime, "spec.template", dict)
    known = [at(each, "name", str) for each in at(template, "spec.replicatedJobs", list)]
    for patch in _patches(job.spec):
        template = merged(template, patch)
    trainer, policy = at(job.spec, "trainer", dict), at(runtime, "spec.mlPolicy", dict)
    jobs = [
        _with_trainer(each, trainer, policy)
        for each in at(template, "spec.replicatedJobs", list)
        if at(each, "name", str) in known
    ]
    for each in read_child(job, "JobSet", job.name, {"replicatedJobs": jobs}, at(template, "metadata", dict)):
        yield replace(each, wrappers=(*each.wrappers, runtime))


def _patches(spec: Manifest) -> Iterator[Manifest]:
    """The TrainJob's changes to the runtime's template. Releases before `runtimePatches` had the other fields."""
    yield {"metadata": fields_among(spec, "labels", "annotations")}
    oldest = [
        {
            "targetJobs": at(each, "targetJobs", list),
            "spec": {key: value for key, value in each.items() if key != "targetJobs"},
        }
        for each in at(spec, "podSpecOverrides", list)
    ]
    for override in (*oldest, *at(spec, "podTemplateOverrides", list)):
        change = {"spec": {"template": fields_among(override, "metadata", "spec")}}
        targets = [at(each, "name", str) for each in at(override, "targetJobs", list)]
        yield {"spec": {"replicatedJobs": [{"name": name, "template": change} for name in targets]}}
    for patch in at(spec, "runtimePatches", list):
        yield at(patch, "trainingRuntimeSpec.template", dict)


def _with_trainer(job: Manifest, trainer: Manifest, policy: Manifest) -> Manifest:
    """A replicated job with the TrainJob's size, resources and environment, if it is one that trains.

    Under MPI the launcher is the trainer, and the job named `node` has the workers.
    """
    is_trainer = at(job, "template.metadata.labels", dict).get(_STEP_LABEL) == "trainer"
    is_mpi, launcher_trains = "mpi" in policy, at(policy, "mpi.runLauncherAsNode", bool)
    is_mpi_worker = is_mpi and at(job, "name", str) == _NODE
    container: Manifest = {}
    if is_trainer:
        container = fields_among(trainer, "image", "command", "args")
    if is_trainer or (is_mpi_worker and launcher_trains):
        container |= {"env": at(trainer, "env", list) or None, "resources": at(trainer, "resourcesPerNode", dict)}

    spec: Manifest = {}
    if any(at(each, "name", str) == _NODE for each in at(job, "template.spec.template.spec.containers", list)):
        changes = {key: value for key, value in container.items() if value}
        spec["template"] = {"spec": {"containers": [{"name": _NODE, **changes}]}}
    nodes = at(trainer, "numNodes", int)
    if is_mpi_worker and nodes:
        spec |= dict.fromkeys(("parallelism", "completions"), max(nodes - 1, 1) if launcher_trains else nodes)
    elif is_trainer:
        own = at(policy, "numNodes", int, 1)
        spec |= dict.fromkeys(("parallelism", "completions"), own if is_mpi else nodes or own)
    changed: Manifest = merged(job, {"template": {"spec": spec}})
    return changed | {"replicas": 1} if is_trainer else changed


def _overrule(restart: Restart, _pod: Metadata, owner: Metadata) -> Restart:
    """The restart, changed to suspend the TrainJob if one made the JobSet.

    Its controller would resume a suspended JobSet. Only that JobSet, and no Pod, shows that a TrainJob made it.
    """
    parent = owner.controller
    if parent is None or (parent.group, parent.kind) != (_GROUP, "TrainJob"):
        return restart
    return Restart(f"trainjob/{parent.name}", Method.SUSPEND, parent.uid)


OPERATOR = Operator(
    readers={(_GROUP, "TrainJob"): _read},
    references={(_GROUP, "TrainJob"): _references},
    blueprints=((_GROUP, "TrainingRuntime"), (_GROUP, "ClusterTrainingRuntime")),
    overrule=_overrule,
    restart_resources=((_VERSION, "trainjobs"),),
)
