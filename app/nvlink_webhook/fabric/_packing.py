"""How many Pods that name one share a node takes, by every resource that they request."""

import itertools
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._needs import ONE, Needs, together, total_of
from nvlink_webhook.fabric._nodes import Host
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.model import names

Space = Mapping[str, int]
"""What a node has left, in thousandths. A resource that it does not name is not limited."""


def seats(space: Space, needs: Needs, taken: Mapping[str, int] | None = None) -> int:
    """How many such Pods fit beside what is `taken`."""
    taken = taken or {}
    counts = ((space[name] - taken.get(name, 0)) // amount for name, amount in needs.requests if name in space)
    return max(0, min(counts, default=sys.maxsize))


def free_space(fabric: Fabric, host: Host, needs: Needs) -> Space:
    return {name: fabric.resources.free(host, name) for name, _ in needs.requests}


def whole_node(fabric: Fabric, needs: Needs) -> Space:
    """The space of the node that would take the most such Pods, once its GPU Pods had gone.

    If there is none, as before an autoscaler adds the first, we know only how many GPUs it will have.
    """
    best: Space = {names.WHOLE_GPU: ONE * fabric.gpus_per_node}
    most, by_gpus_alone = 0, seats(best, needs)
    for host in fabric.hosts.values():
        space = {name: fabric.resources.free_without_gpu_pods(host, name) for name, _ in needs.requests}
        if seats(space, needs) > most and needs.constraints.allow(host.name, host.labels, host.taints):
            best, most = space, seats(space, needs)
            if most >= by_gpus_alone:
                break
    return best


def free_seats(fabric: Fabric, like: PodRecord) -> Counter[str]:
    """For each clique, how many more Pods like this one its domain's shares can seat on the nodes that they have."""
    found: Counter[str] = Counter()
    for name, pods in fabric.sharers.in_namespace(like.namespace).items():
        host = fabric.hosts.get(fabric.node_of_share(like.namespace, name) or "")
        if host is None or not (host.usable and host.clique) or next(iter(pods.values())).template != like.template:
            continue
        if host.admits(like.needs.constraints):
            taken = total_of(pod.needs for pod in pods.values() if not pod.node)
            found[host.clique] += seats(free_space(fabric, host, like.needs), like.needs, taken)
    return found


def filled(shares: Sequence[list[Needs]], like: Needs, count: int, nodes: Iterable[Space]) -> Iterator[Needs]:
    """What each share needs once `count` more Pods have been seated, in these shares first and then in new ones.

    As in the webhook, the first share is sized to the first of `nodes`, and so on. `nodes` must not run out.
    """
    for pods, space in zip(itertools.chain(shares, itertools.repeat([])), nodes, strict=False):
        if not pods and count <= 0:
            return
        room = seats(space, like, total_of(pods))
        more = max(0, min(count, room if pods else max(1, room)))
        count -= more
        yield together([*pods, *[like] * more])
