"""The known mistakes in a workload's manifest that the webhook cannot see in a Pod."""

from collections.abc import Container, Iterator
from typing import Any

from nvlink_webhook.inspection.workloads import Workload
from nvlink_webhook.policy import manifests, names
from nvlink_webhook.policy.decision import Decision, Reason
from nvlink_webhook.policy.notices import Notice
from nvlink_webhook.policy.objects import Object, View
from nvlink_webhook.policy.pod import Pod

MNNVL = "NCCL_MNNVL_ENABLE"

_UNDO = {
    Reason.OPTED_OUT: f"set {names.OPT_OUT_FLAG} to false, or move it to a namespace of its own",
    Reason.GROUP_NONE: "remove its `none` annotation",
    Reason.SUB_NODE: f"annotate its Pod template {names.GROUP_ANNOTATION}: auto",
}


class _Variable(View, frozen=True):
    name: str = ""
    value: Any = None


class _EnvSource(View, frozen=True):
    config_map_ref: _Variable = _Variable()


class _Container(View, frozen=True):
    env: tuple[_Variable, ...] = ()
    env_from: tuple[_EnvSource, ...] = ()
    command: tuple[Any, ...] = ()
    args: tuple[Any, ...] = ()


class _Spec(View, frozen=True):
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()


class _Pod(View, frozen=True):
    spec: _Spec


def misplaced_annotations(workload: Workload, pod: Pod) -> Iterator[Notice]:
    wrappers = [manifests.view(each, Object).metadata for each in workload.wrappers]
    for key in (names.INDEX_ANNOTATION, names.GROUP_ANNOTATION):
        if pod.metadata.annotation(key) is not None:
            continue
        if any(each.annotation(key) is not None for each in wrappers):
            message = f"the annotation {key} is on the owner, and never reaches its Pods"
            yield Notice("AnnotationOnOwner", message, "move it to the Pod template's metadata")
        elif any(each.label(key) is not None for each in (*wrappers, pod.metadata)):
            yield Notice(
                "AnnotationAsLabel", f"{key} is a label here, and is ignored", "make it an annotation of the Pod"
            )


def lost_nvlink(
    workload: Workload, pod: Pod, gpus: int, decision: Decision, mnnvl_maps: Container[str]
) -> Iterator[Notice]:
    """`mnnvl_maps` names the ConfigMaps that turn multi-node NVLink on."""
    if decision.reason not in _UNDO:
        return
    remedy = _UNDO[decision.reason]
    spec = manifests.view(workload.pod, _Pod, "its Pod template").spec
    if any(_enables_mnnvl(each, mnnvl_maps) for each in spec.containers + spec.init_containers):
        yield Notice("OptOutWithMNNVL", f"it sets {MNNVL}=1 but gets no IMEX channel, so NCCL will fail", remedy)
    elif gpus and (workload.gang_size > 1 or pod.metadata.annotation(names.INDEX_ANNOTATION)):
        yield Notice(
            "OptOutMultiNode", "it spans nodes but gets no IMEX channel, so it has no NVLink between them", remedy
        )


def _enables_mnnvl(container: _Container, mnnvl_maps: Container[str]) -> bool:
    return (
        any(each.name == MNNVL and str(each.value) == "1" for each in container.env)
        or any(each.config_map_ref.name in mnnvl_maps for each in container.env_from)
        or any(f"{MNNVL}=1" in str(word) for word in container.command + container.args)
    )
