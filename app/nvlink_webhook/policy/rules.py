"""The rules that turn a Pod and its namespace's config into a Decision."""

from dataclasses import replace

from nvlink_webhook.policy import domains, names
from nvlink_webhook.policy.config import WorkloadConfig
from nvlink_webhook.policy.decision import Decision, Reason, deny
from nvlink_webhook.policy.gpus import QuantityError, requested_gpus
from nvlink_webhook.policy.notices import Notice
from nvlink_webhook.policy.patch import ChannelClaim, Placement, operations
from nvlink_webhook.policy.pod import Pod
from nvlink_webhook.policy.settings import Policy

_NODE_NAME_SET = Notice(
    "NodeNameSet",
    "this Pod sets nodeName, so no scheduler would allocate an IMEX channel and it gets none",
    "pin it with node affinity instead",
)
_UNCONFIRMED = Notice(
    "ConfigUnconfirmed",
    "the API server did not answer in time, so a brand-new workload config may have been missed",
    "if this namespace has just opted out, replace the Pod",
)


def decide(pod: Pod, namespace: str, config: WorkloadConfig, policy: Policy) -> Decision:
    if config.opted_out:
        return _with_warnings_of(config, Decision(Reason.OPTED_OUT))
    try:
        decision = _without_opt_out(pod, namespace, config, policy)
    except QuantityError as error:
        return deny(Reason.INVALID_POD, f"cannot count this Pod's GPUs: {error}", "use a whole number")
    if policy.require_config and not config.exists and (decision.patch or decision.reason is Reason.NO_GPU):
        message = f"namespace {namespace} has neither ConfigMap {' nor '.join(names.CONFIG_MAPS)}"
        return deny(Reason.MISSING_CONFIG, message, "create one first: this cluster requires it")
    if not decision.patch:
        return decision
    if config.error:
        return deny(Reason.INVALID_CONFIG, config.error, f"fix it in namespace {namespace}")
    return _with_warnings_of(config, decision)


def _without_opt_out(pod: Pod, namespace: str, config: WorkloadConfig, policy: Policy) -> Decision:
    containers = frozenset(each.name for each in pod.all_containers if requested_gpus(each, policy))
    if not containers:
        if _is_infrastructure(pod, namespace):
            return Decision(Reason.INFRASTRUCTURE)
        if not _cpu_pods_get_affinity(config, policy):
            return Decision(Reason.NO_GPU)
    if pod.spec.node_name:
        return Decision(Reason.NODE_NAME_SET, warnings=(_NODE_NAME_SET,))

    domain = domains.DEFAULT
    index = pod.metadata.annotation(names.INDEX_ANNOTATION) or ""
    claim = ChannelClaim(_claim_name(pod, domain), domain.template, containers) if containers else None
    patch = operations(pod, Placement(domains.partition(namespace, index), bool(index), claim))
    reason = Reason.ALREADY_APPLIED if not patch else Reason.CLAIMED if claim else Reason.AFFINITY_ONLY
    return Decision(reason, patch, domain if claim else None)


def _is_infrastructure(pod: Pod, namespace: str) -> bool:
    return pod.metadata.name in names.NVCA_POD_NAMES or any(
        owner.kind == "DaemonSet" or (owner.kind == "Job" and owner.name == namespace + names.NVCA_JOB_SUFFIX)
        for owner in pod.metadata.owner_references or ()
    )


def _cpu_pods_get_affinity(config: WorkloadConfig, policy: Policy) -> bool:
    # Outside NVCF the affinity would pin a frontend to tainted GPU nodes.
    return config.has_metadata if policy.cpu_pod_affinity == "auto" else policy.cpu_pod_affinity == "always"


def _claim_name(pod: Pod, domain: domains.Domain) -> str:
    """The name under which the Pod has this domain's channel already, else one that is free."""
    taken = set()
    for claim in pod.spec.resource_claims or ():
        if claim.resource_claim_template_name == domain.template:
            return claim.name
        taken.add(claim.name)
    name, number = domain.name, 1
    while name in taken:
        number += 1
        name = f"{domain.name}-{number}"
    return name


def _with_warnings_of(config: WorkloadConfig, decision: Decision) -> Decision:
    notices = [notice for _, notice in config.warnings] + [_UNCONFIRMED] * config.unconfirmed
    return replace(decision, warnings=(*notices, *decision.warnings)) if notices else decision
