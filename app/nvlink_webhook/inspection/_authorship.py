"""Whether a Pod's author wrote its claim on a channel of ours, or the webhook added it."""

import msgspec
from msgspec import Raw, Struct

from nvlink_webhook.kube._api import decode
from nvlink_webhook.model import domains
from nvlink_webhook.model._full_pod import FullPod
from nvlink_webhook.model.objects import View


class _ClaimFields(Struct):
    claims: dict[str, Raw] = msgspec.field(name="f:resourceClaims", default_factory=dict)


class _Fields(Struct):
    spec: _ClaimFields | None = msgspec.field(name="f:spec", default=None)


class _Manager(View, frozen=True):
    fields_v1: _Fields | None = None


class _Managers(View, frozen=True):
    managed_fields: tuple[_Manager, ...] = ()


class _Managed(View, frozen=True):
    metadata: _Managers


def wrote_our_claim(pod: FullPod, raw: Raw) -> bool:
    """Whether the Pod's managedFields list its claim on a channel of ours. What a webhook adds has no entry there."""
    ours = [f'k:{{"name":"{each.name}"}}' for each in pod.spec.resource_claims or () if domains.for_claim(each)]
    if not ours or b'"f:resourceClaims"' not in bytes(raw):
        return False
    specs = (each.fields_v1.spec for each in decode(raw, _Managed).metadata.managed_fields if each.fields_v1)
    return any(ours[0] in spec.claims for spec in specs if spec)
