"""Two ways to observe a namespace: from the caches, and live from the API server."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from nvlink_webhook.config.resolution import WorkloadConfig
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.kube._api import Api, ignoring
from nvlink_webhook.kube._dra import DraCaches
from nvlink_webhook.kube._fabric import pod_cache
from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.kube.configs import ConfigStore
from nvlink_webhook.kube.resources import (
    CLAIM_TEMPLATES,
    CLAIMS,
    COMPUTE_DOMAINS,
    NAMESPACES,
    NODES,
    PODS,
    Selection,
    across,
)
from nvlink_webhook.kube.transport import ApiError
from nvlink_webhook.model import names
from nvlink_webhook.model.claims import Devices, ResourceClaim, ResourceClaimTemplate
from nvlink_webhook.model.domains import is_enrolled
from nvlink_webhook.model.objects import ComputeDomain, Object
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.reconciler.domains import _trimming as trimming
from nvlink_webhook.reconciler.domains._index import NamespaceIndex
from nvlink_webhook.reconciler.domains.actions import Action, Create, Evict, Mark, Wake, Withdraw
from nvlink_webhook.reconciler.domains.observed import Observed, Stance
from nvlink_webhook.runtime.logs import log
from nvlink_webhook.runtime.pacing import Clock

V = TypeVar("V")


class _Namespace(NamedTuple):
    name: str
    enrolled: bool
    from_nvca: bool


class Observer:
    """The caches on which domains depend. `changed(namespace)` is called when a cached observation may have changed."""

    def __init__(
        self,
        own_namespace: str,
        only: Sequence[str],
        policy: Policy,
        changed: Callable[[str], None],
        nodes_changed: Callable[[str], None],
        clock: Clock = time.monotonic,
    ) -> None:
        self._own_namespace = own_namespace
        self._changed = changed
        self._inventories: dict[str, NamespaceIndex] = {}
        self._namespaces = Cache(
            [Selection(NAMESPACES, name=scope) for scope in only or (None,)],
            Object,
            self._namespace,
            bucket=lambda namespace: namespace.name,
            on_change=changed,
            clock=clock,
        )
        self._configs = ConfigStore(only, policy.follow_miniservices, changed)
        self._domains = Cache(
            across(only, COMPUTE_DOMAINS),
            ComputeDomain,
            trimming.trim_domain,
            on_change=changed,
            on_value=self._into_inventory(NamespaceIndex.put_domain),
            clock=clock,
        )
        self.pods = pod_cache(only, policy, clock)
        self.pods.listen(self._pod_changed)
        self._templates = Cache(
            across(only, CLAIM_TEMPLATES),
            ResourceClaimTemplate,
            trimming.domains_named_in,
            on_change=changed,
            on_value=self._into_inventory(NamespaceIndex.put_template),
            salvage=trimming.salvage_devices,
            stand_in=trimming.unreadable_devices,
            clock=clock,
        )
        self._claims = Cache(
            across(only, CLAIMS),
            ResourceClaim,
            trimming.domains_named_in,
            on_change=changed,
            on_value=self._into_inventory(NamespaceIndex.put_claim),
            salvage=trimming.salvage_devices,
            stand_in=trimming.unreadable_devices,
            clock=clock,
        )
        self._nodes = Cache(
            [Selection(NODES, labels=names.DOMAIN_UID_LABEL, metadata_only=True)],
            Object,
            _domain_uid,
            bucket=str,
            on_change=nodes_changed,
            clock=clock,
        )
        self.dra = DraCaches(self._claims, self._templates, self._domains)
        self.caches: list[Cache[Any]] = [
            self._namespaces,
            *self._configs.caches,
            self._domains,
            self.pods,
            self._templates,
            self._claims,
            self._nodes,
        ]

    def namespaces(self) -> list[str]:
        return self._namespaces.buckets()

    async def config(self, api: Api, namespace: str) -> WorkloadConfig:
        """The cached config. It is not decoded for a namespace in which we have nothing to do."""
        found = self._namespaces[namespace].get(namespace)
        claimants = (pod for pod in self.pods[namespace].values() if pod.has_claims)
        if not (found and (found.enrolled or self._domains[namespace] or any(claimants))):
            return WorkloadConfig()
        try:
            return await self._configs.cached(api, namespace)
        except ApiError:
            raise
        except Exception as error:  # as with any invalid config, Pods get their domains and nothing is deleted
            log.error("cannot read the workload config", error=repr(error)[:200])
            return WorkloadConfig(error="the workload config cannot be read", exists=True)

    def stance(self, namespace: str, config: WorkloadConfig) -> Stance | None:
        """The namespace's stance. None if it is gone or terminating, or if we could not read it yet."""
        found = self._namespaces[namespace].get(namespace)
        if found is None or not all(cache.has_listed(namespace) for cache in self.caches):
            return None
        return Stance(found.enrolled, config, found.from_nvca)

    def is_enrolled(self, namespace: str) -> bool:
        found = self._namespaces[namespace].get(namespace)
        return found is not None and found.enrolled

    def has_domains(self, namespace: str) -> bool:
        return bool(self._domains[namespace])

    def inventory(self, namespace: str) -> NamespaceIndex:
        """The namespace's cached objects, indexed. It is kept current until `drop_inventory` is called."""
        if namespace not in self._inventories:
            inventory = self._inventories[namespace] = NamespaceIndex(lambda uid: list(self._nodes[uid]))
            pods = self.pods[namespace].values()
            inventory.fill(self._domains[namespace], self._templates[namespace], self._claims[namespace], pods)
        return self._inventories[namespace]

    def drop_inventory(self, namespace: str) -> None:
        self._inventories.pop(namespace, None)

    def sees_a_user(self, namespace: str, domain: str) -> bool:
        found = self._domains[namespace].get(domain)
        state = self.inventory(namespace).state_of(found.template) if found else None
        return bool(state and (state.pods or state.suspects))

    def shows(self, namespace: str, action: Action) -> bool:
        """Whether the caches show the action's result, or that its object is gone."""
        about = action.about
        if isinstance(action, Wake | Withdraw | Evict):
            pod = self.pods[namespace].get(about.name)
            if pod is None or pod.uid != about.uid:
                return True
            if isinstance(action, Withdraw):
                return pod.added_claim is None
            return pod.woken_for == action.template_uid if isinstance(action, Wake) else pod.terminating
        domain = self._domains[namespace].get(about.name)
        if isinstance(action, Create):
            return domain is not None
        if domain is None or domain.metadata.uid != about.uid or domain.metadata.deletion_timestamp:
            return True
        if isinstance(action, Mark):
            read = domain.metadata.label if action.field == "labels" else domain.metadata.annotation
            return read(action.key) == action.value
        return False

    async def live(self, api: Api, namespace: str, uids: Sequence[str]) -> Observed | None:
        """Read the namespace from the API server, with the Nodes of the domains in `uids`.

        Pods change most often, so they are read late, to be as fresh as possible. Templates come before them and
        claims after, so that we see one or the other even if a claim is made and its template deleted meanwhile.
        """
        raw = await api.get(NAMESPACES, Object, None, namespace)
        found = self._namespace(raw) if raw else None
        if found is None:
            return None
        config = await self._configs.live(api, namespace)
        domains = await self._domains.read_live(api, Selection(COMPUTE_DOMAINS, namespace))
        nodes: dict[str, list[str]] = {}
        if uids:
            labelled = Selection(NODES, labels=f"{names.DOMAIN_UID_LABEL} in ({','.join(uids)})", metadata_only=True)
            for node in await api.items(labelled, Object):
                nodes.setdefault(_domain_uid(node) or "", []).append(node.metadata.name)
        templates: dict[str, Devices] = {}
        with ignoring(404):  # a cluster without DRA has none
            templates = await self._templates.read_live(api, Selection(CLAIM_TEMPLATES, namespace))
        pods = [pod for pod in (await self.pods.read_live(api, Selection(PODS, namespace))).values() if pod.has_claims]
        claims = await self._claims.read_live(api, Selection(CLAIMS, namespace)) if pods else {}
        return Observed(
            found.enrolled,
            config,
            list(domains.values()),
            pods,
            nodes,
            templates,
            claims,
            from_nvca=found.from_nvca,
        )

    def _namespace(self, namespace: Object) -> _Namespace | None:
        if namespace.metadata.deletion_timestamp:
            return None
        metadata = namespace.metadata
        from_nvca = metadata.label(names.NVCA_NAMESPACE_LABEL) == names.NVCA_NAMESPACE_VALUE
        return _Namespace(metadata.name, is_enrolled(metadata, self._own_namespace), from_nvca)

    def _pod_changed(self, namespace: str, name: str, pod: PodRecord | None) -> None:
        """Pass on a change of a Pod that has or had claims. The cache holds the others only for the Fabric."""
        inventory = self._inventories.get(namespace)
        if (pod and pod.has_claims) or (inventory and inventory.has_pod(name)):
            if inventory:
                inventory.put_pod(name, pod)
            self._changed(namespace)

    def _into_inventory(
        self, put: Callable[[NamespaceIndex, str, V | None], None]
    ) -> Callable[[str, str, V | None], None]:
        def on_value(namespace: str, name: str, value: V | None) -> None:
            if inventory := self._inventories.get(namespace):
                put(inventory, name, value)

        return on_value


def _domain_uid(node: Object) -> str | None:
    return node.metadata.label(names.DOMAIN_UID_LABEL)
