"""The controller that reports stranded GPUs, in a gauge and in an Event on the domain whose Pod strands them.

The webhook warned of a small Pod too, but that warning went to the Pod's controller, where nobody reads it.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, NamedTuple

from nvlink_webhook.fabric._usage import pod_with_the_channel, use_of
from nvlink_webhook.kube import events
from nvlink_webhook.kube._api import Api
from nvlink_webhook.kube._fabric import FabricWatch
from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.model import domains
from nvlink_webhook.model._events import Event, Subject
from nvlink_webhook.model._findings import warning
from nvlink_webhook.model.codes import Code
from nvlink_webhook.policy.warnings import sub_node_notice
from nvlink_webhook.reconciler.runner import Runner
from nvlink_webhook.reconciler.waste import STRANDED


class _Stranding(NamedTuple):
    namespace: str
    gpus: int
    reported_on: str | None
    """The uid of the domain on which an Event covers it."""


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
    ) -> None:
        self._runner = Runner[str](api)
        self._watch, self._fabric, self._recorder, self._has_opted_out = watch, watch.fabric, recorder, has_opted_out
        self._shares = shares
        self._nodes: dict[str, _Stranding] = {}
        self._reported: Counter[str | None] = Counter()
        """By `reported_on`, the number of nodes. A domain gets one Event until none is left."""
        self.caches: list[Cache[Any]] = []
        watch.fabric.node_listeners.append(self._changed)
        STRANDED.follow(self._stranded_gpus, by_namespace=by_namespace)

    async def run(self) -> None:
        try:
            await self._runner.run(self, after=self._watch.caches)
        finally:
            self._nodes.clear()
            self._reported.clear()

    def keys(self) -> Iterable[str]:
        return list(self._fabric.hosts)

    async def reconcile(self, key: str) -> float | None:
        fabric, host = self._fabric, self._fabric.hosts.get(key)
        use, claim = host and use_of(fabric, host), fabric.devices.channel_holder(key)
        if not (host and use and claim and use.stranded):
            self._keep(key, None)
            return None
        namespace, pod, reported_on = claim[0], pod_with_the_channel(fabric, host), None
        is_ours = pod and not pod.terminating and domains.for_template(pod.template)
        domain = fabric.domains.get((namespace, pod.template or "")) if pod and is_ours else None
        if pod and domain and not await self._has_opted_out(namespace):
            reported_on = domain.uid
            if not self._reported[domain.uid]:
                said = sub_node_notice(
                    f"Pod {pod.name}", pod.gpus, use.gpus, stranded=use.stranded, shares=self._shares
                )
                finding = warning(Code.GPUS_STRANDED, said.message, said.remedy)
                self._recorder.post(namespace, Event(Subject.domain(domain.name, domain.uid), finding))
        self._keep(key, _Stranding(namespace, use.stranded, reported_on))
        return None

    def _keep(self, node: str, stranding: _Stranding | None) -> None:
        if before := self._nodes.pop(node, None):
            self._reported -= Counter([before.reported_on])
        if stranding:
            self._nodes[node] = stranding
            self._reported[stranding.reported_on] += 1

    def _changed(self, node: str) -> None:
        if node in self._nodes or self._fabric.devices.channel_holder(node):
            self._runner.changed(node)

    def _stranded_gpus(self) -> Counter[str]:
        gpus: Counter[str] = Counter()
        for each in self._nodes.values():
            gpus[each.namespace] += each.gpus
        return gpus
