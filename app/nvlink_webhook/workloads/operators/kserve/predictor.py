"""The Pods of an InferenceService. Each component is a Deployment, and a predictor's workers are another."""

from collections.abc import Iterator
from dataclasses import replace

from nvlink_webhook.model.objects import Manifest
from nvlink_webhook.workloads.children import read_child
from nvlink_webhook.workloads.fields import at, count_in, fields_among, merged
from nvlink_webhook.workloads.interface import Reference, ReferenceSource, Submitted, Workload

_MAIN, _WORKER = "kserve-container", "worker-container"
_GPU = "nvidia.com/gpu"
_POD_FIELDS = (
    "containers",
    "initContainers",
    "resourceClaims",
    "affinity",
    "nodeName",
    "nodeSelector",
    "tolerations",
    "schedulerName",
    "schedulingGates",
)
_CONTAINER_FIELDS = ("image", "command", "args", "env", "envFrom", "resources")
_SERVERS = (
    "model",
    "huggingface",
    "pytorch",
    "triton",
    "tensorflow",
    "onnx",
    "sklearn",
    "xgboost",
    "lightgbm",
    "paddle",
    "pmml",
    "art",
)
"""The fields of a component that describe its main container."""


def references(service: Submitted) -> list[Reference]:
    """The runtime that the predictor names. Without one, KServe picks by the model's format, which we do not follow."""
    name, version = at(service.spec, "predictor.model.runtime", str), "serving.kserve.io/v1alpha1"
    sources = (ReferenceSource(version, "ServingRuntime"), ReferenceSource(version, "ClusterServingRuntime", None))
    return [Reference(name, sources, essential=False)] if name else []


def read(service: Submitted) -> Iterator[Workload]:
    runtime = next(iter(service.referenced.values()), {})
    for role in ("predictor", "transformer", "explainer"):
        if component := at(service.spec, role, dict):
            yield from _read_component(service, role, component, runtime if role == "predictor" else {})


def _read_component(service: Submitted, role: str, component: Manifest, runtime: Manifest) -> Iterator[Workload]:
    base = at(runtime, "spec", dict)
    metadata = {
        field: at(base, field, dict) | at(service.manifest, f"metadata.{field}", dict) | at(component, field, dict)
        for field in ("labels", "annotations")
    }
    metadata["labels"] |= {"serving.kserve.io/inferenceservice": service.name, "component": role}

    def deployment(name: str, pod_spec: Manifest, replicas: int) -> Workload:
        spec = {"replicas": replicas, "template": {"metadata": metadata, "spec": pod_spec}}
        (workload,) = read_child(service, "Deployment", f"{service.name}-{name}", spec, metadata)
        return replace(workload, role=name, gang=role)

    head = merged(fields_among(base, *_POD_FIELDS), fields_among(component, *_POD_FIELDS))
    for server in _SERVERS:
        if component.get(server) is not None:
            main = {"name": _MAIN, **fields_among(at(component, server, dict), *_CONTAINER_FIELDS)}
            head["containers"] = merged(at(head, "containers", list), [main])
    if component.get("workerSpec") is None:
        yield deployment(role, head, max(1, at(component, "minReplicas", int, 1)))
        return

    workers = merged(at(base, "workerSpec", dict), at(component, "workerSpec", dict))
    container: Manifest = {}
    for each in at(workers, "containers", list):  # KServe makes one container of the runtime's and the service's
        container = merged(container, fields_among(each, *_CONTAINER_FIELDS))
    worker = fields_among(workers, *_POD_FIELDS) | {"containers": [container | {"name": _WORKER}]}
    backend = at(runtime, "metadata.annotations", dict).get("multinode/executor-backend")
    head_gpus, worker_gpus, count = _layout(workers, _gpus(head), _gpus(worker), by_pipeline=backend == "mp")
    together = [(role, head, head_gpus, 1), (f"{role}-worker", worker, worker_gpus, count)]
    for name, pod_spec, gpus, replicas in together:
        if replicas > 0:
            workload = deployment(name, _with_gpus(pod_spec, gpus), replicas)
            yield replace(workload, replicas=replicas, copies=1, may_be_independent=False)


def _layout(workers: Manifest, head: int, worker: int, *, by_pipeline: bool) -> tuple[int, int, int]:
    """The GPUs of the head and of a worker, and the number of workers. `head` and `worker` are the GPUs written."""
    tensor, pipeline = (max(1, at(workers, f"{each}ParallelSize", int, 1)) for each in ("tensor", "pipeline"))
    if by_pipeline:
        return tensor, tensor, pipeline - 1
    total = tensor * pipeline
    if not worker:  # each worker then gets one GPU
        return head or 1, 1, max(0, total - (head or 1))
    if total <= max(head, worker):
        return total, worker, 0
    count = (total - 1) // worker
    return head or total - count * worker, worker, count


def _gpus(pod_spec: Manifest) -> int:
    main: Manifest = next(iter(at(pod_spec, "containers", list)), {})
    amounts = at(main, "resources.limits", dict) | at(main, "resources.requests", dict)
    return count_in(str(amounts.get(_GPU))) or 0


def _with_gpus(pod_spec: Manifest, gpus: int) -> Manifest:
    main, *rest = at(pod_spec, "containers", list) or [{"name": _MAIN}]
    resources = {"limits": {_GPU: gpus}, "requests": {_GPU: gpus}}
    return pod_spec | {"containers": [merged(main, {"resources": resources}), *rest]}
