"""The DRA objects that both processes watch, and those that only the model of the cluster needs."""

from typing import Any, NamedTuple

from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.kube.resources import Resource

DEVICE_TAINT_RULES = Resource(
    "resource.k8s.io/v1", "devicetaintrules", True, ("resource.k8s.io/v1beta2", "resource.k8s.io/v1alpha3"), rare=True
)


class DraCaches(NamedTuple):
    """A process's caches of these kinds. Others can follow them, and so need no watch of their own."""

    claims: Cache[Any]
    templates: Cache[Any]
    domains: Cache[Any]
