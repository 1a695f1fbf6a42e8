"""Which Pods may share a channel, and what a Pod gets with a seat or without one."""

from collections.abc import Set

from msgspec.structs import replace

from nvlink_webhook.model import names
from nvlink_webhook.model.claims import others
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.notices import Notice, quoted
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.model.scheduling import PodDemands
from nvlink_webhook.policy import cliques, warnings
from nvlink_webhook.policy.decision import Decision, Reason
from nvlink_webhook.policy.patch import Seat, operations
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.workloads import registry


def is_candidate(decision: Decision) -> bool:
    """Whether the Pod gets our channel, and is smaller than a node."""
    return any(notice.code is Code.SUB_NODE_CLAIM for notice in decision.warnings)


def obstacle(pod: Pod, demands: PodDemands, policy: Policy, shared_volumes: Set[str] = frozenset()) -> str | None:
    """Why a candidate must have a claim of its own.

    A share ties its Pods to one node. So a Pod gets no seat if anything that we do not follow could keep it off that.
    `shared_volumes` names the volume claims that many nodes can mount.
    """
    spec, containers = demands.spec, (*(pod.spec.containers or ()), *(pod.spec.init_containers or ()))
    resources = {name for each in containers if each.resources for name in each.resources.limits or ()}
    topology, apart = registry.topology_of(pod), spec.affinity and spec.affinity.pod_anti_affinity
    ports = (port for each in (*(spec.containers or ()), *(spec.init_containers or ())) for port in each.ports or ())
    if registry.is_queued(pod):
        return "Kueue manages it"
    if next(others(pod), None):
        return "it has other claims"
    if set(filter(policy.is_gpu_resource, resources)) != {names.WHOLE_GPU}:
        return f"it has other GPUs than whole ones of {names.WHOLE_GPU}"
    if pod.spec.has_other_scheduler or (topology and topology.within):
        return "another scheduler or an operator's topology places it"
    if cliques.has_own_required_affinity(pod) or (apart and apart.required_during_scheduling_ignored_during_execution):
        return "it has required affinity or anti-affinity to other Pods"
    if any(each.when_unsatisfiable == "DoNotSchedule" for each in spec.topology_spread_constraints or ()):
        return "it has a strict topology spread"
    if spec.host_network or any(port.host_port for port in ports):
        return "it uses its node's ports"
    if volumes := demands.volume_claims - shared_volumes:
        return f"its volume claim {quoted(min(volumes))} is not known to be ReadWriteMany or ReadOnlyMany"
    return None


def seated(decision: Decision, pod: Pod, seat: Seat) -> Decision:
    """A Pod with a seat is always gated, so that the reconciler can steer its share."""
    assert decision.placement is not None
    assert decision.placement.claim is not None
    placement = replace(decision.placement, claim=replace(decision.placement.claim, seat=seat), gated=True)
    patch = operations(pod, placement)
    notices = tuple(each for each in decision.warnings if each.code is not Code.SUB_NODE_CLAIM)
    reason = Reason.CLAIMED if patch else Reason.ALREADY_APPLIED
    return replace(decision, reason=reason, patch=patch, warnings=notices, placement=placement)


def unseated(decision: Decision, cause: str) -> Decision:
    """The Pod keeps its own claim, and the warning about that says why."""

    def explained(notice: Notice) -> Notice:
        if notice.code is not Code.SUB_NODE_CLAIM:
            return notice
        return Notice(
            notice.code, f"{notice.message}, and shares it with no other Pod because {cause}", warnings.OPT_OUT
        )

    return replace(decision, warnings=tuple(map(explained, decision.warnings)))
