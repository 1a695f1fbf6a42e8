"""Which containers use GPUs, and how many a Pod takes."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase

from nvlink_webhook.errors import Error
from nvlink_webhook.policy import names
from nvlink_webhook.policy.claims import Devices, Request, Resolved
from nvlink_webhook.policy.notices import quoted
from nvlink_webhook.policy.pod import Container, Pod, Quantity
from nvlink_webhook.policy.settings import Policy

_SUFFIXES = {"": 1, "n": 1e-9, "u": 1e-6, "m": 1e-3}
_SUFFIXES |= {unit: 1000**power for power, unit in enumerate("kMGTPE", 1)}
_SUFFIXES |= {f"{unit}i": 1024**power for power, unit in enumerate("KMGTPE", 1)}
_QUANTITY = re.compile(r"([+-]?(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE][+-]?[0-9]{1,2})?)(\w{0,2})")


class QuantityError(Error):
    pass


def units(quantity: Quantity) -> int:
    """A Kubernetes quantity, rounded up to whole devices."""
    match = _QUANTITY.fullmatch(str(quantity).strip())
    if not match or match[2] not in _SUFFIXES:
        raise QuantityError(f"{quoted(str(quantity))} is not a quantity")
    return max(0, math.ceil(float(match[1]) * _SUFFIXES[match[2]]))


def requested_gpus(container: Container, policy: Policy) -> dict[str, int]:
    """The container's non-zero GPU requests or limits, by resource name."""
    found: dict[str, int] = {}
    if resources := container.resources:
        for amounts in (resources.limits, resources.requests):
            for name, quantity in (amounts or {}).items():
                if "/" in name and is_gpu_resource(name, policy) and (count := units(quantity)):
                    found[name] = max(count, found.get(name, 0))
    return found


def is_gpu_resource(name: str, policy: Policy) -> bool:
    if name in policy.gpu_resources:
        return True
    if name.startswith(names.DEVICE_CLASS_RESOURCE_PREFIX):  # a device class, asked for as an extended resource
        return name.removeprefix(names.DEVICE_CLASS_RESOURCE_PREFIX) in policy.gpu_device_classes
    return any(fnmatchcase(name, pattern) for pattern in policy.gpu_resources)


def is_gpu_container(container: Container, claims: Resolved, policy: Policy) -> bool:
    return bool(requested_gpus(container, policy)) or any(
        _is_gpu_request(request, policy)
        for use in container.claims
        if use.name in claims
        for request in claims[use.name].requests
        if use.request.partition("/")[0] in ("", request.name)
    )


def pod_gpus(pod: Pod, claims: Resolved, policy: Policy) -> int:
    return resource_gpus(pod, policy) + claimed_gpus(claims.values(), policy)


def resource_gpus(pod: Pod, policy: Policy) -> int:
    """GPUs as the scheduler counts them: for each resource, the most that is needed at any one time.

    Sidecars stay from their start; any other init container runs alone beside the sidecars before it.
    """
    running: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in pod.spec.init_containers or ():
        if wanted := requested_gpus(container, policy):
            peak |= running + Counter(wanted)
            if container.restart_policy == "Always":
                running.update(wanted)
    for container in pod.spec.containers or ():
        running.update(requested_gpus(container, policy))
    return (peak | running).total()


def claimed_gpus(claims: Iterable[Devices], policy: Policy) -> int:
    """A claim is allocated once, however many containers share it. Of alternatives, the largest counts."""
    return sum(
        max(choice.count_or_all or policy.gpus_per_node for choice in request.choices)
        for devices in claims
        for request in devices.requests
        if _is_gpu_request(request, policy)
    )


def _is_gpu_request(request: Request, policy: Policy) -> bool:
    return all(choice.device_class in policy.gpu_device_classes for choice in request.choices)
