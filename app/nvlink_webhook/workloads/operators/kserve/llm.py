"""The Pods of an LLMInferenceService. Its prefill and its decode are each a Deployment or a LeaderWorkerSet."""

from collections.abc import Iterator
from dataclasses import replace

from nvlink_webhook.model import names
from nvlink_webhook.model.objects import Manifest
from nvlink_webhook.workloads.children import read_child
from nvlink_webhook.workloads.fields import at, merged
from nvlink_webhook.workloads.interface import Reference, ReferenceSource, Submitted, Workload

NAME_LABEL = "app.kubernetes.io/name"
PART_OF_LABEL = "app.kubernetes.io/part-of"
COMPONENT_LABEL = "app.kubernetes.io/component"
ROLE_LABEL = "llm-d.ai/role"
PART_OF = "llminferenceservice"
_PRESET = {"containers": [{"name": "main"}]}
"""The preset over which KServe lays each Pod spec. It has this container, and asks for no GPUs."""
_DRA_PREFIX = "serving.kserve.io/exp-dra-"


def references(service: Submitted) -> list[Reference]:
    version, kind = service.manifest["apiVersion"], "LLMInferenceServiceConfig"
    sources = (ReferenceSource(version, kind), ReferenceSource(version, kind, "kserve"))
    return [Reference(at(each, "name", str), sources) for each in at(service.spec, "baseRefs", list)]


def read(service: Submitted) -> Iterator[Workload]:
    """The service's Pod templates. A later base overrides an earlier one, and the service overrides them all."""
    spec: Manifest = {}
    for reference in references(service):
        spec = merged(spec, at(service.referenced.get(reference, {}), "spec", dict))
    spec = merged(spec, service.spec)
    if spec.get("prefill") is None:
        yield from _read_half(service, spec, "both")
    else:
        yield from _read_half(service, spec, "decode")
        yield from _read_half(service, at(spec, "prefill", dict), "prefill")


def _read_half(service: Submitted, half: Manifest, role: str) -> Iterator[Workload]:
    suffix = "-prefill" if role == "prefill" else ""
    passed_on = {
        "labels": _with_prefix(service, "labels", "kueue.x-k8s.io"),
        "annotations": _with_prefix(service, "annotations", "kueue.x-k8s.io", "leaderworkerset.sigs.k8s.io"),
    }

    def template(field: str, component: str, *, serves: bool) -> Manifest:
        labels = {NAME_LABEL: service.name, PART_OF_LABEL: PART_OF}
        labels[COMPONENT_LABEL] = f"{PART_OF}-workload{component}{suffix}"
        if serves:
            labels |= {"kserve.io/component": "workload", ROLE_LABEL: role}
        own = {"labels": labels | at(half, "labels", dict), "annotations": at(half, "annotations", dict)}
        return {"metadata": merged(passed_on, own), "spec": _pod_spec(service, at(half, field, dict))}

    spec = {"replicas": at(half, "replicas", int, 1)}
    if half.get("worker") is None:
        spec["template"] = template("template", "", serves=True)
        found = read_child(service, "Deployment", f"{service.name}-kserve{suffix}", spec, passed_on)
    else:
        parallelism = at(half, "parallelism", dict)
        has_leader = half.get("template") is not None or _is_data_parallel(parallelism)  # that preset has a leader
        group = {"size": _size(parallelism), "workerTemplate": template("worker", "-worker", serves=not has_leader)}
        if has_leader:
            group["leaderTemplate"] = template("template", "-leader", serves=True)
        spec["leaderWorkerTemplate"] = group
        name = f"{service.name}-kserve-mn{suffix}"
        found = read_child(service, "LeaderWorkerSet", name, spec, passed_on)
    for each in found:
        yield replace(each, role=each.role if role == "both" else f"{role} {each.role}".strip(), gang=role)


def _with_prefix(service: Submitted, field: str, *prefixes: str) -> Manifest:
    own = at(service.manifest, f"metadata.{field}", dict)
    return {key: value for key, value in own.items() if key.startswith(prefixes)}


def _pod_spec(service: Submitted, own: Manifest) -> Manifest:
    """The Pod spec `own`, laid over KServe's preset.

    Annotations can ask KServe to claim devices. Their class's extended resource stands in for that claim here.
    """
    spec: Manifest = merged(_PRESET, own)
    annotations = at(service.manifest, "metadata.annotations", dict)
    if device_class := annotations.get(f"{_DRA_PREFIX}device-class"):
        count = annotations.get(f"{_DRA_PREFIX}device-count", 1)
        name = annotations.get(f"{_DRA_PREFIX}container-name") or "main"
        limits = {f"{names.DEVICE_CLASS_RESOURCE_PREFIX}{device_class}": count}
        spec = merged(spec, {"containers": [{"name": name, "resources": {"limits": limits}}]})
    return spec


def _is_data_parallel(parallelism: Manifest) -> bool:
    return bool(at(parallelism, "data", int) > 0 or at(parallelism, "dataLocal", int) > 0)


def _size(parallelism: Manifest) -> int:
    """The number of Pods in one group. Tensor parallelism stays inside a Pod."""
    if _is_data_parallel(parallelism):
        return int(max(1, at(parallelism, "data", int, 1) // max(1, at(parallelism, "dataLocal", int, 1))))
    return int(max(1, at(parallelism, "pipeline", int, 1)))
