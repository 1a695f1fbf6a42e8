"""The Fabric of a Snapshot, so that the reports judge gangs as the reconciler does."""

import asyncio
from collections.abc import Callable

from nvlink_webhook.inspection.snapshot import Snapshot
from nvlink_webhook.kube.api import Api
from nvlink_webhook.kube.owners import read_size
from nvlink_webhook.kube.resources import CLAIM_TEMPLATES, CLAIMS, COMPUTE_DOMAINS
from nvlink_webhook.placement.fabric import Fabric, Sight, held_by, host_of, offered_by, report_of
from nvlink_webhook.placement.gangs import Gang, Sizes
from nvlink_webhook.placement.members import member_of
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.workloads.interface import Owned

_READS_AT_ONCE = 8


def fabric_of(snapshot: Snapshot, policy: Policy, policy_in: Callable[[str], Policy] | None = None) -> Fabric:
    """Where several releases serve the cluster, `policy_in(namespace)` gives the policy for that namespace's Pods."""
    fabric = Fabric(policy.gpus_per_node, slices_known=snapshot.whole_cluster)
    fabric.sees = Sight(
        nodes=snapshot.whole_cluster,
        domains=COMPUTE_DOMAINS not in snapshot.unreadable,
        claims=CLAIMS not in snapshot.unreadable and CLAIM_TEMPLATES not in snapshot.unreadable,
    )
    for node in snapshot.nodes:
        fabric.put_node(node.metadata.name, host_of(node, policy))
    for resource_slice in snapshot.slices:
        fabric.put_slice(resource_slice.metadata.name, offered_by(resource_slice, policy))
    for claim in snapshot.claims:
        fabric.put_claim(claim.metadata.namespace, claim.metadata.name, held_by(claim, policy))
    for namespace, contents in snapshot.contents.items():
        for template in contents.templates:
            fabric.put_template(namespace, template, exists=True)
        for domain in contents.domains:
            fabric.put_domain(namespace, domain.metadata.name, report_of(domain))
        own_policy = policy_in(namespace) if policy_in else policy
        for pod in contents.pods:
            name = pod.metadata.name
            member = member_of(pod, contents.scheduling[name], contents.resolve_claims(pod), own_policy, in_full=True)
            fabric.put_pod(namespace, name, member)
    return fabric


async def read_sizes(api: Api, fabric: Fabric, only: str | None, policy_in: Callable[[str], Policy]) -> Sizes:
    """The sizes that the gangs' owners declare, in the namespace `only` or in all. None where the user may not look."""
    gangs = (
        Gang(members.values(), fabric, {}) for key, members in fabric.gangs.items() if only in (None, key.namespace)
    )
    owners = list({owner for gang in gangs for owner in gang.owners})
    turns = asyncio.Semaphore(_READS_AT_ONCE)

    async def read(namespace: str, owner: Owned) -> int | None:
        async with turns:
            return await read_size(api, namespace, owner, policy_in(namespace))

    return dict(zip(owners, await asyncio.gather(*(read(*each) for each in owners)), strict=True))
