"""Keeps a Fabric current from the caches."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec import Raw

from nvlink_webhook.kube import resources
from nvlink_webhook.kube.api import decode
from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.kube.resources import Selection
from nvlink_webhook.model import domains
from nvlink_webhook.model.objects import Object
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.model.scheduling import AllocatedClaim, Node, PodScheduling, ReportedDomain, ResourceSlice
from nvlink_webhook.placement.fabric import Fabric, held_by, host_of, offered_by, report_of
from nvlink_webhook.placement.members import GangKey, Member, member_of
from nvlink_webhook.policy.settings import Policy


class FabricObserver:
    """`shared` holds the caches of Pods, claims, templates and domains that exist already. We read along with them."""

    def __init__(self, shared: Sequence[Cache[Any]], policy: Policy) -> None:
        self._policy = policy
        self._places = policy.placement == "clique"
        self.fabric = fabric = Fabric(policy.gpus_per_node, slices_known=self._places)
        self.listeners: list[Callable[[set[GangKey]], None]] = []
        """Each is called after every change, with the gangs that it touches."""
        self.namespace_listeners: list[Callable[[str], None]] = []
        """Each is called after every change, with the namespace of the object that changed."""
        by_name: Mapping[str, Cache[Any]] = {cache.name: cache for cache in shared}

        def read_along(resource: resources.Resource, shape: type, trim: Callable[[Any], Any], put: Any) -> Cache[Any]:
            return by_name[resource.plural].follower(shape, trim, on_value=self._then_tell(put))

        self.own_caches: list[Cache[Any]] = [
            Cache(
                [Selection(resources.NODES)],
                Node,
                partial(host_of, policy=policy),
                on_value=self._then_tell(lambda _, name, host: fabric.put_node(name, host)),
                name="cliques",
            )
        ]
        """The caches that need a list and a watch of their own."""
        if self._places:
            on_slice = self._then_tell(lambda _, name, offered: fabric.put_slice(name, offered))
            trim_slice = partial(offered_by, policy=policy)
            self.own_caches.append(Cache([Selection(resources.SLICES)], ResourceSlice, trim_slice, on_value=on_slice))
        self.caches: list[Cache[Any]] = [
            *self.own_caches,
            read_along(resources.PODS, Raw, self._member, fabric.put_pod),
            read_along(resources.CLAIMS, AllocatedClaim, partial(held_by, policy=policy), fabric.put_claim),
            read_along(resources.CLAIM_TEMPLATES, Object, _is_ours, fabric.put_template),
            read_along(resources.COMPUTE_DOMAINS, ReportedDomain, report_of, fabric.put_domain),
        ]

    def _member(self, raw: Raw) -> Member | None:
        pod = decode(raw, Pod)
        # Only placement needs the CPU and memory of every Pod. Without it, a large cluster's other Pods cost nothing.
        if not (self._places or pod.spec.resource_claims or pod.spec.scheduling_gates or self._has_gpus(pod)):
            return None
        return member_of(pod, decode(raw, PodScheduling), {}, self._policy)

    def _has_gpus(self, pod: Pod) -> bool:
        limits = (each.resources.limits for each in pod.spec.containers or () if each.resources)
        return any(self._policy.is_gpu_resource(name) for each in limits for name in each or ())

    def _then_tell(self, put: Callable[[str, str, Any], set[GangKey]]) -> Callable[[str, str, Any], None]:
        def on_value(namespace: str, name: str, value: Any) -> None:
            touched = put(namespace, name, value)
            for listener in self.listeners:
                listener(touched)
            for of_namespace in self.namespace_listeners:
                of_namespace(namespace)

        return on_value


def _is_ours(template: Object) -> bool | None:
    return True if domains.for_template(template.metadata.name) else None
