"""The record that we keep of a ComputeDomain."""

import sys
from collections.abc import Iterator
from typing import NamedTuple

from nvlink_webhook.model.objects import LONGEST_NAME
from nvlink_webhook.model.scheduling import ReportedDomain

_NONE = frozenset[str]()


class DomainReport(NamedTuple):
    """A ComputeDomain, and what NVIDIA's driver says of it."""

    name: str
    uid: str
    template: str
    not_ready: bool
    unready_nodes: tuple[str, ...] = ()
    ready_nodes: frozenset[str] = _NONE
    """The nodes on which its IMEX daemon is ready."""
    written_at: float = 0
    """When its status last changed. Only a report reads that."""

    @property
    def nodes(self) -> frozenset[str]:
        return self.ready_nodes.union(self.unready_nodes)

    @property
    def is_unready_as_a_whole(self) -> bool:
        """Whether it is not ready although no node of it is at fault, as when it waits for more nodes."""
        return self.not_ready and not self.unready_nodes

    def differs_only_in_nodes(self, other: "DomainReport") -> bool:
        ours, theirs = ((each.uid, each.template, each.is_unready_as_a_whole) for each in (self, other))
        return ours == theirs

    def nodes_that_differ(self, other: "DomainReport") -> set[str]:
        return set(self.ready_nodes ^ other.ready_nodes) | (set(self.unready_nodes) ^ set(other.unready_nodes))


def report_of(domain: ReportedDomain) -> DomainReport | None:
    """The record of a domain. None once its deletion has begun, since the driver stops IMEX at that moment."""
    if domain.metadata.deletion_timestamp:
        return None
    nodes = [node for node in (domain.status.nodes if domain.status else None) or () if node]

    def listed_as(status: str) -> Iterator[str]:
        return (sys.intern(node.name[: LONGEST_NAME + 1]) for node in nodes if node.status == status)

    return DomainReport(
        domain.metadata.name,
        domain.metadata.uid,
        domain.template,
        not_ready=domain.driver_status == "NotReady",
        unready_nodes=tuple(listed_as("NotReady")),
        ready_nodes=frozenset(listed_as("Ready")) or _NONE,
    )
