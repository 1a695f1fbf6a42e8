"""The outcome for one Pod. Responses, logs, metrics and reports all derive from it."""

from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct

from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.domains import Domain
from nvlink_webhook.model.notices import Notice
from nvlink_webhook.policy.patch import Operation, Placement, Seat


class Reason(StrEnum):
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
    INVALID_GROUP = "InvalidGroup"
    INVALID_POD = "InvalidPod"
    INTERNAL_ERROR = "InternalError"


class Decision(Struct, frozen=True, gc=False):
    reason: Reason
    patch: Sequence[Operation] = ()
    domain: Domain | None = None
    warnings: tuple[Notice, ...] = ()
    denial: Notice | None = None
    placement: Placement | None = None
    """What the Pod has once it is patched. None for one that is left alone or denied."""

    @property
    def allowed(self) -> bool:
        return self.denial is None

    @property
    def seat(self) -> Seat | None:
        claim = self.placement.claim if self.placement else None
        return claim.seat if claim else None


def deny(reason: Reason, message: str, remedy: str) -> Decision:
    return Decision(reason, denial=Notice(Code(reason), message, remedy))
