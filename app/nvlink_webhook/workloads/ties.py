"""An index or a named group ties Pods into one gang, whichever operator made them."""

import hashlib

from nvlink_webhook.model import names
from nvlink_webhook.model.objects import Metadata

_LONGEST_NAME = 200


def tie_of(pod: Metadata) -> str:
    """Such as index/0 or group/rlhf. Empty for a Pod that has neither."""
    if index := pod.annotation(names.INDEX_ANNOTATION):
        return shortened(f"index/{index}")
    group = pod.annotation(names.GROUP_ANNOTATION)
    return "" if group in (None, names.AUTO_GROUP, names.NO_GROUP) else shortened(f"group/{group}")


def shortened(name: str) -> str:
    """An annotation can be very long, and the reconciler keeps this name for each Pod."""
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[:_LONGEST_NAME]}-{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:12]}"
