"""Whether a role's Pods work with Pods on other nodes. Only whole GPUs count, since IMEX shares no part of one."""

from collections.abc import Mapping, Sequence

from nvlink_webhook.inspection.explain._decided import Decided
from nvlink_webhook.inspection.explain.programs import Programs
from nvlink_webhook.model import names
from nvlink_webhook.model.objects import Manifest
from nvlink_webhook.policy import groups


def spans_nodes(
    role: Decided,
    roles: Sequence[Decided],
    peers: Sequence[Decided],
    config_maps: Mapping[str, Manifest],
    per_node: int,
) -> bool:
    """Whether the role's Pods work with Pods on other nodes.

    `roles` are those of its own object, and `peers` those of any object that are in its gang.
    """
    if not role.use.whole:
        return False
    return (
        bool(role.pod.metadata.annotation(names.INDEX_ANNOTATION))
        or _by_its_object(role, roles, per_node)
        or _by_its_gang(role, peers, per_node)
        or Programs(role.workload.pod, config_maps, role.use.containers).need_other_nodes(role.use.whole)
    )


def _by_its_gang(role: Decided, peers: Sequence[Decided], per_node: int) -> bool:
    """Whether the role's gang has more GPUs than a node.

    A gang can be made of several objects, such as bare Pods, or declare its size on each Pod.
    """
    if groups.declines(role.pod) or not role.pods:
        return False
    size = role.place.size if role.place and role.workload.pod.get("kind") == "Pod" else None
    if isinstance(size, int) and size > 1 and size * role.use.whole > per_node:
        return True
    return (
        any(each.name != role.name for each in peers) and sum(each.use.whole * each.pods for each in peers) > per_node
    )


def _by_its_object(role: Decided, roles: Sequence[Decided], per_node: int) -> bool:
    gang = [
        each
        for each in roles
        if each.workload.gang == role.workload.gang
        and each.use.whole >= (per_node if each.workload.may_be_independent else 1)
    ]
    if role not in gang:
        return False
    if role.workload.may_be_independent and groups.declines(role.pod):  # its author has set it apart from the rest
        gang = [each for each in gang if groups.declines(each.pod)]
    # One small Pod beside larger ones, such as an evaluator, is no rank of their job.
    if role.workload.replicas == 1 and role.use.whole < min(per_node, max(each.use.whole for each in gang)):
        return False
    pods = sum(each.workload.replicas for each in gang)
    gpus = sum(each.use.whole * each.workload.replicas for each in gang)
    return role.workload.replicas > 0 and pods > 1 and gpus > per_node
