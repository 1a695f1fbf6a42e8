"""The ResourceClaim of a share.

Whoever may create Pods can name a share, and may be able to write the template too. So we copy a template only if it
asks for exactly what NVIDIA's driver would put there. Nobody can then borrow our right to create claims.
"""

from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field

from nvlink_webhook.errors import Error
from nvlink_webhook.fabric._domains import DomainReport
from nvlink_webhook.kube._api import Json
from nvlink_webhook.model import domains, names
from nvlink_webhook.model.objects import Object, section


class ForeignTemplateError(Error):
    """A template asks for something other than one channel of its domain, so we do not copy it."""


class _Strict(Struct, rename="camel", forbid_unknown_fields=True):
    pass


class _Ask(_Strict):
    device_class_name: str = ""
    allocation_mode: str = "ExactCount"
    count: int = 1


class _Request(_Ask):
    name: str = ""
    exactly: _Ask | None = None


class _Parameters(Struct):
    domain_uid: str = field(name="domainID")


class _Opaque(_Strict):
    driver: str
    parameters: _Parameters


class _Config(_Strict):
    opaque: _Opaque
    requests: tuple[str, ...] = ()


class _Devices(_Strict):
    requests: tuple[_Request]
    config: tuple[_Config]


class ShareClaim(NamedTuple):
    """A claim that has the name of a share."""

    uid: str
    is_ours: bool
    terminating: bool


def share_claim_of(claim: Object) -> ShareClaim | None:
    metadata = claim.metadata
    if not domains.for_share(metadata.name):
        return None
    return ShareClaim(
        metadata.uid, metadata.label(names.MANAGED_BY_LABEL) == names.PRODUCT, bool(metadata.deletion_timestamp)
    )


def claim_for(share: str, domain: DomainReport, template: Json) -> Json:
    """The manifest of a share's claim. The domain owns it, so that it goes with the domain even if we are gone."""
    devices = section(section(section(template, "spec"), "spec"), "devices")
    if not _is_one_channel_of(domain.uid, devices):
        raise ForeignTemplateError(f"template {domain.template} is not for one channel of ComputeDomain {domain.name}")
    owner = {"apiVersion": names.DOMAIN_API_VERSION, "kind": "ComputeDomain", "name": domain.name, "uid": domain.uid}
    metadata = {"name": share, "labels": {names.MANAGED_BY_LABEL: names.PRODUCT}, "ownerReferences": [owner]}
    return {"metadata": metadata, "spec": {"devices": devices}}


def _is_one_channel_of(domain_uid: str, asked: Any) -> bool:
    try:
        devices = msgspec.convert(asked, _Devices)
    except msgspec.ValidationError:
        return False
    ask, opaque = devices.requests[0].exactly or devices.requests[0], devices.config[0].opaque
    is_one_channel = (ask.device_class_name, ask.allocation_mode, ask.count) == (
        names.CHANNEL_DEVICE_CLASS,
        "ExactCount",
        1,
    )
    return is_one_channel and (opaque.driver, opaque.parameters.domain_uid) == (names.CHANNEL_DRIVER, domain_uid)
