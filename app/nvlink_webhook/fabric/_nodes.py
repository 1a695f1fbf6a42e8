"""The record that we keep of a Node."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass

from nvlink_webhook.fabric._matching import Constraints
from nvlink_webhook.fabric._needs import thousandths
from nvlink_webhook.fabric._tally import interned
from nvlink_webhook.model import names
from nvlink_webhook.model._taints import Taint, barring
from nvlink_webhook.model._timing import seconds
from nvlink_webhook.model.scheduling import Node
from nvlink_webhook.policy.gpus import units
from nvlink_webhook.policy.settings import Policy

_PASSING_TAINTS = "node.kubernetes.io/"
_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


@dataclass(frozen=True, slots=True)
class Host:
    """A Node, as far as it decides what can run there. A heartbeat changes none of it."""

    name: str
    clique: str | None
    labels: Mapping[str, str]
    allocatable: Mapping[str, int]
    """The node's allocatable resources, in thousandths."""
    taints: tuple[Taint, ...] = ()
    """The taints that keep Pods away for good."""
    passing_taints: tuple[Taint, ...] = ()
    """The taints that Kubernetes sets for a condition, such as memory pressure or a cordon."""
    usable: bool = True
    """Whether it is ready and has its clique label."""
    ready: bool = True
    plugin_gpus: tuple[str, ...] = ()
    """The GPU resources of which a device plugin offers any. There is none where DRA serves the GPUs."""
    domain_uid: str | None = None
    """The domain whose label it carries. NVIDIA's plugin sets that label while it has a channel prepared."""
    unready_since: float = 0

    @property
    def cordoned(self) -> bool:
        return _CORDON in self.passing_taints

    def is_built_like(self, other: "Host | None") -> bool:
        """Whether the two would take the same Pods if they were empty and in service."""
        fields = ("clique", "labels", "allocatable", "taints", "plugin_gpus")
        return other is not None and all(getattr(self, each) == getattr(other, each) for each in fields)

    def admits(self, constraints: Constraints) -> bool:
        """Whether a Pod's selectors and tolerations allow this node now."""
        return constraints.allow(self.name, self.labels, self.taints + self.passing_taints)


ELSEWHERE = Host("", None, {}, {}, usable=False)
"""Stands for any Node that has no clique, no allocatable GPUs and no domain's label."""


def host_record(node: Node, policy: Policy, *, in_full: bool = False) -> Host:
    """The record of a Node. Unless `in_full` is set, as for a report, nothing is kept of one that is ELSEWHERE."""
    allocatable = node.status.allocatable or {}
    gpu_resources = tuple(filter(policy.is_gpu_resource, allocatable))
    if not (node.clique or gpu_resources or in_full or node.metadata.label(names.DOMAIN_UID_LABEL)):
        return ELSEWHERE
    labels = {sys.intern(key): sys.intern(value) for key, value in (node.metadata.labels or {}).items()}
    domain_uid = labels.pop(names.DOMAIN_UID_LABEL, None)
    taints = dict.fromkeys([*barring(node.spec.taints), *[_CORDON] * node.spec.unschedulable])
    return Host(
        node.metadata.name,
        node.clique or None,
        labels,
        dict(thousandths(allocatable)),
        tuple(taint for taint in taints if not taint.key.startswith(_PASSING_TAINTS)),
        tuple(taint for taint in taints if taint.key.startswith(_PASSING_TAINTS)),
        usable=bool(node.clique) and node.ready,
        ready=node.ready,
        plugin_gpus=interned(tuple(each for each in gpu_resources if units(allocatable[each]))),
        domain_uid=domain_uid,
        unready_since=0 if node.ready else seconds(node.readiness.last_transition_time),
    )
