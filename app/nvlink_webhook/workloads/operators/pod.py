"""A Pod by itself, as a user wrote it or as it was saved from a cluster."""

from collections.abc import Iterator

from nvlink_webhook.model import names
from nvlink_webhook.workloads.fields import at
from nvlink_webhook.workloads.interface import (
    Operator,
    Submitted,
    Workload,
)


def _read(submitted: Submitted) -> Iterator[Workload]:
    """The Pod as it was at its creation.

    A Pod saved from a cluster has a nodeName, and a Pod that is created with one gets no patch. So remove the nodeName,
    unless the managedFields show that the Pod's author set it.
    """
    pod, spec = submitted.manifest, submitted.spec
    managed = at(pod, "metadata.managedFields", list)
    was_bound = at(pod, "status.phase", str) and spec.get("nodeName")
    if was_bound and names.NAMED_ITS_NODE not in str(managed):
        as_created = {key: value for key, value in spec.items() if key != "nodeName"}
        yield Workload(pod | {"spec": as_created}, assumed_scheduled=not managed)
    else:
        yield Workload(pod)


OPERATOR = Operator(readers={("", "Pod"): _read})
