"""What a Pod asks of a node, counted as the scheduler counts it.

Everything that a node can run out of is a named resource here: CPU, memory and GPUs, but also its number of Pods, each
of its ports, and the devices of each DRA class.
"""

import math
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from nvlink_webhook.fabric._matching import Constraints
from nvlink_webhook.model import names
from nvlink_webhook.model._full_pod import FullPod
from nvlink_webhook.model._taints import Taint
from nvlink_webhook.model.pod import Container, Quantity
from nvlink_webhook.policy.gpus import amount

Amounts = tuple[tuple[str, int], ...]
"""Resource names, each with an amount in thousandths."""
ONE = 1000

HOST_PORT = "host port "
"""The beginning of the resource name of a node's port. Each node has one of each."""


def devices_of_class(device_class: str) -> str:
    """The resource name for the devices of a DRA class. It is the one that Kubernetes gives them."""
    return sys.intern(names.DEVICE_CLASS_RESOURCE_PREFIX + device_class)


CHANNEL = devices_of_class(names.CHANNEL_DEVICE_CLASS)
CLAIMED_GPUS = devices_of_class(names.GPU_DEVICE_CLASSES[0])


class Needs(NamedTuple):
    """What a Pod asks of a node, apart from its channel. Pods made from one template share one of these."""

    requests: Amounts
    constraints: Constraints
    priority: int = 0
    """The Pod's priority. The room that is nominated for a Pod of lower priority is free for this one."""
    device_tolerations: tuple[Taint, ...] = ()
    all_of: tuple[str, ...] = ()
    """The resources of which it asks for all that its node has."""


def total_of(pods: Iterable[Needs]) -> Counter[str]:
    total: Counter[str] = Counter()
    for each in pods:
        total.update(dict(each.requests))
    return total


def together(pods: Sequence[Needs]) -> Needs:
    """What some Pods ask of a node on which they must all run. The first stands for all in its constraints."""
    return pods[0]._replace(requests=tuple(sorted(total_of(pods).items())))


def requests_of(pod: FullPod) -> Counter[str]:
    """The most that the Pod needs at one time: its containers and sidecars, or an init container if that needs more."""
    statuses = (*pod.progress.init_container_statuses, *pod.progress.container_statuses)
    in_use = {each.name: thousandths(each.resources.requests or {}) for each in statuses if each.resources}
    running: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for is_init, containers in ((True, pod.spec.init_containers), (False, pod.spec.containers)):
        for container in containers or ():
            # A container that is being resized holds the larger of its old and its new amount.
            own = _requested_by(container) | in_use.get(container.name, Counter())
            peak |= running + own
            if not is_init or container.restart_policy == "Always":
                running += own
    if whole_pod := pod.spec.resources:
        peak |= thousandths(whole_pod.requests or {})
    peak += thousandths(pod.spec.overhead or {})
    peak["pods"] = ONE
    for port in pod.host_ports:
        peak[sys.intern(f"{HOST_PORT}{port.host_port or port.container_port}/{port.protocol or 'TCP'}")] = ONE
    return peak


def thousandths(quantities: Mapping[str, Quantity]) -> Counter[str]:
    return Counter({sys.intern(name): math.ceil(round(ONE * amount(value), 3)) for name, value in quantities.items()})


def _requested_by(container: Container) -> Counter[str]:
    """What the container requests, in thousandths. A limit with no request counts as the request."""
    resources = container.resources
    return thousandths((resources.limits or {}) | (resources.requests or {})) if resources else Counter()
