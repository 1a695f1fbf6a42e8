"""A steer: the requirement on host names that keeps a share to nodes that hold it."""

from collections.abc import Sequence

from nvlink_webhook.fabric._nodes import Host
from nvlink_webhook.model import names
from nvlink_webhook.model.pod import Requirement

MOST_STEERED = 64
"""The most host names in one steer."""


def steer_between(right: Sequence[Host], wrong: Sequence[Host], first: int) -> Requirement | None:
    """A requirement that admits the `right` nodes and not the `wrong` ones. None if there is no choice between them.

    It lists the nodes to avoid where it can, because a Pod keeps it for good, and more nodes may become free.
    Otherwise it lists some of the right ones, from the position `first` on.
    """
    if not (right and wrong):
        return None
    first %= len(right)
    operator, hosts = ("NotIn", wrong) if len(wrong) <= MOST_STEERED else ("In", [*right[first:], *right[:first]])
    host_names = [name for host in hosts[:MOST_STEERED] if (name := host.labels.get(names.HOSTNAME_LABEL))]
    return Requirement(names.HOSTNAME_LABEL, operator, (names.STEER_MARK, *host_names)) if host_names else None
