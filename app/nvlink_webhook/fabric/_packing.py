"""How many Pods that name one share a node takes, by every resource that they request."""

import itertools
import sys
from collections.abc import Mapping

from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._needs import ONE, Needs
from nvlink_webhook.fabric._nodes import Host
from nvlink_webhook.fabric._room import Room, When
from nvlink_webhook.model import names

Space = Mapping[str, int]
"""What a node has left, in thousandths. A resource that it does not name is not limited."""
_SAMPLE = 18


def seats(space: Space, needs: Needs, taken: Mapping[str, int] | None = None) -> int:
    """How many such Pods fit beside what is `taken`."""
    taken = taken or {}
    counts = ((space[name] - taken.get(name, 0)) // amount for name, amount in needs.requests if name in space)
    return max(0, min(counts, default=sys.maxsize))


def free_space(fabric: Fabric, host: Host, needs: Needs) -> Space:
    return {name: fabric.resources.free(host, name) for name, _ in needs.requests}


def whole_node(fabric: Fabric, needs: Needs, pin: str | None = None) -> Space:
    """The space of a typical node for such Pods, once its GPU Pods had gone. That is the median of a sample.

    The sample is from the clique `pin`, if given. If no node suits them, as before an autoscaler adds the first, we
    know only how many GPUs it will have.
    """
    suitable, book = Room(fabric, When.EMPTY).by_clique(needs), fabric.resources
    cliques = [pin] if pin and pin in suitable else sorted(suitable)
    nodes = itertools.islice((node for clique in cliques for node in suitable[clique]), _SAMPLE)
    spaces = (
        {name: book.free_without_gpu_pods(fabric.hosts[node], name) for name, _ in needs.requests} for node in nodes
    )
    ranked = sorted((space for space in spaces if seats(space, needs)), key=lambda space: seats(space, needs))
    return ranked[len(ranked) // 2] if ranked else {names.WHOLE_GPU: ONE * fabric.gpus_per_node}
