"""What the controller of domains keeps of a domain, claim or template: little, and something if it is unreadable."""

import sys
from collections.abc import Mapping
from dataclasses import replace

from msgspec import Raw, field

from nvlink_webhook.kube._api import decode
from nvlink_webhook.model import names
from nvlink_webhook.model.claims import (
    LONGEST_UID,
    Devices,
    ResourceClaim,
    ResourceClaimTemplate,
    devices_of,
)
from nvlink_webhook.model.objects import Channel, ComputeDomain, DomainSpec, Metadata, TemplateName, View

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


def domains_named_in(source: ResourceClaim | ResourceClaimTemplate) -> Devices:
    """A claim or template without its requests, since only the domains that it joins matter here."""
    devices = devices_of(source)
    return replace(devices, requests=(), domain_uid=devices.domain_uid and sys.intern(devices.domain_uid))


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
    """A claim, a template or the spec of either. A claim has its devices under `spec`, a template under `spec.spec`."""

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
