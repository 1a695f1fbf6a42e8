"""The controller that counts the idle GPUs behind held channels. Stranded ones also get an Event on their domain.

The webhook warned of a small Pod too, but that warning went to the Pod's controller, where nobody reads it.
"""

import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.fabric._sizes import Sizes
from nvlink_webhook.fabric._usage import NodeUse, Prospects, pod_with_the_channel, stranded_in_a_share, use_of
from nvlink_webhook.kube import events
from nvlink_webhook.kube._api import Api
from nvlink_webhook.kube._fabric import FabricWatch
from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.model import domains
from nvlink_webhook.model._events import Event, Subject
from nvlink_webhook.model._findings import Finding, warning
from nvlink_webhook.model.codes import Code
from nvlink_webhook.policy.warnings import sub_node_notice
from nvlink_webhook.reconciler.runner import Runner
from nvlink_webhook.reconciler.waste import STRANDED, WasteGauge

_DOMAIN_ONLY = WasteGauge(
    "nvlink_webhook_domain_only_gpus", "Idle GPUs behind shared channels, which only one domain's Pods can use."
)
_RECHECK = 5.0
"""Seconds between looks at idle GPUs in a share. Whether a Pod can come depends on more than their node."""


class _Stranding(NamedTuple):
    namespace: str
    gpus: int
    reported_on: str | None
    """The uid of the domain on which an Event covers it."""
    domain_only: int = 0


class StrandingController:
    """Reports stranded GPUs. Its keys are the nodes.

    `has_opted_out(namespace)` spares a namespace an Event whose advice it has taken. `shares` says whether sharing
    is on.
    """

    key_name = "node"

    def __init__(
        self,
        api: Api,
        watch: FabricWatch,
        recorder: events.Recorder,
        has_opted_out: Callable[[str], Awaitable[bool]],
        *,
        by_namespace: bool = False,
        shares: bool = False,
        sizes: Sizes | None = None,
    ) -> None:
        self._runner = Runner[str](api)
        self._watch, self._fabric, self._recorder, self._has_opted_out = watch, watch.fabric, recorder, has_opted_out
        self._shares, self._sizes = shares, {} if sizes is None else sizes
        self._prospects, self._prospects_until = Prospects(self._fabric, self._sizes), 0.0
        self._nodes: dict[str, _Stranding] = {}
        self._reported: Counter[str | None] = Counter()
        """By `reported_on`, the number of nodes. A domain gets one Event until none is left."""
        self.caches: list[Cache[Any]] = []
        watch.fabric.node_listeners.append(self._changed)
        STRANDED.follow(partial(self._total, lambda each: each.gpus), by_namespace=by_namespace)
        _DOMAIN_ONLY.follow(partial(self._total, lambda each: each.domain_only), by_namespace=by_namespace)

    async def run(self) -> None:
        try:
            await self._runner.run(self, after=self._watch.caches)
        finally:
            self._nodes.clear()
            self._reported.clear()

    def keys(self) -> Iterable[str]:
        return list(self._fabric.hosts)

    async def reconcile(self, key: str) -> float | None:
        if time.monotonic() > self._prospects_until:  # a huge gang is on many nodes, and is slow to count
            self._prospects, self._prospects_until = Prospects(self._fabric, self._sizes), time.monotonic() + 1
        fabric, host = self._fabric, self._fabric.hosts.get(key)
        use, claim = host and use_of(fabric, host, self._prospects), fabric.devices.channel_holder(key)
        if not (host and use and claim and (use.stranded or use.domain_only)):
            self._keep(key, None)
            return None
        namespace, pod, is_shared = claim[0], pod_with_the_channel(fabric, host), domains.for_share(claim[1])
        is_ours = pod and not pod.terminating and domains.for_template(pod.template)
        domain = fabric.domains.get((namespace, pod.template or "")) if pod and is_ours else None
        if domain and await self._has_opted_out(namespace):
            self._keep(key, _Stranding(namespace, use.stranded + use.domain_only, None))
        elif pod and domain and use.stranded:
            if not self._reported[domain.uid]:
                self._recorder.post(namespace, Event(Subject.domain(domain.name, domain.uid), self._finding(pod, use)))
            self._keep(key, _Stranding(namespace, use.stranded, domain.uid))
        else:
            self._keep(key, _Stranding(namespace, use.stranded, None, use.domain_only))
        return _RECHECK if is_shared else None

    def _finding(self, pod: PodRecord, use: NodeUse) -> Finding:
        if pod.sharing:
            return stranded_in_a_share(f"The Pods in the share of {pod.name}", use.stranded)
        said = sub_node_notice(f"Pod {pod.name}", pod.gpus, use.gpus, stranded=use.stranded, shares=self._shares)
        return warning(Code.GPUS_STRANDED, said.message, said.remedy)

    def _keep(self, node: str, stranding: _Stranding | None) -> None:
        if before := self._nodes.pop(node, None):
            self._reported -= Counter([before.reported_on])
        if stranding:
            self._nodes[node] = stranding
            self._reported[stranding.reported_on] += 1

    def _changed(self, node: str) -> None:
        if node in self._nodes or self._fabric.devices.channel_holder(node):
            self._runner.changed(node)

    def _total(self, amount: Callable[[_Stranding], int]) -> Counter[str]:
        gpus: Counter[str] = Counter()
        for each in self._nodes.values():
            gpus[each.namespace] += amount(each)
        return gpus
