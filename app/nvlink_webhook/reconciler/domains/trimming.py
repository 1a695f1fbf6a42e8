"""What the reconciler keeps of an object: little, whatever a tenant put in it, and something if it is unreadable."""

import sys
from collections.abc import Mapping
from dataclasses import replace

from msgspec import Raw, field

from nvlink_webhook.kube.api import decode
from nvlink_webhook.model import names
from nvlink_webhook.model.claims import (
    LONGEST_UID,
    Choice,
    Devices,
    Request,
    ResourceClaim,
    ResourceClaimTemplate,
    devices_of,
)
from nvlink_webhook.model.objects import Channel, ComputeDomain, DomainSpec, Metadata, TemplateName, View
from nvlink_webhook.model.pod import Pod, PodClaim, PodSpec, PodStatus
from nvlink_webhook.policy.gpus import claimed_gpus
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.reconciler.domains.observed import Claimant, claimant

_LONGEST_VALUE = 64
_DOMAIN_LABELS = (names.MANAGED_BY_LABEL, names.IN_USE_LABEL)
_DOMAIN_ANNOTATIONS = (names.NVCA_OBJECT_ANNOTATION, names.EVICT_UNTIL_ANNOTATION)


def trim_domain(domain: ComputeDomain) -> ComputeDomain:
    metadata = domain.metadata
    return ComputeDomain(
        Metadata(
            name=metadata.name,
            uid=metadata.uid,
            labels=_only(_DOMAIN_LABELS, metadata.labels),
            annotations=_only(_DOMAIN_ANNOTATIONS, metadata.annotations),
            deletion_timestamp=metadata.deletion_timestamp,
        ),
        DomainSpec(Channel(TemplateName(domain.template))),
    )


def _only(keys: tuple[str, ...], values: Mapping[str, str] | None) -> dict[str, str] | None:
    return {key: values[key][:_LONGEST_VALUE] for key in keys if key in values} if values else None


def trim_devices(source: ResourceClaim | ResourceClaimTemplate, policy: Policy) -> Devices:
    """Of the requests we need only the number of GPUs, so one request for that many takes their place."""
    devices = devices_of(source)
    gpus = claimed_gpus([devices], policy)
    requests = (Request("gpus", (Choice(min(policy.gpu_device_classes), gpus),)),) if gpus else ()
    return replace(devices, requests=requests, domain_uid=devices.domain_uid and sys.intern(devices.domain_uid))


class _BareMetadata(View, frozen=True):
    name: str = ""
    uid: str = ""
    creation_timestamp: str | None = None


class _BarePodSpec(View, frozen=True):
    resource_claims: tuple[PodClaim, ...] | None = None


class _BarePod(View, frozen=True):
    metadata: _BareMetadata
    spec: _BarePodSpec
    status: PodStatus | None = None


def salvage_pod(raw: Raw, policy: Policy) -> Claimant | None:
    """Read only what a Pod names. It then holds its domains, but is neither woken nor evicted."""
    bare = decode(raw, _BarePod)
    metadata = Metadata(bare.metadata.name, uid=bare.metadata.uid, creation_timestamp=bare.metadata.creation_timestamp)
    found = claimant(Pod(metadata, spec=PodSpec(resource_claims=bare.spec.resource_claims), status=bare.status), policy)
    return found and replace(found, awaited=())


def unreadable_pod(name: str) -> Claimant:
    return Claimant(name, incomplete=True)


class _BareParameters(View, frozen=True):
    domain_id: str = field(name="domainID", default="")


class _BareOpaque(View, frozen=True):
    driver: str = ""
    parameters: Raw = Raw(b"{}")


class _BareConfig(View, frozen=True):
    opaque: _BareOpaque | None = None


class _BareDevices(View, frozen=True):
    config: tuple[_BareConfig, ...] | None = None


class _BareSource(View, frozen=True):
    """A claim has its devices under `spec`, and a template under `spec.spec`."""

    spec: "_BareSource | None" = None
    devices: _BareDevices = _BareDevices()


def salvage_devices(raw: Raw) -> Devices:
    """Read only the domains that a claim or template names."""
    source = decode(raw, _BareSource)
    while source.spec:
        source = source.spec
    for_driver = [
        decode(config.opaque.parameters, _BareParameters)
        for config in source.devices.config or ()
        if config.opaque and config.opaque.driver == names.CHANNEL_DRIVER
    ]
    uids = [each.domain_id[:LONGEST_UID] for each in for_driver if each.domain_id]
    return Devices((), uids[0] if uids else None, more_domain_uids=tuple(uids[1:]))


def unreadable_devices(_name: str) -> Devices:
    return Devices((), unreadable=True)
