"""The places in Kubernetes' own schemas, and NVIDIA's, where a field changes what a Pod gets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from nvlink_webhook.model import names
from nvlink_webhook.model._annotations import POD_ANNOTATIONS
from nvlink_webhook.workloads import registry


@dataclass(frozen=True, eq=False)
class Place:
    """One mapping in a manifest, or each item of a list of them."""

    reads: Mapping[str, "Place | None"] = field(default_factory=dict)
    """The keys that matter here, each with the place that it leads to."""
    strays: Mapping[str, str] = field(default_factory=dict)
    """Keys that are never valid here, each with its remedy."""
    mistaken: Mapping[str, str] = field(default_factory=dict)
    """Wrong names that are no slip of the hand, each with the right one."""
    lookalikes: tuple[str, ...] = ()
    """Valid keys that are close to one that matters."""

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return tuple(self.reads)


def _leaves(*keys: str) -> dict[str, Place | None]:
    return dict.fromkeys(keys)


_GPU = names.GPU_RESOURCES[0]
_OF_METADATA = dict.fromkeys(("annotations", "labels", "namespace"), "move it under metadata")
_OF_RESOURCES = dict.fromkeys(("limits", "requests", "claims"), "move it under a container's resources")
_OF_LIMITS = {_GPU: "move it under a container's resources.limits"}
_OF_POD = dict.fromkeys(
    ("resourceClaims", "nodeSelector", "affinity", "containers", "initContainers"), "move it into the Pod's spec"
)
_OF_OWNER = dict.fromkeys(("replicas", "parallelism", "completions"), "move it into the spec of the Pods' owner")
_OF_POD_CLAIM = dict.fromkeys(
    ("resourceClaimName", "resourceClaimTemplateName"), "move it into an item of spec.resourceClaims"
)
_OUR_ANNOTATIONS = (*POD_ANNOTATIONS, *registry.OPT_OUT_ANNOTATIONS)
_OF_ANNOTATIONS = dict.fromkeys(_OUR_ANNOTATIONS, "move it under the Pod's metadata.annotations")

AMOUNTS = Place(
    _leaves(_GPU),
    {"claims": "move it up, beside limits"},
    mistaken={"gpu": _GPU, "gpus": _GPU},
    lookalikes=("nvidia.com/pgpu", "nvidia.com/vgpu", "nvidia.com/igpu", "nvidia.com/dpu"),
)
ANNOTATIONS = Place(_leaves(*_OUR_ANNOTATIONS))
METADATA = Place(
    {"annotations": ANNOTATIONS, **_leaves("name", "namespace", "labels")},
    {
        "spec": "move it up, beside metadata",
        "data": "move it up, beside metadata",
        **_OF_OWNER,
        **_OF_POD,
        **_OF_ANNOTATIONS,
    },
)
_RESOURCES = Place(
    {"limits": AMOUNTS, "requests": AMOUNTS, "claims": Place(_leaves("name", "request"), _OF_POD_CLAIM)},
    _OF_LIMITS | {"resourceClaims": "move it into the Pod's spec, and name the claim here under claims"},
)
CONTAINER = Place({"resources": _RESOURCES}, _OF_RESOURCES | _OF_LIMITS | _OF_POD | _OF_METADATA | _OF_OWNER)
_POD_CLAIM = Place(
    _leaves("name", *_OF_POD_CLAIM), {"source": "put its content beside name; Kubernetes 1.31 dropped source"}
)
_NO_GPUS = Place(strays=_OF_LIMITS)

EMBEDDED_POD_SPEC = Place(
    {
        "containers": CONTAINER,
        "initContainers": CONTAINER,
        "resourceClaims": _POD_CLAIM,
        "affinity": Place(_leaves("nodeAffinity", "podAffinity")),
        **_leaves("nodeSelector", "nodeName"),
    }
)
"""A Pod's spec in which an operator may have fields of its own."""
POD_SPEC = Place(
    {**EMBEDDED_POD_SPEC.reads, "resources": Place({"limits": _NO_GPUS, "requests": _NO_GPUS})},
    _OF_METADATA | _OF_RESOURCES | _OF_LIMITS | _OF_OWNER | _OF_POD_CLAIM | {"metadata": "move it up, beside spec"},
)
POD_TEMPLATE = Place({"metadata": METADATA, "spec": POD_SPEC}, _OF_METADATA | _OF_POD | _OF_OWNER)

_REQUEST = _leaves("deviceClassName", "allocationMode", "count")
_DEVICE_REQUEST = Place({**_REQUEST, "exactly": Place(_REQUEST), "firstAvailable": Place(_REQUEST)})
_CLAIM_SPEC = Place(
    {"devices": Place({"requests": _DEVICE_REQUEST, "config": None})}, {"requests": "move it under devices"}
)
_CHANNEL = Place({"resourceClaimTemplate": Place(_leaves("name"))})
OWNER_SPEC = Place(
    strays=_OF_POD
    | {"resources": "move it into a container"}
    | dict.fromkeys(("annotations", "labels", "metadata"), "move it into the Pod template")
)
OPERATORS_SPEC = Place()
IN_ANY_WORKLOAD = {"mainContainer": CONTAINER, "annotations": ANNOTATIONS}
"""Keys outside a Pod template that lead to the same place in the spec of any workload."""


def _object(spec: Place) -> Place:
    return Place(
        {"metadata": METADATA, "spec": spec}, _OF_METADATA | _OF_POD | _OF_OWNER | {"template": "move it into spec"}
    )


OBJECTS: dict[tuple[str, str], Place] = {
    **{
        (group, kind): _object(OWNER_SPEC if group in ("apps", "batch") else OPERATORS_SPEC)
        for operator in registry.OPERATORS
        for group, kind in operator.readers
    },
    ("", "Pod"): _object(POD_SPEC),
    ("", "ConfigMap"): Place(
        {"metadata": METADATA, **_leaves("data", "binaryData")},
        _OF_METADATA | {"spec": "put data beside metadata", names.WORKLOAD_KEY: "move it under data"},
    ),
    ("resource.k8s.io", "ResourceClaim"): _object(_CLAIM_SPEC),
    ("resource.k8s.io", "ResourceClaimTemplate"): _object(
        Place({"spec": _CLAIM_SPEC}, {"devices": "move it under spec.spec"})
    ),
    (names.DOMAIN_API_VERSION.partition("/")[0], "ComputeDomain"): _object(
        Place({"channel": _CHANNEL}, {"resourceClaimTemplate": "move it under channel"})
    ),
    (names.MINI_SERVICE_API_VERSION.partition("/")[0], "MiniService"): _object(
        Place(
            {
                "namespace": None,
                "workloadConfig": Place(
                    {"featureFlags": Place(_leaves(names.OPT_OUT_FLAG))},
                    {names.OPT_OUT_FLAG: "move it under featureFlags"},
                ),
            },
            {"featureFlags": "move it under workloadConfig"},
        )
    ),
}
"""The place of a whole object, by API group and kind."""
