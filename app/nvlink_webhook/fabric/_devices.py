"""The GPUs and channels that each node publishes through DRA, and which of them are allocated or tainted.

A DeviceClass selects its devices by a CEL expression, which we do not run. We go by the conventions of NVIDIA's driver
instead: a pool is named after its node, a GPU class after its driver, and the attribute `type` marks a MIG slice or a
GPU for passthrough.
"""

import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nvlink_webhook.fabric._needs import CHANNEL, CLAIMED_GPUS, devices_of_class
from nvlink_webhook.fabric._tally import interned, put_in
from nvlink_webhook.model import names
from nvlink_webhook.model._device_rules import DeviceClass, DeviceTaintRule
from nvlink_webhook.model._taints import Taint, barring, tolerates_all
from nvlink_webhook.model.objects import NamespacedName
from nvlink_webhook.model.scheduling import ResourceSlice
from nvlink_webhook.policy.settings import Policy

_CLASS_OF_TYPE = {"mig": "mig.nvidia.com", "vfio": "vfio.gpu.nvidia.com"}


class Device(NamedTuple):
    """A GPU or a channel that a node publishes through DRA."""

    driver: str
    name: str
    resource: str
    """The resource name of its class."""
    taints: tuple[Taint, ...] = ()


class Offer(NamedTuple):
    """The GPUs and channels in one ResourceSlice."""

    node: str
    devices: tuple[Device, ...]
    generation: int = 0


class TaintRule(NamedTuple):
    """A taint for all the devices that match. A field that is None matches any."""

    taint: Taint
    node: str | None
    driver: str | None
    name: str | None
    resource: str | None

    def covers(self, node: str, device: Device) -> bool:
        actual = (node, device.driver, device.name, device.resource)
        return all(wanted in (None, found) for wanted, found in zip(self[1:], actual, strict=True))


class Served(NamedTuple):
    """An extended resource, such as nvidia.com/gpu, that a DeviceClass serves on nodes where no device plugin does."""

    resource: str
    by: str | None
    """The resource name of that class. None if it is not one of the GPU classes, whose devices we count."""
    created: str = ""


def is_channel(driver: str, device: str) -> bool:
    """Whether a device is an IMEX channel. Its driver also publishes one on each node for the IMEX daemon."""
    return driver == names.CHANNEL_DRIVER and device.startswith("channel")


def device_named(driver: str, name: str, policy: Policy, kind: str | None = None) -> Device | None:
    """The device, if it is a GPU or a channel. `kind` is its attribute `type`."""
    if is_channel(driver, name):
        return Device(driver, name, CHANNEL)
    if driver in policy.gpu_device_classes:
        return Device(driver, name, devices_of_class(_CLASS_OF_TYPE.get(kind or "", driver)))
    return None


def offered_by(resource_slice: ResourceSlice, policy: Policy) -> Offer | None:
    spec, devices = resource_slice.spec, []
    for each in spec.devices or ():
        details = each.basic or each
        kind = (details.attributes or {}).get("type")
        if device := device_named(spec.driver, each.name, policy, kind.string if kind else None):
            devices.append(device._replace(taints=barring(details.taints)))
    return Offer(sys.intern(spec.node_name), interned(tuple(devices)), spec.pool.generation) if devices else None


def taint_rule(rule: DeviceTaintRule) -> TaintRule | None:
    """The record of a DeviceTaintRule.

    None for a rule that bars no device, or that selects by CEL, which only the alpha API of 1.34 allows.
    """
    selector = rule.spec.device_selector
    if selector is None or selector.selectors or not barring([rule.spec.taint]):
        return None
    resource = devices_of_class(selector.device_class_name) if selector.device_class_name else None
    return TaintRule(rule.spec.taint, selector.pool, selector.driver, selector.device, resource)


def served_by(device_class: DeviceClass, policy: Policy) -> Served | None:
    name, resource = device_class.metadata.name, device_class.spec.extended_resource_name
    by = devices_of_class(name) if name in policy.gpu_device_classes else None
    return Served(resource, by, device_class.metadata.creation_timestamp or "") if resource else None


class DeviceBook:
    """Each node's devices. `put_slice` returns the names of the nodes that it changes.

    Without `slices_known`, each node is taken to publish a channel and `gpus_per_node` GPUs, none of them tainted.
    """

    def __init__(self, gpus_per_node: int, gpu_classes: Iterable[str], *, slices_known: bool) -> None:
        self._followed = {CHANNEL, *map(devices_of_class, gpu_classes)}
        self._assumed = None if slices_known else {CHANNEL: 1, CLAIMED_GPUS: gpus_per_node}
        self._node_of_slice: dict[str, str] = {}
        self._offers: dict[str, dict[str, Offer]] = {}
        """The offers, by node and slice."""
        self._holders: dict[str, dict[Device, NamespacedName]] = {}
        """By node, the claim to which each device is allocated."""
        self._rules: dict[str, TaintRule] = {}
        self._classes: dict[str, Served] = {}
        self.served: dict[str, str | None] = {}
        """For each extended resource that a class serves, its `Served.by`."""

    @property
    def is_assumed(self) -> bool:
        return self._assumed is not None

    def follows(self, resource: str) -> bool:
        """Whether we keep the devices of the class with this resource name."""
        return resource in self._followed

    def put_slice(self, name: str, offer: Offer | None) -> set[str]:
        nodes = set()
        if (former := self._node_of_slice.pop(name, None)) is not None:
            put_in(self._offers, former, name, None)
            nodes.add(former)
        if offer:
            self._node_of_slice[name] = offer.node
            put_in(self._offers, offer.node, name, offer)
            nodes.add(offer.node)
        return nodes

    def put_rule(self, name: str, rule: TaintRule | None) -> None:
        self._rules.pop(name, None)
        if rule:
            self._rules[name] = rule

    def put_class(self, name: str, served: Served | None) -> None:
        """Set or remove a DeviceClass.

        Of several classes for one resource, the scheduler takes the newest, and of those the first by name.
        """
        self._classes.pop(name, None)
        if served:
            self._classes[name] = served
        by_name = (self._classes[each] for each in sorted(self._classes, reverse=True))
        self.served = {each.resource: each.by for each in sorted(by_name, key=lambda each: each.created)}

    def allocate(self, node: str, device: Device, claim: NamespacedName) -> None:
        self._holders.setdefault(node, {})[device] = claim

    def deallocate(self, node: str, device: Device, claim: NamespacedName) -> None:
        holders = self._holders.get(node, {})
        if holders.get(device) == claim:  # a new list can show a device's next claim before the last one has gone
            del holders[device]
            if not holders:
                del self._holders[node]

    def channel_holder(self, node: str) -> NamespacedName | None:
        return next((claim for each, claim in self._holders.get(node, {}).items() if each.resource == CHANNEL), None)

    def gpu_holders(self, node: str) -> set[NamespacedName]:
        return {claim for each, claim in self._holders.get(node, {}).items() if each.resource != CHANNEL}

    def gpu_resources(self, node: str) -> set[str]:
        """The resource names of the GPU classes of which the node has devices."""
        return {*(self._assumed or (each.resource for each in self._published(node)))} - {CHANNEL}

    def total(self, node: str, resource: str) -> int:
        return self._assumed.get(resource, 0) if self._assumed else len(self._published(node, resource))

    def allocated(self, node: str, resource: str) -> int:
        if self._assumed:
            return sum(each.resource == resource for each in self._holders.get(node, ()))
        return self.total(node, resource) - len(self._unallocated(node, resource))

    def tainted(self, node: str, resource: str, tolerations: Sequence[Taint] = ()) -> int:
        """How many unallocated devices have a taint that is not tolerated."""
        return sum(
            not tolerates_all(
                tolerations,
                (*device.taints, *(each.taint for each in self._rules.values() if each.covers(node, device))),
            )
            for device in self._unallocated(node, resource)
        )

    def _unallocated(self, node: str, resource: str) -> list[Device]:
        taken = {(each.driver, each.name) for each in self._holders.get(node, ())}
        return [each for each in self._published(node, resource) if (each.driver, each.name) not in taken]

    def _published(self, node: str, resource: str | None = None) -> list[Device]:
        """The node's devices of one resource, or of all. Only a pool's newest slices count.

        For the channel resource it is only the first device, since a claim always gets that, however many there are.
        """
        offers = self._offers.get(node, {}).values()
        newest = {each.devices[0].driver: each.generation for each in sorted(offers, key=lambda each: each.generation)}
        current = (each for each in offers if each.generation == newest[each.devices[0].driver])
        found = [device for each in current for device in each.devices if resource in (None, device.resource)]
        return found[:1] if resource == CHANNEL else found
