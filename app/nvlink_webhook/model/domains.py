"""Our ComputeDomains: their names, and how to tell them from others'."""

import hashlib
import re
from typing import Any

from msgspec import Struct

from nvlink_webhook.model import names
from nvlink_webhook.model.objects import ComputeDomain, Metadata


class Domain(Struct, frozen=True):
    name: str
    template: str
    """The ResourceClaimTemplate that NVIDIA's driver makes for it, and that Pods refer to."""

    def manifest(self, labels: dict[str, str], annotations: dict[str, str]) -> dict[str, Any]:
        return {
            "apiVersion": names.DOMAIN_API_VERSION,
            "kind": "ComputeDomain",
            "metadata": {
                "name": self.name,
                "labels": {names.MANAGED_BY_LABEL: names.PRODUCT, **labels},
                "annotations": annotations,
            },
            # Older CRDs require numNodes; 0 lets the driver follow the Pods.
            "spec": {"numNodes": 0, "channel": {"resourceClaimTemplate": {"name": self.template}}},
        }


DEFAULT = Domain(names.DEFAULT_DOMAIN, names.DEFAULT_TEMPLATE)


_LONGEST_SLUG = 27  # of a name's 48 characters, "nvl-" takes 4 and the hash 17
_GROUP_NAME = re.compile(rf"(nvl-[a-z][-a-z0-9]{{0,{_LONGEST_SLUG - 1}}}-[0-9a-f]{{12}})([0-9a-f]{{4}})")
_NOT_ALPHANUMERIC = re.compile(r"[^a-z0-9]+")


class Group(Struct, frozen=True):
    """Pods that get a domain of their own."""

    kind: str
    parts: tuple[str, ...]
    qualifier: str = ""
    """Tells groups apart without showing in the name."""

    def domain(self) -> Domain:
        """`nvl-<slug>-<hash>`, for the domain and its template alike.

        The hash is 12 digits for the group's identity, then 4 that check the rest of the name. By
        those the reconciler knows our names from a Pod's claim alone, and makes no others.
        """
        identity = "".join([f"{len(part)}:{part}" for part in (self.kind, self.qualifier, *self.parts)])
        name = f"nvl-{self._slug()}-{_digest(identity)[:12]}"
        name += _digest(name)[:4]
        return Domain(name, name)

    def _slug(self) -> str:
        """The owner's name is cut before the replica's number is."""
        owner, *rest = [_NOT_ALPHANUMERIC.sub("-", part[:253].lower()).strip("-") for part in self.parts]
        replica = "-".join(rest)[-12:].strip("-")
        room = _LONGEST_SLUG - len(self.kind) - 1 - (len(replica) + 1 if replica else 0)
        return "-".join(filter(None, (self.kind, owner[:room].rstrip("-"), replica)))


def for_template(template: str | None) -> Domain | None:
    """The domain of ours that a claim template's name stands for, if any."""
    if template == DEFAULT.template:
        return DEFAULT
    match = _GROUP_NAME.fullmatch(template or "")
    return Domain(match[0], match[0]) if match and _digest(match[1])[:4] == match[2] else None


def partition(namespace: str, index: str, domain: Domain) -> str:
    """The label value that draws Pods into one clique: NVCA's, unless the Pod is in a group and has no index."""
    suffix = index if index or domain is DEFAULT else f"/{domain.name}"
    return f"x{_digest(namespace + suffix)[:18]}x"


def created_by_us(domain: ComputeDomain) -> bool:
    return domain.metadata.label(names.MANAGED_BY_LABEL) == names.PRODUCT


def is_ours(domain: ComputeDomain) -> bool:
    """We also take over the default domain where NVCA made it."""
    metadata = domain.metadata
    from_nvca = metadata.name == DEFAULT.name and metadata.annotation(names.NVCA_OBJECT_ANNOTATION) is not None
    return from_nvca or created_by_us(domain)


def is_enrolled(namespace: Metadata, own_namespace: str) -> bool:
    """The same selection as the chart's webhook registration."""
    if namespace.name in (names.SYSTEM_NAMESPACE, own_namespace):
        return False
    return any(namespace.label(key) == value for key, value in names.ENROLMENT_LABELS.items())


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
