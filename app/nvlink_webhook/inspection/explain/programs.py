"""What a Pod's variables and command lines say about its need for other nodes."""

import re
from collections.abc import Mapping, Set
from typing import Any

from nvlink_webhook.model.objects import Manifest, View
from nvlink_webhook.offline import manifests

MNNVL = "NCCL_MNNVL_ENABLE"

_ON = ("1", "y", "yes", "on", "true")
_ASKS_FOR_NVLINK = {
    MNNVL: ("NCCL", ("1",)),  # its default, 2, uses NVLink only where that works
    "UCX_CUDA_IPC_ENABLE_MNNVL": ("UCX", _ON),
    "NVSHMEM_DISABLE_MNNVL": ("NVSHMEM", ("0", "n", "no", "false")),
    "NVSHMEM_CUMEM_HANDLE_TYPE": ("NVSHMEM", ("fabric",)),
    "MC_FORCE_MNNVL": ("Mooncake", _ON),
    "SGLANG_MOONCAKE_CUSTOM_MEM_POOL": ("Mooncake", ("nvlink", "true")),
    "VLLM_DEEPEP_LOW_LATENCY_USE_MNNVL": ("DeepEP", _ON),
}
"""For each variable, the library that reads it, and the values that ask for NVLink between nodes."""

_NODE_VARIABLES = ("NNODES", "PET_NNODES", "NUM_NODES")
_NODE_OPTIONS = r"--nnodes|--num[-_]nodes|--num[-_]machines"
_SHARD_OPTIONS = (
    r"--tensor[-_]parallel[-_]size|--tp[-_]size|--?tp",
    r"--pipeline[-_]parallel[-_]size|--pp[-_]size|--?pp",
)
"""The options for tensor and pipeline parallelism. Their product is a model's shards, and each takes a GPU."""
_REPLICAS_OPTION = r"--data[-_]parallel[-_]size"
_ASSIGNMENT = re.compile(r"""(?<![\w$])([A-Z][A-Z_]{0,63}+)=["']?(\w+)""")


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
    name: str = ""
    env: tuple[_Variable, ...] = ()
    env_from: tuple[_EnvSource, ...] = ()
    command: tuple[Any, ...] = ()
    args: tuple[Any, ...] = ()


class _Spec(View, frozen=True):
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()


class _Pod(View, frozen=True):
    spec: _Spec


class Programs:
    """The variables and command lines of a Pod's containers: those that `only` names, or all if it is empty."""

    def __init__(self, pod: Manifest, config_maps: Mapping[str, Manifest], only: Set[str]) -> None:
        spec = manifests.view(pod, _Pod, "its Pod template").spec
        containers = [each for each in spec.containers + spec.init_containers if not only or each.name in only]
        self._lines = [" ".join(map(str, each.command + each.args)) for each in containers]
        self._variables = [
            _environment(container, config_maps) | dict(_ASSIGNMENT.findall(line))
            for container, line in zip(containers, self._lines, strict=True)
        ]

    def nvlink_setting(self) -> tuple[str, str] | None:
        """The first setting that asks for NVLink between nodes, as NAME=VALUE, and the library that reads it."""
        for variables in self._variables:
            for name, (library, values) in _ASKS_FOR_NVLINK.items():
                if variables.get(name, "").lower() in values:
                    return f"{name}={variables[name]}", library
        return None

    def need_other_nodes(self, gpus: int) -> bool:
        """Whether a program is told of several nodes, or of more shards than the Pod has GPUs."""
        for line, variables in zip(self._lines, self._variables, strict=True):
            nodes = [_option(_NODE_OPTIONS, line), *(_count(variables.get(name, "")) for name in _NODE_VARIABLES)]
            tensor, pipeline = (_option(each, line) for each in _SHARD_OPTIONS)
            replicas = _option(_REPLICAS_OPTION, line)
            here = _option(f"{_REPLICAS_OPTION}[-_]local", line, default=replicas)
            if max(nodes) > 1 or here < replicas or tensor * pipeline > max(1, gpus):
                return True
        return False


def _environment(container: _Container, config_maps: Mapping[str, Manifest]) -> dict[str, str]:
    """The container's variables. As in Kubernetes, `env` overrides `envFrom`, and a later entry an earlier one."""
    found: dict[str, object] = {}
    for source in container.env_from:
        found |= config_maps.get(source.config_map_ref.name, {})
    for variable in container.env:
        reference = variable.value_from.config_map_key_ref
        found[variable.name] = config_maps.get(reference.name, {}).get(reference.key, variable.value)
    return {name: str(value) for name, value in found.items() if value is not None}


def _option(names: str, line: str, default: int = 1) -> int:
    """The number that follows an option. Of torchrun's range MIN:MAX it is the largest."""
    match = re.search(rf"""(?<!\S)(?:{names})[= ]+["']?(?:\d{{1,9}}:)?(\d+)""", line)
    return _count(match[1]) if match else default


def _count(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 10 else 1
