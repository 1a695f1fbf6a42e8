"""What a Pod's DRA claims ask for."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from nvlink_webhook.model import domains, names
from nvlink_webhook.model._taints import Taint
from nvlink_webhook.model.objects import Object, View
from nvlink_webhook.model.pod import Pod, PodClaim

LONGEST_UID = 64
"""The most characters that we keep of a uid. A real one has 36, so a tenant's text that is cut matches none."""


class _Ask(View, frozen=True):
    device_class_name: str = ""
    allocation_mode: str = ""
    count: int = 1
    selectors: tuple[View, ...] | None = None
    tolerations: tuple[Taint, ...] | None = None
    admin_access: bool | None = None
    capacity: View | None = None


class _Request(_Ask, frozen=True):
    """One request of a claim. The v1beta1 API names the device class on it, and later versions under `exactly`."""

    name: str = ""
    exactly: _Ask | None = None
    first_available: tuple[_Ask, ...] | None = None


class _Opaque(View, frozen=True):
    driver: str = ""
    parameters: Any = None


class _Config(View, frozen=True):
    opaque: _Opaque | None = None


class _DeviceClaim(View, frozen=True):
    requests: tuple[_Request, ...] | None = None
    config: tuple[_Config, ...] | None = None
    constraints: tuple[View, ...] | None = None


class _ClaimSpec(View, frozen=True):
    devices: _DeviceClaim = _DeviceClaim()


class _TemplateSpec(View, frozen=True):
    spec: _ClaimSpec = _ClaimSpec()


class ResourceClaim(Object, frozen=True):
    spec: _ClaimSpec = _ClaimSpec()


class ResourceClaimTemplate(Object, frozen=True):
    spec: _TemplateSpec = _TemplateSpec()


class Choice(NamedTuple):
    """A device class and a count that would meet a request."""

    device_class: str
    count_or_all: int | None
    """How many devices, or None for all the devices of that class on the node."""


class DeviceRequest(NamedTuple):
    name: str
    choices: tuple[Choice, ...]
    """The alternatives of `firstAvailable`, or the single thing that is asked for."""
    tolerations: tuple[Taint, ...] = ()
    admin_access: bool = False
    """It only watches over its devices, and takes none from other Pods."""
    is_plain: bool = True
    """Whether any devices of its class will do: it has no alternatives, selectors or constraints."""


@dataclass(frozen=True, slots=True)
class Devices:
    """The devices that a claim or template asks for. The caches keep this instead of the whole object."""

    requests: tuple[DeviceRequest, ...]
    domain_uid: str | None = None
    """The uid of the domain that it joins."""
    uid: str = ""
    created: str = ""
    more_domain_uids: tuple[str, ...] = ()
    """The uids of any further domains. Each request can have a config of its own, and so join another domain."""
    unreadable: bool = False
    """Whether we could not tell which domains it joins."""

    @property
    def domain_uids(self) -> tuple[str, ...]:
        return (self.domain_uid, *self.more_domain_uids) if self.domain_uid else ()

    @property
    def has_channel(self) -> bool:
        return any(
            choice.device_class == names.CHANNEL_DEVICE_CLASS for each in self.requests for choice in each.choices
        )


DOMAIN_TEMPLATE = Devices((DeviceRequest("channel", (Choice(names.CHANNEL_DEVICE_CLASS, 1),)),))
"""Stands in for a ComputeDomain's claim template, which NVIDIA's driver may not have made yet."""

Resolved = Mapping[str, Devices]
"""Those of a Pod's claims that could be looked up, by the name that each has in the Pod."""


def devices_of(source: ResourceClaim | ResourceClaimTemplate) -> Devices:
    devices = (source.spec.spec if isinstance(source, ResourceClaimTemplate) else source.spec).devices
    requests = tuple(_request(each, constrained=bool(devices.constraints)) for each in devices.requests or ())
    first, *more = list(dict.fromkeys(_domain_uids(devices))) or [""]
    return Devices(requests, first or None, source.metadata.uid, source.metadata.creation_timestamp or "", tuple(more))


def unless_generated(claim: ResourceClaim) -> Devices | None:
    """The claim's devices, or None if Kubernetes made the claim from a template.

    There is one such claim for each Pod, and other Pods hardly ever name it, so the webhook does not cache it.
    """
    return None if claim.metadata.annotation(names.GENERATED_CLAIM_ANNOTATION) else devices_of(claim)


def others(pod: Pod) -> Iterator[PodClaim]:
    """The Pod's claims, except those for the channels of our own domains."""
    for claim in pod.spec.resource_claims or ():
        if not domains.for_claim(claim):
            yield claim


def look_up(
    pod: Pod, templates: Mapping[str, Devices], claims: Mapping[str, Devices], domain_templates: Container[str]
) -> dict[str, Devices]:
    """Find what the Pod's claims ask for. `domain_templates` holds the template names that ComputeDomains declare."""
    resolved = {}
    for claim in others(pod):
        if template := claim.resource_claim_template_name:
            found = DOMAIN_TEMPLATE if template in domain_templates else templates.get(template)
        else:
            found = claims.get(claim.resource_claim_name or "")
        if found:
            resolved[claim.name] = found
    return resolved


def _request(request: _Request, *, constrained: bool) -> DeviceRequest:
    asks = request.first_available or (request.exactly or request,)
    first = asks[0]
    is_plain = len(asks) == 1 and not (constrained or first.selectors or first.capacity)
    return DeviceRequest(
        request.name, tuple(map(_choice, asks)), first.tolerations or (), bool(first.admin_access), is_plain
    )


def _choice(ask: _Ask) -> Choice:
    return Choice(ask.device_class_name, None if ask.allocation_mode == "All" else max(1, ask.count))


def _domain_uids(devices: _DeviceClaim) -> Iterator[str]:
    for config in devices.config or ():
        opaque = config.opaque
        if opaque and opaque.driver == names.CHANNEL_DRIVER and isinstance(opaque.parameters, dict):
            uid = opaque.parameters.get("domainID")
            if uid and isinstance(uid, str):
                yield uid[:LONGEST_UID]
