"""Released parts of sharing that seats by ordinal have made needless."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from nvlink_webhook.compat._stand_in import stand_in_for
from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._needs import Needs, together, total_of
from nvlink_webhook.fabric._packing import Space, free_space, seats
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.sharing import _shares

GROWING_FOR = 10.0
VOLUME_TIMEOUT = 1.0


@stand_in_for(_shares.Share)
def Share(
    namespace: str,
    name: str,
    node: str | None,
    is_stale: bool,
    waiting: Sequence[_shares.Sitter] = (),
    leaving: Counter[str] | None = None,
    is_released: bool = False,
    is_moving: bool = False,
    growing: object = None,
) -> _shares.Share:
    return _shares.Share(namespace, name, node, is_stale, list(waiting), Counter(leaving), is_released, is_moving)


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
