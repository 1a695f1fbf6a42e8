"""Each node's GPUs and channel, and who has them."""

from collections import Counter
from collections.abc import Iterable
from typing import Protocol

from nvlink_webhook.model import domains, names
from nvlink_webhook.model.claims import Resolved
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.model.results import Result
from nvlink_webhook.model.scheduling import AllocatedClaim, Node, ResourceSlice
from nvlink_webhook.policy.gpus import gpu_use, units
from nvlink_webhook.policy.settings import Policy


class NodeUse(Result, frozen=True):
    name: str
    clique: str | None
    gpus: int
    used: int
    stranded: int
    """The idle GPUs that no other claiming Pod can use, because the node's only channel is held and not shared."""
    has_channel: bool
    channel_holder: str | None
    """The Pod that holds the channel, as namespace/name. For a claim that no Pod has reserved, the claim's name."""
    cordoned: bool = False
    ready: bool = True
    sharers: tuple[str, ...] = ()
    """If a share holds the channel, its Pods on this node, as namespace/name."""

    @property
    def is_free(self) -> bool:
        """Whether a Pod that needs a whole node and its channel could have this one."""
        idle = self.gpus > 0 and not self.used and self.has_channel and not self.channel_holder
        return idle and self.ready and not self.cordoned


class Cluster(Protocol):
    """What has been read of a cluster, by a report or from caches."""

    nodes: list[Node]
    slices: list[ResourceSlice]
    claims: list[AllocatedClaim]

    def pods(self) -> Iterable[tuple[Pod, Resolved]]:
        """Each unfinished Pod, with what its claims ask for."""
        ...


def gpu_nodes(snapshot: Cluster, policy: Policy) -> list[NodeUse]:
    used: Counter[str | None] = Counter()
    for pod, claims in snapshot.pods():
        used[pod.spec.node_name] += gpu_use(pod, claims, policy).count

    published: Counter[str] = Counter()
    channels = set()
    for spec in (each.spec for each in snapshot.slices):
        for device in spec.devices or ():
            if is_channel(spec.driver, device.name):
                channels.add(spec.node_name)
            elif spec.driver in policy.gpu_device_classes:  # a GPU driver is named like its class
                published[spec.node_name] += 1

    holders = {
        device.pool: claim
        for claim in snapshot.claims
        for device in claim.devices
        if is_channel(device.driver, device.device)
    }

    found = []
    for node in snapshot.nodes:
        name, offered = node.metadata.name, node.status.allocatable or {}
        gpus = sum(units(count) for key, count in offered.items() if policy.is_gpu_resource(key)) or published[name]
        if gpus or node.clique:
            claim = holders.get(name)
            is_shared = claim is not None and domains.for_share(claim.metadata.name) is not None
            stranded = max(0, gpus - used[name]) if claim and not is_shared else 0
            found.append(
                NodeUse(
                    name,
                    node.clique,
                    gpus,
                    used[name],
                    stranded,
                    name in channels,
                    _holder_of(claim) if claim else None,
                    cordoned=node.spec.unschedulable,
                    ready=node.ready,
                    sharers=_users_of(claim) if claim and is_shared else (),
                )
            )
    return sorted(found, key=lambda node: (node.clique is None, node.clique, len(node.name), node.name))


def _holder_of(claim: AllocatedClaim) -> str:
    return next(iter(_users_of(claim)), f"{claim.metadata.namespace}/{claim.metadata.name}")


def _users_of(claim: AllocatedClaim) -> tuple[str, ...]:
    return tuple(f"{claim.metadata.namespace}/{pod.name}" for pod in claim.status.reserved_for)


def is_channel(driver: str, device: str) -> bool:
    """The driver alone does not tell, because it also publishes a device on each node for its IMEX daemon."""
    return driver == names.CHANNEL_DRIVER and device.startswith("channel")
