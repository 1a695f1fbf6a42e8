"""Two ways to observe a namespace: from the caches, and live from the API server."""

from collections.abc import Callable, Sequence, Set
from functools import partial
from typing import Any, NamedTuple

from nvlink_webhook.config.resolution import WorkloadConfig
from nvlink_webhook.kube.api import Api, decode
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
from nvlink_webhook.model import names
from nvlink_webhook.model.claims import ResourceClaim, ResourceClaimTemplate, devices_of, unless_generated
from nvlink_webhook.model.domains import is_enrolled
from nvlink_webhook.model.objects import ComputeDomain, Object
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.reconciler.domains.actions import Action, Create, Evict, Mark, Wake
from nvlink_webhook.reconciler.domains.observed import Observed, claimant


class _Namespace(NamedTuple):
    name: str
    enrolled: bool


class Observer:
    """`changed(namespace)` is called when a cached observation may have changed."""

    def __init__(
        self,
        own_namespace: str,
        only: Sequence[str],
        policy: Policy,
        changed: Callable[[str], None],
        nodes_changed: Callable[[str], None],
    ) -> None:
        self._own_namespace = own_namespace
        self._claimant = partial(claimant, policy=policy)
        self._namespaces = Cache(
            [Selection(NAMESPACES, name=scope) for scope in only or (None,)],
            Object,
            self._namespace,
            bucket=lambda namespace: namespace.name,
            on_change=changed,
        )
        self._configs = ConfigStore(only, policy.follow_miniservices, changed)
        self._domains = Cache(across(only, COMPUTE_DOMAINS), ComputeDomain, lambda each: each, on_change=changed)
        self._pods = Cache(across(only, PODS), Pod, self._claimant, on_change=changed)
        self._templates = Cache(across(only, CLAIM_TEMPLATES), ResourceClaimTemplate, devices_of, on_change=changed)
        self._claims = Cache(across(only, CLAIMS), ResourceClaim, unless_generated, on_change=changed)
        self._nodes = Cache(
            [Selection(NODES, labels=names.DOMAIN_UID_LABEL, metadata_only=True)],
            Object,
            _domain_uid,
            bucket=str,
            on_change=nodes_changed,
        )
        self.caches: list[Cache[Any]] = [
            self._namespaces,
            *self._configs.caches,
            self._domains,
            self._pods,
            self._templates,
            self._claims,
            self._nodes,
        ]

    def namespaces(self) -> list[str]:
        return self._namespaces.buckets()

    async def config(self, api: Api, namespace: str) -> WorkloadConfig:
        """The cached config. It is not decoded for a namespace in which we have nothing to do."""
        found = self._namespaces[namespace].get(namespace)
        if found and (found.enrolled or self._domains[namespace] or self._pods[namespace]):
            return await self._configs.cached(api, namespace)
        return WorkloadConfig()

    def cached(self, namespace: str, config: WorkloadConfig | None = None) -> Observed | None:
        """None for a namespace that is gone or terminating, or that we could not read yet."""
        found, config = self._namespaces[namespace].get(namespace), config or self._configs.at_hand(namespace)
        if found is None or config is None or not all(cache.has_listed(namespace) for cache in self.caches):
            return None
        domains = list(self._domains[namespace].values())
        return Observed(
            enrolled=found.enrolled,
            config=config,
            domains=domains,
            pods=list(self._pods[namespace].values()),
            nodes={each.metadata.uid: list(self._nodes[each.metadata.uid]) for each in domains},
            templates=self._templates[namespace],
            claims=self._claims[namespace],
        )

    def sees_a_user(self, namespace: str, domain: str) -> bool:
        observed, found = self.cached(namespace, WorkloadConfig()), self._domains[namespace].get(domain)
        return bool(observed and found and found.template in observed.users())

    def shows(self, namespace: str, action: Action) -> bool:
        """Whether the caches show the action's result, or that its object is gone."""
        about = action.about
        if isinstance(action, Wake | Evict):
            pod = self._pods[namespace].get(about.name)
            if pod is None or pod.uid != about.uid:
                return True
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

    async def catch_up(self, namespace: str, created: Set[str]) -> None:
        """Wait up to a second for the cache to show these domains."""
        await self._domains.catch_up(lambda: self._domains[namespace].keys() >= created, seconds=1)

    async def live(self, api: Api, namespace: str, uids: Sequence[str]) -> Observed | None:
        """Read the namespace from the API server, with the Nodes of the domains in `uids`.

        Pods change most often, so they are read after the config, domains and Nodes, to be as fresh as possible.
        """
        raw = await api.get(NAMESPACES, Object, None, namespace)
        found = self._namespace(raw) if raw else None
        if found is None:
            return None
        config = await self._configs.live(api, namespace)
        domains = await api.items(Selection(COMPUTE_DOMAINS, namespace), ComputeDomain)
        nodes: dict[str, list[str]] = {}
        if uids:
            labelled = Selection(NODES, labels=f"{names.DOMAIN_UID_LABEL} in ({','.join(uids)})", metadata_only=True)
            for node in await api.items(labelled, Object):
                nodes.setdefault(_domain_uid(node) or "", []).append(node.metadata.name)
        pods = [
            pod
            async for page in api.pages(Selection(PODS, namespace))
            for item in page.items or ()
            if (pod := self._claimant(decode(item, Pod)))
        ]
        claims = await api.items(Selection(CLAIMS, namespace), ResourceClaim) if any(pod.claims for pod in pods) else []
        return Observed(
            found.enrolled,
            config,
            domains,
            pods,
            nodes,
            claims={each.metadata.name: devices_of(each) for each in claims},
        )

    def _namespace(self, namespace: Object) -> _Namespace | None:
        if namespace.metadata.deletion_timestamp:
            return None
        return _Namespace(namespace.metadata.name, is_enrolled(namespace.metadata, self._own_namespace))


def _domain_uid(node: Object) -> str | None:
    return node.metadata.label(names.DOMAIN_UID_LABEL)
