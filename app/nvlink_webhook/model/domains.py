"""Our ComputeDomains: how they are named, and how to tell them from other people's."""

import functools
import hashlib
import re
from typing import Any

from msgspec import Struct

from nvlink_webhook.model import names
from nvlink_webhook.model.objects import ComputeDomain, Metadata
from nvlink_webhook.model.pod import Pod, PodClaim


class Domain(Struct, frozen=True):
    """The names of one of our ComputeDomains and of its claim template."""

    name: str
    template: str
    """The ResourceClaimTemplate that NVIDIA's driver makes for it, and that Pods refer to."""

    def manifest(self, labels: dict[str, str], annotations: dict[str, str]) -> dict[str, Any]:
        channel: dict[str, Any] = {"resourceClaimTemplate": {"name": self.template}}
        if self.name.startswith(f"nvl-{_ALL_CHANNELS}-"):
            channel["allocationMode"] = "All"
        return {
            "apiVersion": names.DOMAIN_API_VERSION,
            "kind": "ComputeDomain",
            "metadata": {
                "name": self.name,
                "labels": {names.MANAGED_BY_LABEL: names.PRODUCT, **labels},
                "annotations": annotations,
            },
            # Older CRDs require numNodes; 0 lets the driver follow the Pods.
            "spec": {"numNodes": 0, "channel": channel},
        }


DEFAULT = Domain(names.DEFAULT_DOMAIN, names.DEFAULT_TEMPLATE)

_ALL_CHANNELS = "all"
_LONGEST_SLUG = 27  # of a name's 48 characters, "nvl-" takes 4 and the hash 17
_GROUP_NAME = re.compile(rf"(nvl-[a-z][-a-z0-9]{{0,{_LONGEST_SLUG - 1}}}-[0-9a-f]{{12}})([0-9a-f]{{4}})")
_SHARE_NAME = re.compile(r"(.{1,48})-share-[0-9a-f]{16}")
_NOT_ALPHANUMERIC = re.compile(r"[^a-z0-9]+")


class Group(Struct, frozen=True):
    """Pods that get a domain of their own."""

    kind: str
    parts: tuple[str, ...]
    qualifier: str = ""
    """Text that tells apart groups with equal `parts`. It goes into the name's hash, but not into its slug."""

    @property
    def path(self) -> str:
        """Its kind and values as people read them, such as job/train or lws/llama/1."""
        return "/".join((self.kind, *self.parts))

    def domain(self) -> Domain:
        """The group's domain. It and its template are both named `nvl-<slug>-<hash>`.

        The hash has 12 hex digits for the group's identity, then 4 that are a checksum of the rest of the name. The
        checksum lets the reconciler recognise our names from a Pod's claim alone, and refuse to create any others.
        """
        identity = "".join([f"{len(part)}:{part}" for part in (self.kind, self.qualifier, *self.parts)])
        name = f"nvl-{self._slug()}-{_digest(identity)[:12]}"
        name += _digest(name)[:4]
        return Domain(name, name)

    def with_all_channels(self) -> "Group":
        """The same Pods, in a domain whose claims get every IMEX channel.

        A domain's spec cannot be changed, and the reconciler learns it from the name alone. So the name differs.
        """
        owner, *rest = self.parts
        return Group(_ALL_CHANNELS, (f"{self.kind}-{owner}", *rest), f"{self.kind}/{self.qualifier}")

    def _slug(self) -> str:
        """The readable piece of the name. If it is too long, the owner's name is cut and the replica's number kept."""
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


def share_name(domain: Domain, milliseconds: int, salt: int) -> str:
    """The name of a ResourceClaim for several Pods of the domain."""
    return f"{domain.template}-share-{milliseconds:011x}{salt:05x}"


def share_number(share: str) -> str:
    """The end of a share's name. An older share has a lower one."""
    return share.rpartition("-")[2]


def for_share(claim: str | None) -> Domain | None:
    """The domain of ours that a ResourceClaim's name stands for, if it is the name of a share."""
    match = _SHARE_NAME.fullmatch(claim or "")
    return for_template(match[1]) if match else None


def for_claim(claim: PodClaim) -> Domain | None:
    """The domain of ours whose channel a Pod claims in this way: from the domain's template, or in a share."""
    return for_template(claim.resource_claim_template_name) or for_share(claim.resource_claim_name)


def share_of(pod: Pod) -> str | None:
    """The share that a Pod names. Of several, only the first counts."""
    return next(filter(for_share, (each.resource_claim_name for each in pod.spec.resource_claims or ())), None)


@functools.lru_cache(maxsize=1024)
def partition(namespace: str, index: str, domain: Domain) -> str:
    """The value of the partition label. Pod affinity draws the Pods with the same value into one clique.

    It equals the value that NVCA would give, except for a Pod that is in a group and has no domain index.
    """
    suffix = index if index or domain == DEFAULT else f"/{domain.name}"
    return f"x{_digest(namespace + suffix)[:18]}x"


def created_by_us(domain: ComputeDomain) -> bool:
    return domain.metadata.label(names.MANAGED_BY_LABEL) == names.PRODUCT


def is_ours(domain: ComputeDomain) -> bool:
    """Whether we manage this domain: we created it, or it is the default domain and NVCA created it."""
    metadata = domain.metadata
    from_nvca = metadata.name == DEFAULT.name and metadata.annotation(names.NVCA_OBJECT_ANNOTATION) is not None
    return from_nvca or created_by_us(domain)


def is_enrolled(namespace: Metadata, own_namespace: str) -> bool:
    """Whether we serve this namespace. This must agree with the namespace selectors in the chart's registration."""
    if namespace.name in (names.SYSTEM_NAMESPACE, own_namespace):
        return False
    return any(namespace.label(key) == value for key, value in names.ENROLMENT_LABELS.items())


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
