"""A cluster's cliques, what is on their nodes, and its gangs: an index that is updated one object at a time."""

import sys
from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from nvlink_webhook.model import names
from nvlink_webhook.model.claims import devices_of
from nvlink_webhook.model.objects import LONGEST_NAME
from nvlink_webhook.model.scheduling import AllocatedClaim, Node, ReportedDomain, ResourceSlice, Taint
from nvlink_webhook.placement.capacity import is_channel
from nvlink_webhook.placement.members import CLAIMED_GPUS, Amounts, GangKey, Member, thousandths
from nvlink_webhook.policy.settings import Policy

CHANNEL = "IMEX channel"
"""Stands among the resource names for a node's one channel."""
_PASSING_TAINTS = "node.kubernetes.io/"

K = TypeVar("K")
V = TypeVar("V")
Name = tuple[str, str]
"""A namespace and a name."""


@dataclass(frozen=True, slots=True)
class Host:
    """All that we keep of a Node. A heartbeat changes none of it."""

    name: str
    clique: str | None
    labels: Mapping[str, str]
    allocatable: Mapping[str, int]
    """In thousandths."""
    taints: tuple[Taint, ...] = ()
    """Those that keep Pods away for good."""
    passing_taints: tuple[Taint, ...] = ()
    """Those that Kubernetes sets for a condition, such as memory pressure."""
    usable: bool = True
    """It is ready, not cordoned, and has its clique label."""


def host_of(node: Node, policy: Policy) -> Host | None:
    """None for a Node with neither a clique nor GPUs."""
    allocatable = node.status.allocatable or {}
    if not (node.clique or any(map(policy.is_gpu_resource, allocatable))):
        return None
    labels = {sys.intern(key): sys.intern(value) for key, value in (node.metadata.labels or {}).items()}
    labels.pop(names.DOMAIN_UID_LABEL, None)
    taints = [taint for taint in node.spec.taints if taint.effect != "PreferNoSchedule"]
    return Host(
        node.metadata.name,
        node.clique or None,
        labels,
        dict(thousandths(allocatable)),
        tuple(taint for taint in taints if not taint.key.startswith(_PASSING_TAINTS)),
        tuple(taint for taint in taints if taint.key.startswith(_PASSING_TAINTS)),
        usable=bool(node.clique) and node.ready and not node.spec.unschedulable,
    )


def held_on_its_node(member: Member) -> Amounts:
    return (*member.needs.requests, (CHANNEL, 1000 * member.has_channel))


class Held(NamedTuple):
    """What one ResourceClaim holds, or one ResourceSlice offers: a node and a kind of device for each."""

    devices: tuple[tuple[str, str], ...]
    domain_uid: str | None = None
    terminating: bool = False


def held_by(claim: AllocatedClaim, policy: Policy) -> Held | None:
    devices = _gpus_and_channels(((each.pool, each.driver, each.device) for each in claim.devices), policy)
    domain_uid = devices_of(claim).domain_uid
    return Held(devices, domain_uid, bool(claim.metadata.deletion_timestamp)) if devices or domain_uid else None


def offered_by(resource_slice: ResourceSlice, policy: Policy) -> Held | None:
    spec = resource_slice.spec
    devices = _gpus_and_channels(((spec.node_name, spec.driver, each.name) for each in spec.devices or ()), policy)
    return Held(devices) if devices else None


def _gpus_and_channels(devices: Iterable[tuple[str, str, str]], policy: Policy) -> tuple[tuple[str, str], ...]:
    return tuple(
        (sys.intern(node), CHANNEL if is_channel(driver, name) else CLAIMED_GPUS)
        for node, driver, name in devices
        if is_channel(driver, name) or driver in policy.gpu_device_classes  # a GPU driver is named like its class
    )


class DomainReport(NamedTuple):
    """A ComputeDomain, and what NVIDIA's driver says of it."""

    name: str
    uid: str
    template: str
    not_ready: bool
    unready_nodes: tuple[str, ...] = ()


def report_of(domain: ReportedDomain) -> DomainReport | None:
    """None once its deletion has begun, since the driver stops IMEX at that moment."""
    if domain.metadata.deletion_timestamp:
        return None
    nodes = (domain.status.nodes if domain.status else None) or ()
    unready = tuple(node.name[: LONGEST_NAME + 1] for node in nodes if node and node.status == "NotReady")
    not_ready = domain.driver_status == "NotReady"
    return DomainReport(domain.metadata.name, domain.metadata.uid, domain.template, not_ready, unready)


class Sight(NamedTuple):
    """What could be read. The user of a report may lack some rights, and what is hidden must not count as missing."""

    nodes: bool = True
    domains: bool = True
    claims: bool = True
    """ResourceClaims and their templates."""


class Fabric:
    """Each `put_` method takes None for an object that is gone, and returns the gangs whose verdict may change.

    Without `slices_known`, each node is taken to publish a channel, and `gpus_per_node` GPUs for claims.
    """

    def __init__(self, gpus_per_node: int, *, slices_known: bool) -> None:
        self.sees = Sight()
        self.gpus_per_node = gpus_per_node
        self.hosts: dict[str, Host] = {}
        self.cliques: dict[str, dict[str, Host]] = {}
        self.gangs: dict[GangKey, dict[str, Member]] = {}
        self.replicas: dict[GangKey, dict[str, Member]] = {}
        """The members of the sets of prefill and decode once more, by `placed_with`."""
        self.placeable = ChainMap(self.gangs, self.replicas)
        self.shares: dict[str, dict[str, dict[str, Member]]] = {}
        """By namespace and share, the Pods that name it."""
        self.unbound_sharers: dict[str, Counter[str]] = {}
        """By namespace and share, how many of those are on no node."""
        self.gated: dict[Name, Member] = {}
        self.claims: dict[Name, Held] = {}
        self.templates: set[Name] = set()
        self.domains: dict[Name, DomainReport] = {}
        """By the name of the domain's template."""
        self._assumed = None if slices_known else {CHANNEL: 1000, CLAIMED_GPUS: 1000 * gpus_per_node}
        self._members: dict[Name, Member] = {}
        self._slices: dict[str, Held] = {}
        self._domain_templates: dict[Name, str] = {}
        self._gangs_of_template: dict[Name, Counter[GangKey]] = {}
        self._gangs_on: dict[str, Counter[GangKey]] = {}
        # Each of these holds, for each node, thousandths of each resource.
        self._by_pods: dict[str, Counter[str]] = {}
        self._by_cpu_pods: dict[str, Counter[str]] = {}
        self._by_claims: dict[str, Counter[str]] = {}
        self._published: dict[str, Counter[str]] = {}

    def member(self, namespace: str, name: str) -> Member | None:
        return self._members.get((namespace, name))

    def clique_of(self, node: str | None) -> str | None:
        host = self.hosts.get(node or "")
        return host.clique if host else None

    def node_of_share(self, namespace: str, share: str) -> str | None:
        """The node whose channel the share holds. That shows first in its claim, and then in a Pod."""
        claim, pods = self.claims.get((namespace, share)), self.shares.get(namespace, {}).get(share, {})
        nodes = (*(node for node, _ in (claim.devices if claim else ())), *(pod.node for pod in pods.values()))
        return next(filter(None, nodes), None)

    def node_for(self, member: Member) -> str | None:
        """The node that a Pod is on, or that its share ties it to."""
        return member.node or (member.sharing and self.node_of_share(member.namespace, member.sharing.share))

    def free(self, host: Host, resource: str) -> int:
        return self.capacity(host, resource) - self.used(host.name, resource)

    def free_without_gpu_pods(self, host: Host, resource: str) -> int:
        return self.capacity(host, resource) - self._by_cpu_pods.get(host.name, Counter())[resource]

    def capacity(self, host: Host, resource: str) -> int:
        if resource not in (CHANNEL, CLAIMED_GPUS):
            return host.allocatable.get(resource, 0)
        offered = (self._assumed or self._published.get(host.name, {})).get(resource, 0)
        return min(offered, 1000) if resource == CHANNEL else offered

    def used(self, node: str, resource: str) -> int:
        by_pods = self._by_pods[node][resource] if node in self._by_pods else 0
        if resource not in (CHANNEL, CLAIMED_GPUS) or node not in self._by_claims:
            return by_pods
        # A device shows first in a claim and then in its Pod. It may also be held by a claim alone.
        return max(by_pods, self._by_claims[node][resource])

    def put_pod(self, namespace: str, name: str, member: Member | None) -> set[GangKey]:
        before = self._members.pop((namespace, name), None)
        if before:
            self._count(before, -1)
            self.gated.pop((namespace, name), None)
            for index, key in self._indexes_of(before):
                del index[key][name]
                if not index[key]:
                    del index[key]
        if member:
            self._members[namespace, name] = member
            self._count(member, +1)
            if member.gated and not member.terminating:
                self.gated[namespace, name] = member
            for index, key in self._indexes_of(member):
                index.setdefault(key, {})[name] = member
        return {each.gang for each in (before, member) if each and each.gang}

    def put_node(self, name: str, host: Host | None) -> set[GangKey]:
        before = self.hosts.pop(name, None)
        if before and before.clique:
            del self.cliques[before.clique][name]
            if not self.cliques[before.clique]:
                del self.cliques[before.clique]
        if host:
            # NVIDIA's driver removes the label while its plugin restarts. The node is still in its rack.
            if host.clique is None and before and before.clique:
                host = replace(host, clique=before.clique)
            self.hosts[name] = host
            if host.clique:
                self.cliques.setdefault(host.clique, {})[name] = host
        return set(self._gangs_on.get(name, ()))

    def put_claim(self, namespace: str, name: str, held: Held | None) -> set[GangKey]:
        _swap(self.claims, (namespace, name), held, self._by_claims)
        return set()

    def put_slice(self, name: str, offered: Held | None) -> set[GangKey]:
        _swap(self._slices, name, offered, self._published)
        return set()

    def put_template(self, namespace: str, name: str, exists: object) -> set[GangKey]:
        (self.templates.add if exists else self.templates.discard)((namespace, name))
        return set(self._gangs_of_template.get((namespace, name), ()))

    def put_domain(self, namespace: str, name: str, domain: DomainReport | None) -> set[GangKey]:
        former = self._domain_templates.pop((namespace, name), "")
        if (namespace, former) in self.domains and self.domains[namespace, former].name == name:
            del self.domains[namespace, former]
        if domain:
            self._domain_templates[namespace, name] = domain.template
            self.domains[namespace, domain.template] = domain
        return set(self._gangs_of_template.get((namespace, domain.template if domain else former), ()))

    def _indexes_of(self, member: Member) -> Iterator[tuple[dict[GangKey, dict[str, Member]], GangKey]]:
        if gang := member.gang:
            yield self.gangs, gang
        if (replica := member.placed_with) and replica != gang:
            yield self.replicas, replica

    def _count(self, member: Member, sign: int) -> None:
        if member.node:
            for resource, requested in held_on_its_node(member):
                _add(self._by_pods, member.node, resource, sign * requested)
                if not member.gpus:
                    _add(self._by_cpu_pods, member.node, resource, sign * requested)
        if member.sharing:
            self._count_sharer(member, member.sharing.share, sign)
        if member.gang and member.node:
            _add(self._gangs_on, member.node, member.gang, sign)
        if member.gang and member.template:
            _add(self._gangs_of_template, (member.namespace, member.template), member.gang, sign)

    def _count_sharer(self, member: Member, share: str, sign: int) -> None:
        shares = self.shares.setdefault(member.namespace, {})
        if sign > 0:
            shares.setdefault(share, {})[member.name] = member
        else:
            del shares[share][member.name]
            if not shares[share]:
                del shares[share]
            if not shares:
                del self.shares[member.namespace]
        if not member.node:
            _add(self.unbound_sharers, member.namespace, share, sign)


def _swap(store: dict[K, Held], key: K, held: Held | None, totals: dict[str, Counter[str]]) -> None:
    for node, kind in store.pop(key, Held(())).devices:
        _add(totals, node, kind, -1000)
    if held:
        store[key] = held
        for node, kind in held.devices:
            _add(totals, node, kind, 1000)


def _add(counters: dict[K, Counter[V]], key: K, item: V, amount: int) -> None:
    """Whatever reaches zero is removed, so that the index does not grow with the cluster's history."""
    counter = counters.setdefault(key, Counter())
    counter[item] += amount
    if not counter[item]:
        del counter[item]
    if not counter:
        del counters[key]
