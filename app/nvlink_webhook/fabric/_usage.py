"""Each node's GPUs and channel, and who has them. `status`, the Event and the gauge of stranded GPUs all ask here."""

from collections.abc import Callable

from msgspec.structs import replace

from nvlink_webhook.fabric._gangs import Gang
from nvlink_webhook.fabric._imex import has_lost_its_label
from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._needs import CHANNEL, ONE
from nvlink_webhook.fabric._nodes import Host
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.fabric._room import Room
from nvlink_webhook.fabric._sizes import Sizes
from nvlink_webhook.model import domains, names
from nvlink_webhook.model._findings import Finding, warning
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.results import Result
from nvlink_webhook.policy._gangs import GangId
from nvlink_webhook.policy.gpus import MOST_UNITS
from nvlink_webhook.policy.warnings import OPT_OUT


class NodeUse(Result, frozen=True):
    """One GPU node, as `status` shows it."""

    name: str
    clique: str | None
    gpus: int
    used: int
    stranded: int
    """The idle GPUs that no claiming Pod can use, because the node's only channel is held and no Pod can join in."""
    has_channel: bool
    channel_holder: str | None
    """The Pod that holds the channel, as namespace/name. For a claim that no Pod has reserved, the claim's name."""
    cordoned: bool = False
    ready: bool = True
    sharers: tuple[str, ...] = ()
    """If a share holds the channel, its Pods on this node, as namespace/name."""
    tainted_gpus: int = 0
    """The unallocated GPUs that a device taint keeps from Pods."""
    stuck_label: bool = False
    """Whether it carries the label of a domain that does not hold its channel, and so refuses every other domain."""
    taints: tuple[str, ...] = ()
    """The keys of the taints that keep Pods away, other than those for a condition such as a cordon."""
    promised_to: str | None = None
    """The gang, as namespace/name, for which placement keeps one free node like this in its clique."""
    domain_only: int = 0
    """The idle GPUs behind a shared channel, which of all claiming Pods only those of the share's domain can use."""

    @property
    def free_gpus(self) -> int:
        return max(0, self.gpus - self.used - self.tainted_gpus)

    @property
    def is_free(self) -> bool:
        """Whether a Pod that needs a whole node and its channel could have this one."""
        idle = self.gpus > 0 and not self.used and self.has_channel and not self.channel_holder
        return idle and self.ready and not (self.cordoned or self.tainted_gpus or self.stuck_label)


def is_closed_to_others(pod: PodRecord) -> bool:
    """Whether only the Pod's own gang can join its share: by the rules of seating, or because the domain is its own."""
    if pod.sharing is None or pod.sharing.block or pod.sharing.runs_to_completion:
        return True
    place = pod.place
    is_one_gang = place is not None and not (place.in_a_set or place.gang.may_have_many_owners)
    return is_one_gang and pod.template != names.DEFAULT_TEMPLATE


class Prospects:
    """Says whether more Pods can come to a share, while the Fabric does not change.

    `is_closed(namespace)` says whether a namespace's new Pods get no seats at all, as after an opt-out.
    """

    def __init__(self, fabric: Fabric, sizes: Sizes, is_closed: Callable[[str], bool] = lambda _: False) -> None:
        self._fabric, self._sizes, self._is_closed = fabric, sizes, is_closed
        self._may_grow: dict[GangId, bool] = {}

    def can_take_more(self, namespace: str, share: str) -> bool:
        fabric = self._fabric
        pods, claim = fabric.sharers.of(namespace, share), fabric.claims.get((namespace, share))
        if self._is_closed(namespace) or (claim and claim.terminating):
            return False
        return not any(has_lost_its_label(pod, fabric) for pod in pods) and all(map(self._admits_more, pods))

    def _admits_more(self, pod: PodRecord) -> bool:
        """Whether a further Pod can sit beside this one."""
        if pod.terminating or not is_closed_to_others(pod):
            return True
        if (gang := pod.gang) is None:
            return False
        if gang not in self._may_grow:
            whole = Gang(self._fabric.gangs.get(gang, {}).values(), self._fabric, self._sizes)
            self._may_grow[gang] = whole.size is None or whole.size > len(whole.pods)
        return self._may_grow[gang]


def node_uses(fabric: Fabric, prospects: Prospects | None = None) -> list[NodeUse]:
    """The nodes that have GPUs or are in a clique, by clique and then by name."""
    promised, prospects = _promised_nodes(fabric), prospects or Prospects(fabric, {})
    uses = (
        replace(use_of(fabric, host, prospects), promised_to=promised.get(host.name)) for host in fabric.hosts.values()
    )
    found = (use for use in uses if use.gpus or use.clique)
    return sorted(found, key=lambda node: (node.clique is None, node.clique, len(node.name), node.name))


def _promised_nodes(fabric: Fabric) -> dict[str, str]:
    """By node, the gang that could have it. A promise is for a number of nodes, and the scheduler may choose others."""
    room, found = Room(fabric), dict[str, str]()
    for clique, promises in fabric.kept.promised.items():
        gangs = [str(gang) for gang, pods in promises.items() for _ in pods]
        found |= {node: gangs[pod] for node, pod in room.seating(clique, fabric.kept.promised_in(clique)).items()}
    return found


def use_of(fabric: Fabric, host: Host, prospects: Prospects) -> NodeUse:
    book = fabric.resources
    by_plugin = host.plugin_gpus
    by_dra = fabric.devices.gpu_resources(host.name)
    # A node that offers its GPUs in both ways has them only once.
    gpus = min(MOST_UNITS, sum(book.total(host, each) for each in by_plugin or by_dra) // ONE)
    used = min(MOST_UNITS, sum(book.used(host, each) for each in (*by_plugin, *by_dra)) // ONE)

    holder, sharers, stranded, domain_only = None, tuple[str, ...](), 0, 0
    if key := fabric.devices.channel_holder(host.name):
        users = tuple(f"{key[0]}/{name}" for name in fabric.claims[key].users)
        holder = users[0] if users else "/".join(key)
        if domains.for_share(key[1]):
            on_their_way = sum(pod.gpus for pod in fabric.sharers.of(*key) if not pod.node)
            sharers, idle = users, max(0, gpus - used - on_their_way)
            stranded, domain_only = (idle, 0) if idle and not prospects.can_take_more(*key) else (0, idle)
        elif (pod := pod_with_the_channel(fabric, host)) is None or pod.node:  # else it is about to be bound
            stranded = max(0, gpus - used)
    return NodeUse(
        host.name,
        host.clique,
        gpus,
        used,
        stranded,
        has_channel=book.total(host, CHANNEL) > book.tainted(host, CHANNEL),
        channel_holder=holder,
        cordoned=host.cordoned,
        ready=host.ready,
        sharers=sharers,
        tainted_gpus=sum(book.tainted(host, each) for each in by_dra) // ONE,
        stuck_label=fabric.has_stuck_label(host),
        taints=tuple(dict.fromkeys(taint.key for taint in host.taints)),
        domain_only=domain_only,
    )


def stranded_in_a_share(who: str, gpus: int) -> Finding:
    message = f"{who} hold their nodes' only IMEX channels beside {gpus} idle GPU(s), and no further Pod can join them"
    remedy = f"those come free when these Pods end; next time, size the gang to fill its nodes; or, {OPT_OUT}"
    return warning(Code.GPUS_STRANDED, message, remedy)


def pod_with_the_channel(fabric: Fabric, host: Host) -> PodRecord | None:
    """The first Pod for which the claim that holds the node's channel is reserved, if that Pod is unfinished."""
    key = fabric.devices.channel_holder(host.name)
    users = fabric.claims[key].users if key else ()
    return fabric.member(key[0], users[0]) if key and users else None
