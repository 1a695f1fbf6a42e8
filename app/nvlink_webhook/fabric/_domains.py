"""The record that we keep of a ComputeDomain."""

from typing import NamedTuple

from nvlink_webhook.model.objects import LONGEST_NAME
from nvlink_webhook.model.scheduling import ReportedDomain


class DomainReport(NamedTuple):
    """A ComputeDomain, and what NVIDIA's driver says of it."""

    name: str
    uid: str
    template: str
    not_ready: bool
    unready_nodes: tuple[str, ...] = ()


def report_of(domain: ReportedDomain) -> DomainReport | None:
    """The record of a domain. None once its deletion has begun, since the driver stops IMEX at that moment."""
    if domain.metadata.deletion_timestamp:
        return None
    nodes = (domain.status.nodes if domain.status else None) or ()
    unready = tuple(node.name[: LONGEST_NAME + 1] for node in nodes if node and node.status == "NotReady")
    not_ready = domain.driver_status == "NotReady"
    return DomainReport(domain.metadata.name, domain.metadata.uid, domain.template, not_ready, unready)
