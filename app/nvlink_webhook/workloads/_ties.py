"""The ties that make Pods one gang whichever operator made them: a domain index, or a named group."""

import hashlib

from nvlink_webhook.model import names
from nvlink_webhook.model.domains import Group
from nvlink_webhook.model.objects import Metadata

INDEX = "index"
"""The kind of the group that an index makes."""
NAMED = "group"
"""The kind of a group that an annotation names."""
_LONGEST_NAME = 200


def tied_group(pod: Metadata) -> Group | None:
    """The group that the Pod's index makes, or else its annotation with a group's name."""
    if index := pod.annotation(names.INDEX_ANNOTATION):
        return Group(INDEX, (index,))
    name = pod.annotation(names.GROUP_ANNOTATION)
    return None if name is None or name in (names.AUTO_GROUP, names.NO_GROUP) else Group(NAMED, (name,))


def tie_of(pod: Metadata) -> str:
    """The name of that group, such as index/0 or group/rlhf. Empty for a Pod that has neither."""
    group = tied_group(pod)
    return shortened(group.path) if group else ""


def shortened(name: str) -> str:
    """The name, cut and given a hash if it is long. The reconciler keeps one for each Pod."""
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[:_LONGEST_NAME]}-{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:12]}"
