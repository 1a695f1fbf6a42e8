"""Which Pods form one replica of a multi-node workload.

To recognise another system, add a row to SYSTEMS. A row's name and parts go into the names of its
domains, so an existing row must never change.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nvlink_webhook.policy import names
from nvlink_webhook.policy.domains import Group
from nvlink_webhook.policy.objects import Metadata

Part = str | Callable[[Metadata], str | None]
"""A label's key, or a function that finds the value another way."""


def _stateful_set(pod: Metadata) -> str | None:
    return next((owner.name for owner in pod.owner_references or () if owner.kind == "StatefulSet"), None)


def _lws_group_index(pod: Metadata) -> str | None:
    """A leader gets this label from LWS's own webhook, which may run after us. It is the ordinal in its name."""
    if index := pod.label(names.LWS_GROUP_LABEL):
        return index
    ordinal = pod.name.rpartition("-")[2]
    return ordinal if pod.label(names.LWS_WORKER_LABEL) == "0" and ordinal.isdecimal() else None


@dataclass(frozen=True, slots=True)
class System:
    name: str
    required: tuple[Part, ...]
    optional: tuple[Part, ...] = ()


# The first match wins, so a system stands above those that it is built on.
SYSTEMS = (
    System("grove", (names.PART_OF_LABEL, names.GROVE_REPLICA_LABEL)),
    # Dynamo may run prefill and decode as two LeaderWorkerSets, and they must share a domain.
    System("dynamo", (names.DYNAMO_LABEL,)),
    System("lws", (names.LWS_LABEL, _lws_group_index)),
    System("jobset", (names.JOB_SET_LABEL,)),
    System("mpi", (names.MPI_JOB_LABEL,)),
    System("ray", (names.RAY_LABEL,), optional=(names.RAY_REPLICA_LABEL,)),
    System("job", (names.JOB_LABEL,)),
    System("sts", (_stateful_set,)),
)


def gang_of(pod: Metadata, own_labels: Sequence[str] = ()) -> Group | None:
    """`own_labels` are the operator's, each `KEY` or `KEY+KEY`. They come before SYSTEMS."""
    for keys in own_labels:
        if values := _values(pod, keys.split("+")):
            return Group("gang", values, qualifier=keys)
    labels = pod.labels or {}
    for system in SYSTEMS:
        first = system.required[0]
        if (first in labels or callable(first)) and (values := _values(pod, system.required)):
            return Group(system.name, values + _values(pod, system.optional))
    return None


def _values(pod: Metadata, parts: Sequence[Part]) -> tuple[str, ...]:
    """Each part's value, or nothing if any is missing."""
    values = []
    for part in parts:
        if not (value := pod.label(part) if isinstance(part, str) else part(pod)):
            return ()
        values.append(value)
    return tuple(values)
