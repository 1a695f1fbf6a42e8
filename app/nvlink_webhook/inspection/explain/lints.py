"""The known mistakes in a workload's manifest that the webhook cannot see in a Pod."""

from collections.abc import Iterator, Mapping
from typing import Any

from nvlink_webhook.model import names
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.notices import Notice
from nvlink_webhook.model.objects import Manifest, Object, View
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.offline import manifests
from nvlink_webhook.policy.decision import Decision, Reason
from nvlink_webhook.workloads.interface import Workload

MNNVL = "NCCL_MNNVL_ENABLE"

_UNDO = {
    Reason.OPTED_OUT: f"set {names.OPT_OUT_FLAG} to false, or move it to a namespace of its own",
    Reason.GROUP_NONE: "remove its `none` annotation",
    Reason.SUB_NODE: f"annotate its Pod template {names.GROUP_ANNOTATION}: auto",
}


class _Reference(View, frozen=True):
    name: str = ""
    key: str = ""


class _ValueSource(View, frozen=True):
    config_map_key_ref: _Reference = _Reference()


class _Variable(View, frozen=True):
    name: str = ""
    value: Any = None
    value_from: _ValueSource = _ValueSource()


class _EnvSource(View, frozen=True):
    config_map_ref: _Reference = _Reference()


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
    for key in (names.INDEX_ANNOTATION, names.GROUP_ANNOTATION, names.CLIQUE_ANNOTATION):
        if pod.metadata.annotation(key) is not None:
            continue
        if any(each.annotation(key) is not None for each in wrappers):
            message = f"the annotation {key} is on the owner, and never reaches its Pods"
            yield Notice(Code.ANNOTATION_ON_OWNER, message, "move it to the Pod template's metadata")
        elif any(each.label(key) is not None for each in (*wrappers, pod.metadata)):
            yield Notice(
                Code.ANNOTATION_AS_LABEL, f"{key} is a label here, and is ignored", "make it an annotation of the Pod"
            )


def lost_nvlink(
    workload: Workload, decision: Decision, config_maps: Mapping[str, Manifest], *, spans_nodes: bool
) -> Iterator[Notice]:
    """Warn of a workload that needs NVLink between nodes but gets no channel.

    `config_maps` holds the data of each ConfigMap by its name, since a variable can come from one.
    """
    if (remedy := _UNDO.get(decision.reason)) is None:
        return
    spec = manifests.view(workload.pod, _Pod, "its Pod template").spec
    if any(_enables_mnnvl(each, config_maps) for each in spec.containers + spec.init_containers):
        yield Notice(Code.OPT_OUT_WITH_MNNVL, f"it sets {MNNVL}=1 but gets no IMEX channel, so NCCL will fail", remedy)
    elif spans_nodes:
        message = "it spans nodes but gets no IMEX channel, so it has no NVLink between them"
        yield Notice(Code.OPT_OUT_MULTI_NODE, message, remedy)


def _enables_mnnvl(container: _Container, config_maps: Mapping[str, Manifest]) -> bool:
    """As in Kubernetes, `env` overrides `envFrom`, and a later entry overrides an earlier one."""
    values = [config_maps.get(each.config_map_ref.name, {}).get(MNNVL) for each in container.env_from]
    for variable in container.env:
        if variable.name == MNNVL:
            reference = variable.value_from.config_map_key_ref
            values.append(config_maps.get(reference.name, {}).get(reference.key, variable.value))
    last = next((each for each in reversed(values) if each is not None), None)
    return str(last) == "1" or any(f"{MNNVL}=1" in str(word) for word in container.command + container.args)
