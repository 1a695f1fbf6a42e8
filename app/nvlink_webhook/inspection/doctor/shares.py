"""Why a Pod that sits in a share waits."""

from nvlink_webhook.inspection.doctor.case import Case
from nvlink_webhook.inspection.findings import Finding
from nvlink_webhook.model.codes import Code
from nvlink_webhook.placement.share_plan import SharePlan
from nvlink_webhook.placement.sitters import Sitter


def kept_by_its_share(case: Case) -> Finding | None:
    """None if the Pod's share leaves it room, or if it would find no node without the share either."""
    member, fabric = case.member, case.judging.fabric
    plan = SharePlan(fabric, case.judging.now)
    if member.sharing is None or not plan.is_stranded(member):
        return None
    share, node = member.sharing.share, fabric.node_for(member)
    if node:
        message = f"it sits in the share {share}, which holds the channel of {node}, and that node has no room for it"
    elif member.sharing.steer and plan.has_a_free_node(Sitter.of(member).afresh()):
        message = f"it sits in the share {share}, which we steered to nodes that have no room for it now"
    else:
        return None
    if member.sharing.is_replaceable:
        remedy = "wait: the reconciler deletes it as soon as its replacement could have a seat with room"
    else:
        remedy = "wait for room there, or replace the Pod; we do not, because its owner may count that as a failure"
    return case.say(Code.SHARE_FULL, message, remedy)
