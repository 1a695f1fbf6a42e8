"""Whether anything keeps a gang's Pods in one clique, where it is not our affinity or our pin that does."""

from collections.abc import Iterator

from nvlink_webhook.inspection.explain._decided import Decided, subject_of
from nvlink_webhook.inspection.explain._sizes import intents_of, pods_in_gang
from nvlink_webhook.model import names
from nvlink_webhook.model._findings import Finding
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.policy._decision import Reason
from nvlink_webhook.policy.cliques import Intent
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.workloads._questions import why_cliques_may_be_ignored

_NO_RACKS = (names.HOSTNAME_LABEL, "topology.kubernetes.io/zone", "topology.kubernetes.io/region")
"""Node labels that are known to stand for something else. Any other may be a cloud's name for a rack."""


def unkept(roles: list[Decided], policy: Policy) -> Iterator[Finding]:
    """The findings for one gang, whose GPU Pods these roles make."""
    if sum(role.gpus * pods_in_gang(role) for role in roles) <= policy.gpus_per_node:
        return
    blind = (why_cliques_may_be_ignored(role.pod.metadata) for role in roles)
    if found := next(filter(None, blind), None):
        if Intent.REQUIRED in intents_of(roles):
            message = f"{found.message}; the gang is then split, or waits for ever while it holds GPUs"
            yield Finding("warning", found.code, subject_of(roles), message, found.remedy)
        else:
            yield found.about(subject_of(roles), "info")
    unplaced = [role for role in roles if role.place and role.place.segment_size and role.place.ours_to_place]
    if (
        unplaced and policy.placement != "clique" and Intent.REQUIRED not in intents_of(roles)
    ):  # `required` has a warning
        message = "without placement its segments are only judged, and nothing keeps each in one clique"
        yield Finding("info", Code.NO_CLIQUE_AFFINITY, subject_of(unplaced), message, "turn on --placement clique")
    if loose := [role for role in roles if _is_loose(role)]:
        message = (
            "its Pods bring their own channel, so they get no affinity from us, and nothing keeps them in one clique"
        )
        remedy = f"give them pod affinity by {names.CLIQUE_LABEL}, or use --placement clique with --place-own-channels"
        yield Finding("warning", Code.NO_CLIQUE_AFFINITY, subject_of(loose), message, remedy)


def _is_loose(role: Decided) -> bool:
    is_left_alone = role.decision.reason is Reason.OWN_CHANNEL and not role.decision.gated
    return is_left_alone and bool(role.place and role.place.ours_to_place) and not _has_affinity_by_rack(role.pod)


def _has_affinity_by_rack(pod: Pod) -> bool:
    affinity = pod.spec.affinity.pod_affinity if pod.spec.affinity else None
    if affinity is None:
        return False
    preferred = (each.pod_affinity_term for each in affinity.preferred_during_scheduling_ignored_during_execution or ())
    terms = (*(affinity.required_during_scheduling_ignored_during_execution or ()), *preferred)
    return any(term.topology_key not in _NO_RACKS for term in terms)
