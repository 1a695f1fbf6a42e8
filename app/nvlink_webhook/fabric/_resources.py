"""What each node has, and what is free on it. This is the only place that works that out."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping

from nvlink_webhook.fabric._devices import DeviceBook
from nvlink_webhook.fabric._needs import CHANNEL, CLAIMED_GPUS, HOST_PORT, ONE, Amounts, Needs
from nvlink_webhook.fabric._nodes import Host
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.fabric._tally import tally
from nvlink_webhook.model import names

_UNLIMITED = 2**80


class NodeResources:
    """The resources of all nodes, in thousandths. Call `changed` for a node whose record or devices have changed."""

    def __init__(self, devices: DeviceBook) -> None:
        self._devices = devices
        self._by_pods: dict[str, Counter[str]] = {}
        self._by_cpu_pods: dict[str, Counter[str]] = {}
        self._nominees: dict[str, Counter[Needs]] = {}
        self._free: dict[str, dict[str, int]] = {}
        """The answers of `free` since each node last changed."""

    def changed(self, node: str) -> None:
        self._free.pop(node, None)

    def count(self, pod: PodRecord, sign: int) -> None:
        """Add a Pod to its node, or with -1 take it off."""
        if pod.node:
            for resource, amount in held_on_its_node(pod):
                tally(self._by_pods, pod.node, resource, sign * amount)
                if not pod.gpus:
                    tally(self._by_cpu_pods, pod.node, resource, sign * amount)
            self.changed(pod.node)
        elif pod.nominated and not pod.sharing:  # one in a share is counted among the Pods that wait in it
            tally(self._nominees, pod.nominated, pod.needs, sign)
            self.changed(pod.nominated)

    def taken_by(self, pod: PodRecord, host: Host) -> Amounts:
        """What is not free on a node because this Pod is bound to it, or nominated for it."""
        if pod.node:
            return held_on_its_node(pod)
        kept = () if pod.sharing else pod.needs.requests
        return tuple(each for each in kept if not _is_devices(self._source(host, each[0]) or each[0]))

    def holds(self, host: Host, needs: Needs, given_back: Mapping[str, int] | None = None) -> bool:
        """Whether the node has all that a Pod requests free now, once its Pods have freed what is `given_back`."""
        back = self._by_source(host, given_back.items()) if given_back else {}
        for source, amount in self._wanted(host, needs).items():
            free = self.free(host, source) + back.get(source, 0)
            if free < amount and free + self._open_to(host, source, needs) < amount:
                return False
        return True

    def would_hold(self, host: Host, needs: Needs) -> bool:
        """Whether the node would have all that a Pod requests if it had no Pods, and no device were tainted."""
        return all(self.total(host, source) >= amount for source, amount in self._wanted(host, needs).items())

    def total(self, host: Host, resource: str) -> int:
        source = self._source(host, resource)
        if source is None:
            return _UNLIMITED
        if _is_devices(source):
            return ONE * self._devices.total(host.name, source)
        return ONE if source.startswith(HOST_PORT) else host.allocatable.get(source, 0)

    def used(self, host: Host, resource: str) -> int:
        source = self._source(host, resource) or resource
        by_pods = self._by_pods.get(host.name, Counter())
        if not _is_devices(source):
            return by_pods[source]
        # A device shows first in a claim and then in its Pod. It may also be held by a claim alone.
        requested = self._by_source(host, by_pods.items()).get(source, 0)
        return max(requested, ONE * self._devices.allocated(host.name, source))

    def tainted(self, host: Host, resource: str) -> int:
        """The unallocated devices that a taint keeps from Pods."""
        source = self._source(host, resource)
        return ONE * self._devices.tainted(host.name, source) if source and _is_devices(source) else 0

    def free(self, host: Host, resource: str) -> int:
        """What any Pod can have: it is not in use, not tainted, and not kept for a Pod that is nominated there."""
        known = self._free.setdefault(host.name, {})
        if resource in known:
            return known[resource]
        total = self.total(host, resource)
        free = total - self.used(host, resource) - self.tainted(host, resource) - self._nominated(host, resource)
        if total and not resource.startswith(HOST_PORT):  # a tenant can make up any number of other names
            known[resource] = free
        return free

    def free_without_gpu_pods(self, host: Host, resource: str) -> int:
        return self.total(host, resource) - self._by_cpu_pods.get(host.name, Counter())[resource]

    def is_counted(self, resource: str) -> bool:
        """Whether we count this resource. We do not if DRA can serve it with devices that we do not follow."""
        if _is_devices(resource):
            return self._devices.follows(resource)
        return self._devices.served.get(resource, resource) is not None

    def _source(self, host: Host, resource: str) -> str | None:
        """The resource from which the node meets a request: that one itself, or the devices of a DRA class.

        None where it is a class that we do not follow. Any node may then have room.
        """
        if host.allocatable.get(resource):
            return resource
        if resource == names.WHOLE_GPU and self._devices.is_assumed and host.clique and not host.plugin_gpus:
            return CLAIMED_GPUS
        return self._devices.served.get(resource, resource) if self.is_counted(resource) else None

    def _by_source(self, host: Host, amounts: Iterable[tuple[str, int]]) -> dict[str, int]:
        found: dict[str, int] = {}
        for resource, amount in amounts:
            if source := self._source(host, resource):
                found[source] = found.get(source, 0) + amount
        return found

    def _wanted(self, host: Host, needs: Needs) -> dict[str, int]:
        wanted = self._by_source(host, needs.requests)
        for resource in needs.all_of:
            wanted[resource] = max(ONE, self.total(host, resource))
        return wanted

    def _nominated(self, host: Host, resource: str, below: float = math.inf) -> int:
        """What is kept for the nominated Pods whose priority is lower than `below`. The scheduler keeps no devices."""
        if host.name not in self._nominees or _is_devices(self._source(host, resource) or resource):
            return 0
        nominees = self._nominees[host.name].items()
        return sum(count * dict(each.requests).get(resource, 0) for each, count in nominees if each.priority < below)

    def _open_to(self, host: Host, source: str, needs: Needs) -> int:
        """What is not free for every Pod, but is for this one, by its priority or its tolerations."""
        if not _is_devices(source):
            return self._nominated(host, source, below=needs.priority)
        if not needs.device_tolerations:
            return 0
        return self.tainted(host, source) - ONE * self._devices.tainted(host.name, source, needs.device_tolerations)


def held_on_its_node(member: PodRecord) -> Amounts:
    return (*member.needs.requests, (CHANNEL, ONE * member.has_channel))


def _is_devices(resource: str) -> bool:
    return resource.startswith(names.DEVICE_CLASS_RESOURCE_PREFIX)
