"""The Pods that a manifest will lead to, with the labels that its controller will give them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from nvlink_webhook.inspection.views import NAMED_ITS_NODE
from nvlink_webhook.policy import groups, names
from nvlink_webhook.policy.documents import DocumentError
from nvlink_webhook.policy.manifests import Manifest, section

_PER_REPLICA = "for replica 0; each replica has its own"
_GENERATED = "the real name depends on one that is generated later"


@dataclass(frozen=True)
class Workload:
    pod: Manifest
    role: str = ""
    replicas: int = 1
    """How many of these Pods are in one gang."""
    gang: str = ""
    """An object's roles work together where this is the same."""
    may_be_independent: bool = False
    """The kind runs gangs and unrelated replicas alike. Pods that each fill a node are then taken for a gang."""
    wrappers: tuple[Manifest, ...] = ()
    """The objects around the Pod template, whose annotations never reach the Pod."""
    domain_note: str | None = None
    hypothetical: bool = False
    assumed_scheduled: bool = False


def workloads_in(manifest: Manifest, gpus_per_node: int) -> list[Workload] | None:
    """None for a kind that we do not know."""
    group, kind = str(manifest.get("apiVersion", "")).rpartition("/")[0], manifest.get("kind")
    name = _at(manifest, "metadata.name", str) or _at(manifest, "metadata.generateName", str)
    if not manifest.get("apiVersion") and holds_containers(manifest):
        raise DocumentError("it has no apiVersion")
    if (group, kind) == ("", "Pod"):
        return [_as_created(manifest)]
    if (group, kind) == ("nvidia.com", "DynamoGraphDeploymentRequest"):
        return list(_dynamo_request(name, gpus_per_node))
    if reader := _READERS.get((group, str(kind))):
        return [
            replace(each, wrappers=(manifest, *each.wrappers)) for each in reader(name, _at(manifest, "spec", dict))
        ]
    return None


def holds_containers(value: object) -> bool:
    if isinstance(value, dict):
        single = (section(value, key) for key in ("container", "mainContainer", "script"))
        if isinstance(value.get("containers"), list) or any("image" in each for each in single):
            return True
        value = list(value.values())
    return isinstance(value, list) and any(map(holds_containers, value))


def _as_created(pod: Manifest) -> Workload:
    """A Pod saved from a cluster has a nodeName either way. Only managedFields tell whether it set that itself."""
    spec, managed = dict(_at(pod, "spec", dict)), _at(pod, "metadata.managedFields", list)
    if not (_at(pod, "status.phase", str) and spec.pop("nodeName", None)) or NAMED_ITS_NODE in str(managed):
        return Workload(pod)
    return Workload(pod | {"spec": spec}, assumed_scheduled=not managed)


def _at(value: object, path: str, kind: type, default: object = None) -> Any:
    """The field at a dotted path; where it is absent or null, the default or an empty value."""
    for key in path.split("."):
        if not isinstance(value, dict):
            raise DocumentError(f"expected a mapping with the field {key}")
        if (value := value.get(key)) is None:
            return kind() if default is None else default
    if not isinstance(value, kind):
        raise DocumentError(f"{path} must be of type {kind.__name__}")
    return value


def _pod(template: object, labels: dict[str, str] | None = None, owner: tuple[str, str] | None = None) -> Manifest:
    metadata = {
        "labels": _at(template, "metadata.labels", dict) | (labels or {}),
        "annotations": _at(template, "metadata.annotations", dict),
        "ownerReferences": [{"kind": owner[0], "name": owner[1], "controller": True}] if owner else [],
    }
    return {"metadata": {key: value for key, value in metadata.items() if value}, "spec": _at(template, "spec", dict)}


def _replicated(kind: str) -> "Reader":
    def read(name: str, spec: Manifest) -> Iterator[Workload]:
        pod = _pod(_at(spec, "template", dict), owner=(kind, name))
        grouped = _at(pod, "metadata.annotations", dict).get(names.GROUP_ANNOTATION, groups.NONE) != groups.NONE
        replicas = _at(spec, "replicas", int, 1) if grouped or kind == "StatefulSet" else 1
        yield Workload(pod, replicas=replicas, may_be_independent=not grouped)

    return read


def _job(name: str, spec: Manifest) -> Iterator[Workload]:
    pod = _pod(_at(spec, "template", dict), {names.JOB_LABEL: name}, ("Job", name))
    indexed = spec.get("completionMode") == "Indexed"
    yield Workload(pod, replicas=_at(spec, "parallelism", int, 1), may_be_independent=not indexed)


def _cron_job(name: str, spec: Manifest) -> Iterator[Workload]:
    for job in _job(f"{name}-0", _at(spec, "jobTemplate.spec", dict)):
        yield replace(job, wrappers=(_at(spec, "jobTemplate", dict),), domain_note=_GENERATED)


def _leader_worker_set(name: str, spec: Manifest) -> Iterator[Workload]:
    group = _at(spec, "leaderWorkerTemplate", dict)
    labels, size = {names.LWS_LABEL: name, names.LWS_GROUP_LABEL: "0"}, _at(group, "size", int, 1)
    if leader := _at(group, "leaderTemplate", dict):
        yield Workload(_pod(leader, labels), "leader", domain_note=_PER_REPLICA)
        size -= 1
    yield Workload(_pod(_at(group, "workerTemplate", dict), labels), "worker", size, domain_note=_PER_REPLICA)


def _job_set(name: str, spec: Manifest) -> Iterator[Workload]:
    for job in _at(spec, "replicatedJobs", list):
        pod = _pod(_at(job, "template.spec.template", dict), {names.JOB_SET_LABEL: name})
        size = _at(job, "replicas", int, 1) * _at(job, "template.spec.parallelism", int, 1)
        yield Workload(pod, _at(job, "name", str), size, wrappers=(_at(job, "template", dict),))


def _mpi_job(name: str, spec: Manifest) -> Iterator[Workload]:
    for role, replicas in _at(spec, "mpiReplicaSpecs", dict).items():
        pod = _pod(_at(replicas, "template", dict), {names.MPI_JOB_LABEL: name})
        yield Workload(pod, role, _at(replicas, "replicas", int, 1))


def _ray_cluster(name: str, spec: Manifest) -> Iterator[Workload]:
    labels = {names.RAY_LABEL: name}
    yield Workload(_pod(_at(spec, "headGroupSpec.template", dict), labels), "head")
    for group in _at(spec, "workerGroupSpecs", list):
        role, hosts = _at(group, "groupName", str), _at(group, "numOfHosts", int, 1)
        replica = {names.RAY_REPLICA_LABEL: f"{role}-xxxxx"} if hosts > 1 else {}
        pod = _pod(_at(group, "template", dict), labels | replica)
        if replica:
            yield Workload(pod, role, hosts, gang=role, domain_note=_GENERATED)
        else:
            yield Workload(pod, role, _at(group, "replicas", int, 1), may_be_independent=True)


def _pod_clique_set(name: str, spec: Manifest) -> Iterator[Workload]:
    labels = {names.PART_OF_LABEL: name, names.GROVE_REPLICA_LABEL: "0"}
    for clique in _at(spec, "template.cliques", list):
        pod = _pod({"metadata": clique, "spec": _at(clique, "spec.podSpec", dict)}, labels)
        yield Workload(pod, _at(clique, "name", str), _at(clique, "spec.replicas", int, 1), domain_note=_PER_REPLICA)


def _dynamo_graph(name: str, spec: Manifest) -> Iterator[Workload]:
    """v1alpha1 has `services`, in a shape of Dynamo's own; v1beta1 has `components`, with Pod templates."""
    parts = [(role, each, _dynamo_template(each)) for role, each in _at(spec, "services", dict).items()]
    parts += [(_at(each, "name", str), each, _at(each, "podTemplate", dict)) for each in _at(spec, "components", list)]
    for role, part, template in parts:
        metadata = {
            field: _at(spec, field, dict) | _at(part, field, dict) | _at(template, f"metadata.{field}", dict)
            for field in ("labels", "annotations")
        }
        pod_spec = _at(template, "spec", dict)
        main, *rest = _at(pod_spec, "containers", list) or [{"name": "main"}]
        env = [*_at(spec, "envs", list), *_at(spec, "env", list), *_at(part, "envs", list), *_at(main, "env", list)]
        containers = [main | {"env": env} if env else main, *rest]
        pod = _pod({"metadata": metadata, "spec": pod_spec | {"containers": containers}}, {names.DYNAMO_LABEL: name})
        nodes = _at(part, "multinode.nodeCount", int, 1)
        yield Workload(pod, role, nodes, domain_note="unless Dynamo runs it on Grove")


def _dynamo_template(service: Manifest) -> Manifest:
    spec = dict(_at(service, "extraPodSpec", dict))
    resources = dict(_at(spec, "mainContainer.resources", dict))
    for field in ("requests", "limits"):
        own = _at(service, f"resources.{field}", dict)
        gpus = {_at(own, "gpuType", str) or "nvidia.com/gpu": own["gpu"]} if own.get("gpu") else {}
        if amounts := gpus | _at(own, "custom", dict) | _at(resources, field, dict):
            resources[field] = amounts
    if claims := _at(service, "resources.claims", list):
        resources["claims"] = claims
    main = {"name": "main", **_at(spec, "mainContainer", dict), "resources": resources}
    spec.pop("mainContainer", None)
    spec["containers"] = [main, *_at(spec, "containers", list)]
    return {"metadata": _at(service, "extraPodMetadata", dict), "spec": spec}


def _dynamo_request(name: str, gpus_per_node: int) -> Iterator[Workload]:
    """It has no Pods itself, and their sizes are chosen by profiling. So show one of each kind."""
    kinds = {"profiler or frontend": 0, "whole-node worker": gpus_per_node}
    if gpus_per_node > 1:
        kinds["1-GPU worker"] = 1
    for role, gpus in kinds.items():
        container = {"name": "main", "resources": {"limits": {"nvidia.com/gpu": gpus}} if gpus else {}}
        pod = _pod({"spec": {"containers": [container]}}, {names.DYNAMO_LABEL: name})
        size = 2 if gpus == gpus_per_node else 1
        yield Workload(pod, f"later: {role}", size, gang=role, domain_note=_GENERATED, hypothetical=True)


Reader = Callable[[str, Manifest], Iterator[Workload]]

_READERS: dict[tuple[str, str], Reader] = {
    ("apps", "Deployment"): _replicated("ReplicaSet"),
    ("apps", "ReplicaSet"): _replicated("ReplicaSet"),
    ("apps", "StatefulSet"): _replicated("StatefulSet"),
    ("apps", "DaemonSet"): _replicated("DaemonSet"),
    ("batch", "Job"): _job,
    ("batch", "CronJob"): _cron_job,
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): _leader_worker_set,
    ("jobset.x-k8s.io", "JobSet"): _job_set,
    ("kubeflow.org", "MPIJob"): _mpi_job,
    ("ray.io", "RayCluster"): _ray_cluster,
    ("grove.io", "PodCliqueSet"): _pod_clique_set,
    ("nvidia.com", "DynamoGraphDeployment"): _dynamo_graph,
}
