"""Which containers use GPUs."""

import math
import re
from fnmatch import fnmatchcase

from nvlink_webhook.errors import Error
from nvlink_webhook.policy.notices import quoted
from nvlink_webhook.policy.pod import Container, Quantity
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
                if "/" in name and is_gpu_resource(name, policy.gpu_resources) and (count := units(quantity)):
                    found[name] = max(count, found.get(name, 0))
    return found


def is_gpu_resource(name: str, patterns: tuple[str, ...]) -> bool:
    return name in patterns or any(fnmatchcase(name, pattern) for pattern in patterns)
