"""Who or what holds the channels of the nodes on which a Pod would otherwise fit."""

from nvlink_webhook.fabric._usage import NodeUse
from nvlink_webhook.inspection.doctor._case import Case
from nvlink_webhook.inspection.doctor.kueue import packed_by_kueue
from nvlink_webhook.model import names
from nvlink_webhook.model._findings import Finding
from nvlink_webhook.model._text import some
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.scheduling import AllocatedClaim
from nvlink_webhook.policy import groups
from nvlink_webhook.policy.gpus import claimed_gpus
from nvlink_webhook.policy.warnings import DECLINE


def no_free_channel(case: Case, roomy: list[NodeUse]) -> Finding | None:
    if tied := _shares_a_gpu_claim(case):
        return tied
    holders = _holders(case, {node.name for node in roomy})
    own = {each.resource_claim_name or case.pod.generated_claims.get(each.name) for each in case.channels}
    is_own = (
        each.metadata.namespace == case.member.namespace and each.metadata.name in own for each in holders.values()
    )
    if not roomy or any(is_own) or any(node.has_channel and node.name not in holders for node in roomy):
        return None
    if not holders:
        message = f"the nodes with room publish no IMEX channel: {some([node.name for node in roomy])}"
        return case.say(Code.CHANNEL_DEVICE_MISSING, message, "check NVIDIA's DRA kubelet plugin on them")
    for node, claim in holders.items():
        if _is_left_over(claim, case):
            return _leftover(case, node, claim)

    held = some([f"{node.name} by {node.channel_holder}" for node in roomy if node.channel_holder])
    if packed := packed_by_kueue(case, held):
        return packed
    remedy = "end one of those Pods"
    if groups.held_domain(case.pod):
        if case.member.gpus < case.policy.gpus_per_node and case.policy.sub_node_pods != "share":
            remedy += "; or let small Pods share a channel, with --sub-node-pods share"
            remedy += " and --placement clique" if case.policy.placement != "clique" else ""
        remedy += f"; or, if it needs no NVLink between nodes, set {names.OPT_OUT_FLAG} and restart it"
    message = f"each node with room has its one IMEX channel held: {held}"
    return case.say(Code.CHANNEL_HELD, message, restart_advice(case) or f"{remedy}; {case.room()}")


def restart_advice(case: Case) -> str | None:
    contents = case.contents
    if contents.flag_uncertain or not (contents.config.opted_out and groups.held_domain(case.pod)):
        return None
    command = case.command(names.PRODUCT, "status")
    return f"it predates the opt-out and still claims, so restart it: `{command}` prints how"


def _holders(case: Case, nodes: set[str]) -> dict[str, AllocatedClaim]:
    """By node, the claim that holds its channel."""
    held = {key: node for node in nodes if (key := case.judging.fabric.devices.channel_holder(node))}
    claims = (((each.metadata.namespace, each.metadata.name), each) for each in case.snapshot.claims)
    return {held[key]: claim for key, claim in claims if key in held}


def _is_left_over(claim: AllocatedClaim, case: Case) -> bool:
    """Whether the claim is reserved for no unfinished Pod.

    Pods are compared by uid, because a StatefulSet's new Pod has the name of the one that is gone.
    """
    unfinished = {pod.metadata.uid for pod in case.snapshot.contents[claim.metadata.namespace].pods}
    return unfinished.isdisjoint(each.uid for each in claim.status.reserved_for)


def _leftover(case: Case, node: str, claim: AllocatedClaim) -> Finding:
    name = f"{claim.metadata.namespace}/{claim.metadata.name}"
    message = f"the channel of {node} is still allocated to ResourceClaim {name}, whose Pod has finished or is gone"
    remedy = "check kube-controller-manager, which frees such a claim; failing that, delete it and remove its finalizer"
    return case.say(Code.LEFTOVER_CLAIM, message, remedy)


def _shares_a_gpu_claim(case: Case) -> Finding | None:
    for own in case.pod.spec.resource_claims or ():
        name, devices = own.resource_claim_name, case.claims.get(own.name)
        if not (name and devices and claimed_gpus([devices], case.policy) and groups.held_domain(case.pod)):
            continue
        for pod in case.contents.pods:
            shares = any(each.resource_claim_name == name for each in pod.spec.resource_claims or ())
            if shares and pod.spec.node_name and groups.held_domain(pod):
                message = (
                    f"it shares the GPU claim {name} with Pod {pod.metadata.name}, which holds the only IMEX channel "
                    f"of their node {pod.spec.node_name}"
                )
                return case.say(Code.SHARED_GPU_CLAIM, message, f"{DECLINE}, and create it again")
    return None
