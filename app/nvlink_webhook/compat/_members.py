"""The methods and attributes that only a release keeps alive. Each class here holds those of the class of its name."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Set
from typing import Any

from nvlink_webhook.compat._domains import gpus_of
from nvlink_webhook.compat._model import PlannedEvent, as_belonging, as_placement
from nvlink_webhook.compat._views import PodDemands, further_fields
from nvlink_webhook.config.resolution import WorkloadConfig
from nvlink_webhook.fabric._claims import Asked
from nvlink_webhook.fabric._nodes import Host
from nvlink_webhook.fabric._verdict import judge_alone
from nvlink_webhook.model import names
from nvlink_webhook.model._events import Subject
from nvlink_webhook.model.scheduling import Node
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.reconciler.domains import _index, observed
from nvlink_webhook.reconciler.domains.observed import TemplateState


class Api:
    gates = property(lambda self: self.hooks)


class Cache:
    async def catch_up(self: Any, condition: Callable[[], bool], seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():  # noqa: ASYNC110
                    await asyncio.sleep(0.005)


class Case:
    @property
    def scheduling(self: Any) -> PodDemands:
        return further_fields(self.pod)

    @property
    def required_terms(self: Any) -> Any:
        return self.pod.attracted_by

    @property
    def allowed_nodes(self: Any) -> list[Node]:
        allowed = {host.name for host in self.allowed_hosts}
        return [node for node in self.snapshot.nodes if node.metadata.name in allowed]


class Decided:
    @property
    def belonging(self: Any) -> Any:
        return as_belonging(self.place)


class Decision:
    @property
    def placement(self: Any) -> Any:
        return as_placement(self.changes) if self.changes else None

    @property
    def seat(self: Any) -> Any:
        claim = as_placement(self.changes).claim if self.changes else None
        return claim.seat if claim else None


class Fabric:
    def free(self: Any, host: Host, resource: str) -> Any:
        return self.resources.free(host, resource)

    def free_without_gpu_pods(self: Any, host: Host, resource: str) -> Any:
        return self.resources.free_without_gpu_pods(host, resource)

    def capacity(self: Any, host: Host, resource: str) -> Any:
        return self.resources.total(host, resource)

    def used(self: Any, node: str, resource: str) -> Any:
        return self.resources.used(self.hosts.get(node) or Host(node, None, {}, {}), resource)

    def put_template(self: Any, namespace: str, name: str, exists: object) -> Any:
        return self.put_claim_template(namespace, name, Asked() if exists else None)

    @property
    def shares(self: Any) -> Any:
        return self.sharers.by_namespace

    @property
    def unbound_sharers(self: Any) -> Any:
        return self.sharers.unbound


class Installations:
    def how_to_enrol(self: Any, namespace: str) -> str:
        command = f"kubectl label namespace {namespace} {names.ENABLED_LABEL}=true --overwrite"
        is_watched = namespace in (self.serving(namespace).watched or [namespace])
        return command if is_watched else f"add it to watchNamespaces, and run {command}"


class Judging:
    def faults_alone(self: Any, member: Any, owed: Set[str]) -> list[Any]:
        return [fault.completed() for fault in judge_alone(member, self.fabric, self.inquiry(), owed)]


class NamespaceContents:
    @property
    def scheduling(self: Any) -> dict[str, PodDemands]:
        return {pod.metadata.name: further_fields(pod) for pod in self.pods}


class NamespaceIndex:
    def part(self: Any, template: str, *, brief: bool = False) -> Any:
        return self.state_of(template, brief=brief)


class Observed:
    def gpus(self: Any, pod: Any, policy: Policy) -> int:
        return gpus_of(pod, self.templates, self.claims, policy)

    def users(self: Any) -> dict[str, Any]:
        return {state.template: state.users for state in _index.NamespaceIndex.of(self).states() if state.users}

    def parts(self: Any) -> Iterator[TemplateState]:
        return iter(_index.NamespaceIndex.of(self).states())


class Observer:
    def cached(self: Any, namespace: str, config: WorkloadConfig | None = None) -> observed.Observed | None:
        config = config or self._configs.at_hand(namespace)
        stance = self.stance(namespace, config) if config else None
        if stance is None:
            return None
        found = list(self._domains[namespace].values())
        return observed.Observed(
            stance.enrolled,
            stance.config,
            found,
            [pod for pod in self.pods[namespace].values() if pod.has_claims],
            {each.metadata.uid: list(self._nodes[each.metadata.uid]) for each in found},
            self._templates[namespace],
            self._claims[namespace],
            from_nvca=stance.from_nvca,
        )

    async def catch_up(self: Any, namespace: str, created: Set[str]) -> None:
        await Cache.catch_up(self._domains, lambda: self._domains[namespace].keys() >= created, seconds=1)


class PodRecord:
    belonging = property(lambda self: as_belonging(self.place))
    bound = property(lambda self: bool(self.node))
    follows_others = property(lambda self: self.unmodelled.for_sure)
    has_controller = property(lambda self: self.owner is not None)
    in_a_share = property(lambda self: self.sharing is not None)


class Recorder:
    def record(self: Any, event: Any) -> None:
        about = Subject(*(event.about[key] for key in ("apiVersion", "kind", "name", "uid")))
        self._queue(event.namespace, PlannedEvent(about, event.reason, event.message, event.warning))


class Share:
    growing = property(lambda _: set())


class SharePlan:
    def is_stranded(self: Any, member: Any) -> Any:
        return self.is_shut_out(member)


class Totals:
    def record(self: Any, namespace: str, plan: Any) -> None:
        self.set(namespace, plan.counts())

    def clear(self: Any) -> None:
        self._namespaces.clear()


class Verdict:
    notices = property(lambda self: self.findings)
