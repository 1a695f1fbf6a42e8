"""Our ComputeDomains: their names, and how to tell them from others'."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from nvlink_webhook.policy import names
from nvlink_webhook.policy.objects import ComputeDomain, Metadata


@dataclass(frozen=True, slots=True)
class Domain:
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


def for_template(template: str | None) -> Domain | None:
    """The domain of ours that a claim template's name stands for, if any."""
    return DEFAULT if template == DEFAULT.template else None


def partition(namespace: str, index: str) -> str:
    """The label value that draws Pods into one clique."""
    return f"x{_digest(namespace + index)[:18]}x"


def created_by_us(domain: ComputeDomain) -> bool:
    return domain.metadata.label(names.MANAGED_BY_LABEL) == names.PRODUCT


def is_ours(domain: ComputeDomain) -> bool:
    """We also take over the default domain where NVCA made it."""
    metadata = domain.metadata
    from_nvca = metadata.name == DEFAULT.name and metadata.annotation(names.NVCA_OBJECT_ANNOTATION) is not None
    return from_nvca or created_by_us(domain)


def is_enrolled(namespace: Metadata, own_namespace: str, only: Collection[str] = ()) -> bool:
    """The same selection as the chart's webhook registration."""
    if namespace.name in ("kube-system", own_namespace) or (only and namespace.name not in only):
        return False
    return any(namespace.label(key) == value for key, value in names.ENROLMENT_LABELS.items())


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
