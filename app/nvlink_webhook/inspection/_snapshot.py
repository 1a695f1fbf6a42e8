"""The objects that a report needs, read from a cluster once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from msgspec import Raw

from nvlink_webhook.config.flags import ConfigFile, decode_config_map
from nvlink_webhook.config.resolution import WorkloadConfig, resolve
from nvlink_webhook.fabric._needs import requests_of
from nvlink_webhook.inspection._authorship import wrote_our_claim
from nvlink_webhook.inspection.miniservices import MiniServices, read_mini_services
from nvlink_webhook.inspection.reading import ReportReader
from nvlink_webhook.inspection.views import ListedDomain, Rollable
from nvlink_webhook.kube import resources
from nvlink_webhook.kube._api import Api, decode, ignoring
from nvlink_webhook.kube._dra import DEVICE_TAINT_RULES
from nvlink_webhook.kube.resources import Resource, Selection
from nvlink_webhook.model import names
from nvlink_webhook.model._device_rules import DeviceClass, DeviceTaintRule
from nvlink_webhook.model._findings import Finding
from nvlink_webhook.model._full_pod import FullPod
from nvlink_webhook.model.claims import Devices, Resolved, ResourceClaimTemplate, devices_of, look_up
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.objects import ConfigMap, Metadata, Object
from nvlink_webhook.model.pod import Pod, Quantity
from nvlink_webhook.model.scheduling import AllocatedClaim, Node, ResourceSlice
from nvlink_webhook.policy.gpus import units
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.workloads.registry import RESTART_RESOURCES

T = TypeVar("T", bound=Object)


@dataclass
class NamespaceContents:
    """What is in one namespace."""

    files: dict[str, ConfigFile] = field(default_factory=dict)
    pods: list[FullPod] = field(default_factory=list)
    """The Pods that have not finished."""
    self_bound: set[str] = field(default_factory=set)
    """The names of the Pods that were created with a nodeName."""
    ready: set[str] = field(default_factory=set)
    held_back: set[str] = field(default_factory=set)
    """As kind/name, the owners that a rollout would not restart. Filled by `read_owners`."""
    domains: list[ListedDomain] = field(default_factory=list)
    templates: dict[str, Devices] = field(default_factory=dict)
    claims: dict[str, Devices] = field(default_factory=dict)
    mini_service: ConfigFile | None = None
    """The MiniService's config, only where that decides. `Snapshot.follow_mini_services` sets it."""
    flag_uncertain: bool = False
    """Whether a MiniService that the user may not read may decide here."""
    owners: dict[str, Metadata] = field(default_factory=dict)
    """By kind/name, the owners that another operator may manage. Filled by `read_owners`."""
    self_claimed: set[str] = field(default_factory=set)
    """The names of the Pods whose author, and not the webhook, wrote their claim on a channel of ours."""
    finished: list[FullPod] = field(default_factory=list)
    """The finished Pods that have claims."""

    @property
    def config(self) -> WorkloadConfig:
        return resolve(self.files, self.mini_service)

    def resolve_claims(self, pod: Pod) -> Resolved:
        return look_up(pod, self.templates, self.claims, self._domain_templates)

    @cached_property
    def _domain_templates(self) -> set[str]:
        return {each.template for each in self.domains}


@dataclass
class Snapshot:
    """A cluster at one moment, as far as the user may read it."""

    namespaces: Mapping[str, Metadata]
    contents: defaultdict[str, NamespaceContents] = field(default_factory=lambda: defaultdict(NamespaceContents))
    claims: list[AllocatedClaim] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    slices: list[ResourceSlice] = field(default_factory=list)
    whole_cluster: bool = False
    """Whether the whole cluster was read. If the user may read only their namespace, nothing is known about nodes."""
    unreadable: list[Resource] = field(default_factory=list)
    """What the user may not list even in their namespace. The stock `view` and `edit` roles omit ComputeDomains."""
    mini_services: MiniServices = field(default_factory=MiniServices)
    reader: ReportReader = field(default_factory=ReportReader)
    device_classes: list[DeviceClass] = field(default_factory=list)
    taint_rules: list[DeviceTaintRule] = field(default_factory=list)

    def follow_mini_services(self, policy_in: Callable[[str], Policy]) -> None:
        """Let the MiniService decide in each namespace whose policy says so."""
        for name in self.namespaces:
            if policy_in(name).follow_miniservices:
                self.contents[name].mini_service = self.mini_services.by_namespace.get(name)
                self.contents[name].flag_uncertain = self.mini_services.hidden

    def pods(self) -> Iterator[tuple[FullPod, Resolved]]:
        for contents in self.contents.values():
            for pod in contents.pods:
                yield pod, contents.resolve_claims(pod)

    async def read_if_allowed(self, api: Api, selection: Selection, shape: type[T]) -> list[T]:
        with ignoring(403):
            return await self.reader.items(api, selection, shape)
        self.unreadable.append(selection.resource)
        return []

    def findings(self) -> Iterator[Finding]:
        for resource in self.unreadable:
            message = f"you may not list {resource.plural}, so whatever depends on them is left out"
            yield Finding("info", Code.CHECK_SKIPPED, resource.plural, message, "ask for that right in your namespace")
        yield from self.reader.findings


async def read_cluster(api: Api) -> Snapshot:
    snapshot = Snapshot({})
    namespaces = await snapshot.reader.items(api, Selection(resources.NAMESPACES), Object)
    snapshot.namespaces = {each.metadata.name: each.metadata for each in namespaces}
    snapshot.nodes = await snapshot.reader.each(api, Selection(resources.NODES), _node)
    snapshot.slices = await _all(api, snapshot, resources.SLICES, None, ResourceSlice)
    if await api.served_version(resources.DEVICE_CLASSES):
        snapshot.device_classes = await snapshot.read_if_allowed(api, Selection(resources.DEVICE_CLASSES), DeviceClass)
    if await api.served_version(DEVICE_TAINT_RULES):
        snapshot.taint_rules = await snapshot.read_if_allowed(api, Selection(DEVICE_TAINT_RULES), DeviceTaintRule)
    await _fill(api, snapshot, None)
    snapshot.whole_cluster = True
    return snapshot


async def read_for(api: Api, namespace: str) -> Snapshot:
    """Read the whole cluster, since other namespaces take GPUs and channels too; failing that, only `namespace`."""
    with ignoring(403):
        return await read_cluster(api)
    found = await api.get(resources.NAMESPACES, Object, None, namespace)
    snapshot = Snapshot({namespace: found.metadata} if found else {})
    await _fill(api, snapshot, namespace)
    return snapshot


async def read_owners(api: Api, snapshot: Snapshot, namespace: str | None) -> None:
    for resource in (resources.DEPLOYMENTS, resources.STATEFUL_SETS, resources.DAEMON_SETS):
        with ignoring(403):  # if we may not look, assume that a rollout works, as it does for most owners
            for owner in await snapshot.reader.items(api, Selection(resource, namespace), Rollable):
                name = f"{resource.plural.removesuffix('s')}/{owner.metadata.name}"
                snapshot.contents[owner.metadata.namespace].owners[name] = owner.metadata
                if not owner.rolls:
                    snapshot.contents[owner.metadata.namespace].held_back.add(name)
    for api_version, plural in RESTART_RESOURCES:
        with ignoring(403, 404):
            selection = Selection(Resource(api_version, plural), namespace, metadata_only=True)
            for job in await snapshot.reader.items(api, selection, Object):
                name = f"{plural.removesuffix('s')}/{job.metadata.name}"
                snapshot.contents[job.metadata.namespace].owners[name] = job.metadata


async def _fill(api: Api, snapshot: Snapshot, namespace: str | None) -> None:
    def home(found: Object) -> NamespaceContents:
        return snapshot.contents[found.metadata.namespace]

    def add_pod(raw: Raw) -> None:
        pod = read_pod(raw)
        if pod.finished:
            if pod.spec.resource_claims:
                home(pod).finished.append(pod)
            return
        if pod.ready:
            home(pod).ready.add(pod.metadata.name)
        if f'"{names.NAMED_ITS_NODE}"'.encode() in bytes(raw):
            home(pod).self_bound.add(pod.metadata.name)
        if wrote_our_claim(pod, raw):
            home(pod).self_claimed.add(pod.metadata.name)
        home(pod).pods.append(pod)

    for name in names.CONFIG_MAP_NAMES:
        selection = Selection(resources.CONFIG_MAPS, namespace, name)
        for config_map in await snapshot.reader.items(api, selection, ConfigMap):
            home(config_map).files[name] = decode_config_map(config_map)
    snapshot.mini_services = await read_mini_services(api, snapshot.reader)
    await snapshot.reader.each(api, Selection(resources.PODS, namespace), add_pod)
    for domain in await _all(api, snapshot, resources.COMPUTE_DOMAINS, namespace, ListedDomain):
        home(domain).domains.append(domain)
    for template in await _all(api, snapshot, resources.CLAIM_TEMPLATES, namespace, ResourceClaimTemplate):
        home(template).templates[template.metadata.name] = devices_of(template)
    for claim in await _all(api, snapshot, resources.CLAIMS, namespace, AllocatedClaim):
        home(claim).claims[claim.metadata.name] = devices_of(claim)
        snapshot.claims.append(claim)


async def _all(api: Api, snapshot: Snapshot, resource: Resource, namespace: str | None, shape: type[T]) -> list[T]:
    """List a resource. A 403 for the whole cluster is raised, so that the caller can fall back to one namespace."""
    if not await api.served_version(resource):
        return []
    selection = Selection(resource, namespace)
    if namespace:
        return await snapshot.read_if_allowed(api, selection, shape)
    return await snapshot.reader.items(api, selection, shape)


def read_pod(raw: Raw) -> FullPod:
    """A Pod whose quantities can all be counted. It raises an Error for any other."""
    pod = decode(raw, FullPod).without_withdrawn_claims()
    requests_of(pod)
    for container in (*(pod.spec.init_containers or ()), *(pod.spec.containers or ())):
        if container.resources:
            _check_quantities((container.resources.limits or {}).values())
            _check_quantities((container.resources.requests or {}).values())
    return pod


def _node(raw: Raw) -> Node:
    node = decode(raw, Node)
    _check_quantities((node.status.allocatable or {}).values())
    return node


def _check_quantities(quantities: Iterable[Quantity]) -> None:
    """Raise an Error for a quantity that cannot be counted, while its object can still be left out of the sums."""
    for quantity in quantities:
        units(quantity)
