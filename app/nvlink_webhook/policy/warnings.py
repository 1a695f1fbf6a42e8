"""The warnings about a Pod that is admitted."""

import contextlib
from collections.abc import Iterator

from nvlink_webhook.model import names
from nvlink_webhook.model._findings import Finding, warning
from nvlink_webhook.model._text import quoted, some
from nvlink_webhook.model.claims import Resolved
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.pod import Pod, PodClaim
from nvlink_webhook.policy import groups, hardware
from nvlink_webhook.policy.gpus import GpuUse, QuantityError, gpu_use
from nvlink_webhook.policy.settings import Policy

DECLINE = f"annotate the Pod {names.GROUP_ANNOTATION}: none"
OPT_OUT = f"to opt out, set {names.OPT_OUT_FLAG} or {DECLINE}"
NOT_FOR_NVLINK = f"if it is not meant for NVLink nodes, {DECLINE} or have its node label in --non-nvlink-selectors"

NODE_NAME_SET = warning(
    Code.NODE_NAME_SET,
    "this Pod sets nodeName, so no scheduler would allocate an IMEX channel and it gets none",
    "pin it with node affinity instead",
)
UNCONFIRMED = warning(
    Code.CONFIG_UNCONFIRMED,
    "the API server could not be asked, so a recent change of the workload config may have been missed",
    "if there was one, replace this Pod",
)
_TWO_CHANNELS = warning(
    Code.TWO_CHANNELS,
    "this Pod claims two IMEX channels, ours and another, so it can never be scheduled",
    f"annotate it {names.GROUP_ANNOTATION}: none",
)


def about_own_channel(pod: Pod, claims: Resolved, policy: Policy) -> Iterator[Finding]:
    if groups.held_domain(pod):
        yield _TWO_CHANNELS
        return
    containers = (*(pod.spec.containers or ()), *(pod.spec.init_containers or ()))
    with contextlib.suppress(QuantityError):  # the API server refuses such a Pod itself
        with_gpus = gpu_use(pod, claims, policy).containers
        containers = tuple(each for each in containers if each.name in with_gpus) or containers
    used = {claim.name for each in containers if each.resources for claim in each.resources.claims or ()}
    channels = [name for name, devices in claims.items() if devices.has_channel]
    if channels and used.isdisjoint(channels):
        message = f"no GPU container uses this Pod's own IMEX channel {quoted(channels[0])}, so it runs without one"
        yield warning(Code.UNUSED_CHANNEL, message, "list that name in resources.claims of each GPU container")


def about_fit(pod: Pod, use: GpuUse, policy: Policy) -> Iterator[Finding]:
    """The warning, if any, that a GPU Pod does not suit the NVLink node whose only channel our patch gives it."""
    per_node = policy.gpus_per_node
    if label := hardware.other_gpus_selected(pod):
        message = (
            f"this Pod selects {quoted(label, 128)}, and our patch keeps it to NVLink racks, which have other GPUs"
        )
        yield warning(Code.SELECTS_OTHER_GPUS, f"{message}, so it may never be scheduled", NOT_FOR_NVLINK)
    elif use.whole > per_node:
        message = f"this Pod asks for {use.whole} GPUs, and our patch keeps it to NVLink nodes, which have {per_node}"
        remedy = f"split it into Pods of {per_node} GPUs; or, {NOT_FOR_NVLINK}"
        yield warning(Code.LARGER_THAN_NODE, f"{message}, so it can never be scheduled", remedy)
    elif use.whole < per_node:
        yield sub_node_notice(
            "this Pod", use.count, per_node, has_parts=bool(use.parts), shares=policy.sub_node_pods == "share"
        )


def sub_node_notice(
    who: str, count: int, per_node: int, *, has_parts: bool = False, stranded: int | None = None, shares: bool = False
) -> Finding:
    """The warning that a small Pod strands GPUs. `shares` says whether sharing is on.

    Without `stranded`, the rest of its node is taken to be idle.
    """
    keep = (
        "`nvlink-webhook status` says why it does not share" if shares else "to keep NVLink, use --sub-node-pods share"
    )
    if has_parts:
        used, idle = "parts of a node's GPUs", "the rest"
    else:
        used, idle = f"{count} of a node's {per_node} GPUs", str(per_node - count if stranded is None else stranded)
    return warning(
        Code.SUB_NODE_CLAIM,
        f"{who} uses {used} and its only IMEX channel, which shuts other claiming Pods out of {idle}",
        f"{OPT_OUT}; {keep}",
    )


def unresolved(missing: list[PodClaim]) -> Finding:
    sources = [quoted(each.resource_claim_template_name or each.resource_claim_name or "") for each in missing]
    message = f"cannot find the claim or template {some(sources, 2)}, so any GPU or channel in it was not counted"
    return warning(Code.UNRESOLVED_CLAIM, message, "create it before the Pod")
