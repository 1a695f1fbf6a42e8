"""The outcome for one Pod. Responses, logs, metrics and reports all derive from it."""

from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct

from nvlink_webhook.model._findings import Finding, warning
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.domains import Domain
from nvlink_webhook.policy._patch import Operation, PodChanges


class Reason(StrEnum):
    """Why a Pod is patched, left unchanged or denied."""

    # Patched
    CLAIMED = "Claimed"
    AFFINITY_ONLY = "AffinityOnly"
    # Allowed unchanged
    ALREADY_APPLIED = "AlreadyApplied"
    OPTED_OUT = "OptedOut"
    NO_GPU = "NoGPU"
    SHARED_GPU = "SharedGPU"
    NOT_FOR_NVLINK = "NotForNVLink"
    INFRASTRUCTURE = "Infrastructure"
    NODE_NAME_SET = "NodeNameSet"
    GROUP_NONE = "GroupNone"
    OWN_CHANNEL = "OwnChannel"
    SUB_NODE = "SubNode"
    NOT_POD_CREATE = "NotPodCreate"
    # Denied
    INVALID_CONFIG = "InvalidConfig"
    MISSING_CONFIG = "MissingConfig"
    INVALID_CLIQUE = "InvalidClique"
    INVALID_GANG_SIZE = "InvalidGangSize"
    INVALID_GROUP = "InvalidGroup"
    INVALID_POD = "InvalidPod"
    INVALID_SEGMENT = "InvalidSegment"
    INTERNAL_ERROR = "InternalError"
    SEAT_UNKNOWN = "SeatUnknown"


class Decision(Struct, frozen=True, gc=False):
    """What the webhook does with one Pod, and why."""

    reason: Reason
    patch: Sequence[Operation] = ()
    domain: Domain | None = None
    warnings: tuple[Finding, ...] = ()
    denial: Finding | None = None
    changes: PodChanges | None = None
    """What the Pod has once it is patched. None for one that is left alone or denied."""
    is_small: bool = False
    """Whether the Pod gets our channel, and has fewer whole GPUs than a node."""
    has_unresolved_claims: bool = False
    """Whether a claim or template that the Pod names was not found, so that any GPU or channel in it went uncounted."""
    only_gated: bool = False
    """Whether the Pod gets our gate and nothing else, as one with a channel of its own can."""

    @property
    def gated(self) -> bool:
        return self.only_gated or (self.changes is not None and self.changes.gated)

    @property
    def allowed(self) -> bool:
        return self.denial is None


def deny(reason: Reason, message: str, remedy: str) -> Decision:
    return Decision(reason, denial=warning(Code(reason), message, remedy))
