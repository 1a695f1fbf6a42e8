"""What `explain`, `status` and `doctor` say about sharing. These call the rules and the seating of the webhook."""

import dataclasses
from collections.abc import Sequence, Set

from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.fabric._sharers import Sharing
from nvlink_webhook.model import domains
from nvlink_webhook.model._findings import Finding, warning
from nvlink_webhook.model._full_pod import FullPod
from nvlink_webhook.model.codes import Code
from nvlink_webhook.policy._decision import Decision
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.sharing._rules import Seat, seat_of, seated, sitter_for, too_many_shares, unseated
from nvlink_webhook.sharing._seating import seat
from nvlink_webhook.sharing._share_plan import SharePlan
from nvlink_webhook.sharing._shares import Sitter
from nvlink_webhook.workloads.interface import PLACEHOLDER


def kept_by_its_share(fabric: Fabric, member: PodRecord, now: float) -> Finding | None:
    """Why a Pod's share keeps it waiting. None if it does not, or if the Pod would find no node without it either."""
    plan = SharePlan(fabric, now)
    if member.sharing is None or not plan.is_shut_out(member):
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
    return warning(Code.SHARE_FULL, message, remedy)


def foresee_seat(decision: Decision, pod: FullPod, policy: Policy, shared_volumes: Set[str]) -> Decision:
    """The decision for a small Pod that is yet to be created, with a placeholder for its seat."""
    assert decision.domain is not None
    sitter = sitter_for(pod, policy, shared_volumes)
    if isinstance(sitter, str) or not policy.max_shares:
        return unseated(decision, sitter if isinstance(sitter, str) else too_many_shares(policy))
    return seated(decision, pod, Seat(f"{decision.domain.template}-share-{PLACEHOLDER}", PLACEHOLDER))


def recall_seat(decision: Decision, pod: FullPod, policy: Policy) -> Decision:
    """The decision for a small Pod that exists: with the seat that it has, or with the reason why it has none."""
    if held := seat_of(pod):
        return seated(decision, pod, held)
    if policy.sub_node_pods != "share":
        return decision
    sitter = sitter_for(pod, policy)
    return unseated(
        decision, sitter if isinstance(sitter, str) else "it got no seat at its admission; a replacement would"
    )


def seat_in_turn(fabric: Fabric, pods: Sequence[PodRecord], policy: Policy) -> list[PodRecord]:
    """The Pods with the seats that the webhook would give them, if they came in this order."""
    plan, with_seats = SharePlan(fabric, now=0), []
    for number, pod in enumerate(pods):
        new_share = domains.share_name(domains.for_template(pod.template) or domains.DEFAULT, number, 0)
        choice = seat(plan, pod.namespace, Sitter.of(pod), new_share, policy.max_shares)
        with_seats.append(dataclasses.replace(pod, sharing=Sharing(choice.share)) if choice else pod)
    return with_seats
