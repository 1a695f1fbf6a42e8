"""The records that we keep of ResourceClaims and their templates, and what they add to a Pod's needs."""

import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from nvlink_webhook.fabric._devices import Device, device_named
from nvlink_webhook.fabric._matching import UNKNOWN, is_short
from nvlink_webhook.fabric._needs import CLAIMED_GPUS, ONE, Amounts, devices_of_class
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.fabric._tally import interned
from nvlink_webhook.model import names
from nvlink_webhook.model._taints import Taint
from nvlink_webhook.model.claims import DOMAIN_TEMPLATE, Devices, Resolved, ResourceClaimTemplate, devices_of
from nvlink_webhook.model.objects import LONGEST_NAME
from nvlink_webhook.model.pod import PodClaim
from nvlink_webhook.model.scheduling import AllocatedClaim
from nvlink_webhook.policy.gpus import MOST_UNITS, claimed_gpus
from nvlink_webhook.policy.settings import Policy


class Asked(NamedTuple):
    """What a claim or a template asks for."""

    gpus: int = 0
    has_channel: bool = False
    requests: Amounts = ()
    tolerations: tuple[Taint, ...] = ()
    all_of: tuple[str, ...] = ()
    is_modelled: bool = True
    """Whether we can model it: it asks only for GPUs and a channel, and is not particular about its devices."""


OF_A_DOMAIN = Asked(has_channel=True)
"""Stands for the template that a ComputeDomain declares, which NVIDIA's driver may not have made yet."""
_NOT_FOUND = Asked(is_modelled=False)


class ClaimRecord(NamedTuple):
    """A ResourceClaim that asks for GPUs or a channel, or holds any."""

    devices: tuple[tuple[str, Device], ...]
    """The devices that are allocated to it, each with its node."""
    domain_uid: str | None = None
    terminating: bool = False
    asked: Asked = _NOT_FOUND
    users: tuple[str, ...] = ()
    """The names of the Pods for which it is reserved."""


def asked_in(devices: Devices, policy: Policy) -> Asked:
    devices = replace(devices, requests=tuple(each for each in devices.requests if not each.admin_access))
    gpus = [each for each in devices.requests if all(c.device_class in policy.gpu_device_classes for c in each.choices)]
    channels = [each for each in devices.requests if each.choices[0].device_class == names.CHANNEL_DEVICE_CLASS]
    requests: Counter[str] = Counter()
    all_of = set()
    for request in gpus:
        # Of alternatives, the smallest counts, so that no node is ruled out in vain.
        device_class, count = min(request.choices, key=lambda each: each.count_or_all or policy.gpus_per_node)
        requests[devices_of_class(device_class)] += ONE * min(count or policy.gpus_per_node, MOST_UNITS)
        if count is None:
            all_of.add(devices_of_class(device_class))
    tolerations = tuple(dict.fromkeys(toleration for each in gpus for toleration in each.tolerations))
    is_modelled = (
        len(gpus) + len(channels) == len(devices.requests)
        and all(each.is_plain and each.tolerations == tolerations for each in gpus)
        and is_short(tolerations)
    )
    amounts, kept = tuple(sorted(requests.items())), tolerations if is_short(tolerations) else UNKNOWN.tolerations
    count = claimed_gpus([devices], policy)
    return interned(Asked(count, devices.has_channel, amounts, kept, tuple(sorted(all_of)), is_modelled))


def template_record(template: ResourceClaimTemplate, policy: Policy) -> Asked:
    return asked_in(devices_of(template), policy)


def claim_record(claim: AllocatedClaim, policy: Policy) -> ClaimRecord | None:
    source = devices_of(claim)
    asked = asked_in(source, policy)
    devices = tuple(
        (sys.intern(each.pool), interned(device))
        for each in claim.devices
        if not each.admin_access and (device := device_named(each.driver, each.device, policy))
    )
    if not (devices or source.domain_uid or asked.gpus or asked.has_channel):
        return None
    users = tuple(each.name[:LONGEST_NAME] for each in claim.status.reserved_for)
    return ClaimRecord(devices, source.domain_uid, bool(claim.metadata.deletion_timestamp), asked, users)


def with_claims(pod: PodRecord, look_up: Callable[[PodClaim], Asked | None], gpus_per_node: int) -> PodRecord:
    """The record, with all that the Pod's other claims ask for added to it.

    A Pod that has our channel and no other sign of GPUs counts in its gang as one that fills a node. It is taken to use
    that node's GPUs only if one of its claims cannot be looked up.
    """
    if not pod.other_claims and (pod.gpus or not pod.template):
        return pod
    found = [(claim, look_up(claim) or _NOT_FOUND) for claim in pod.other_claims]
    gpus, requests = pod.gpus + sum(asked.gpus for _, asked in found), Counter(dict(pod.needs.requests))
    for claim, asked in found:
        # Several Pods can name one claim. Once they are bound, its allocation counts its devices, and only once.
        if claim.resource_claim_template_name or not pod.node:
            requests.update(dict(asked.requests))
    if pod.template and not gpus:
        gpus = gpus_per_node
        if any(asked is _NOT_FOUND for _, asked in found):
            requests[CLAIMED_GPUS] = ONE * gpus_per_node

    tolerations = {asked.tolerations for _, asked in found if asked.gpus} | ({()} if pod.gpus else set())
    needs = pod.needs._replace(
        requests=tuple(sorted(requests.items())),
        device_tolerations=tuple(each for some in sorted(tolerations, key=repr) for each in some),
        all_of=tuple(resource for _, asked in found for resource in asked.all_of),
    )
    # A claim that the Pod names directly may be allocated already, which ties the Pod to one node.
    is_modelled = len(tolerations) <= 1 and all(
        asked.is_modelled and claim.resource_claim_template_name for claim, asked in found
    )
    place = pod.place
    if place and not place.gang.is_index and gpus < (gpus_per_node if place.only_if_whole_node else 1):
        place = None
    own = None if pod.template else next((claim for claim, asked in found if asked is OF_A_DOMAIN), None)
    return replace(
        pod,
        needs=interned(needs),
        gpus=gpus,
        has_channel=pod.has_channel or any(asked.has_channel for _, asked in found),
        other_claims=(),
        place=place,
        template=own.resource_claim_template_name if own else pod.template,
        claim=own.resource_claim_name if own else pod.claim,
        unmodelled=pod.unmodelled if is_modelled else pod.unmodelled._replace(for_sure=True),
    )


def with_resolved_claims(pod: PodRecord, claims: Resolved, policy: Policy) -> PodRecord:
    """As `with_claims`, for a Pod whose claims were looked up for its admission."""

    def look_up(claim: PodClaim) -> Asked | None:
        devices = claims.get(claim.name)
        if devices is None:
            return None
        return OF_A_DOMAIN if devices is DOMAIN_TEMPLATE else asked_in(devices, policy)

    return with_claims(pod, look_up, policy.gpus_per_node)
