"""Removes our gate from Pods once, for when no reconciler will. It needs only Nodes and Pods."""

import time
from collections.abc import AsyncIterator, Callable, Sequence

from msgspec import Raw, Struct

from nvlink_webhook.errors import Error
from nvlink_webhook.kube import gates
from nvlink_webhook.kube.api import Api, decode, ignoring
from nvlink_webhook.kube.resources import NODES, PODS, Selection, across
from nvlink_webhook.kube.transport import ApiError
from nvlink_webhook.model import names
from nvlink_webhook.model.pod import Gate, Pod
from nvlink_webhook.model.results import Result
from nvlink_webhook.model.scheduling import Node, PodScheduling
from nvlink_webhook.placement.fabric import Fabric, host_of
from nvlink_webhook.placement.matching import Constraints
from nvlink_webhook.placement.members import Member, Needs, member_of
from nvlink_webhook.placement.planner import Release, Timers, plan_releases
from nvlink_webhook.policy.settings import Policy


class Outcome(Result, frozen=True):
    namespace: str
    pod: str
    clique: str | None
    error: str | None = None
    """Why the Pod is still behind our gate."""


class _Identity(Struct):
    name: str
    namespace: str
    uid: str


class _Gates(Struct, rename="camel"):
    scheduling_gates: tuple[Gate, ...] = ()


class _BarePod(Struct):
    """What can be read of every Pod, however odd the rest of it is."""

    metadata: _Identity
    spec: _Gates


async def plan(api: Api, namespaces: Sequence[str], policy_in: Callable[[str], Policy]) -> list[Release]:
    """A release for each gated Pod in `namespaces`, or in all if that is empty.

    Pinned Pods come first, so that they are bound before Pods without a pin can take their nodes.
    """
    policy = policy_in(namespaces[0] if namespaces else "")
    fabric = Fabric(policy.gpus_per_node, slices_known=False)
    for node in await api.items(Selection(NODES), Node):
        fabric.put_node(node.metadata.name, host_of(node, policy))
    async for raw in _pods(api, namespaces):
        member = _member(raw, policy_in)
        if member and (not namespaces or member.namespace in namespaces or not member.gated):
            fabric.put_pod(member.namespace, member.name, member)
    releases = plan_releases(fabric, {}, Timers(), time.time(), wait=None).releases
    return sorted(releases, key=lambda each: (each.clique is None, each.pod.namespace, each.pod.name))


async def carry_out(api: Api, decided: Release) -> Outcome:
    """A refusal is returned and not raised, so that one namespace's admission policy does not hold up the others."""
    pod = decided.pod
    try:
        await gates.release(api, decided)
    except ApiError as error:
        if decided.has_optional_pin and error.status in gates.REFUSALS:
            return await carry_out(api, Release(pod))  # the policy may object only to the pin
        return Outcome(pod.namespace, pod.name, None, str(error))
    return Outcome(pod.namespace, pod.name, decided.clique)


async def _pods(api: Api, namespaces: Sequence[str]) -> AsyncIterator[Raw]:
    """The Pods of the whole cluster, since all of them take room; failing that, those of `namespaces`."""
    if namespaces:
        with ignoring(403):
            async for raw in api.raw_items(Selection(PODS)):
                yield raw
            return
    for selection in across(namespaces, PODS):
        async for raw in api.raw_items(selection):
            yield raw


def _member(raw: Raw, policy_in: Callable[[str], Policy]) -> Member | None:
    """A gated Pod that cannot be read is in no gang, and so is released without a pin."""
    bare = decode(raw, _BarePod)
    identity = bare.metadata
    try:
        return member_of(decode(raw, Pod), decode(raw, PodScheduling), {}, policy_in(identity.namespace))
    except (Error, ValueError):
        if Gate(names.PLACEMENT_GATE) not in bare.spec.scheduling_gates:
            return None
        return Member(identity.namespace, identity.name, Needs((), Constraints()), uid=identity.uid, gated=True)
