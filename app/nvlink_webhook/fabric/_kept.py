"""The free room that placement keeps for some gangs. It is in the core because every report of a wait must know it."""

from collections.abc import Mapping
from typing import NamedTuple

from nvlink_webhook.fabric._needs import Needs
from nvlink_webhook.policy._gangs import GangId

PodsByClique = Mapping[str, list[Needs]]


class Reservation(NamedTuple):
    """A waiting gang's hold on the clique where it is nearest to fitting. No gang of lower priority is placed there."""

    gang: GangId
    priority: int


class KeptRoom:
    """The promises and the reservations at one moment. With placement off there are none."""

    def __init__(self) -> None:
        self.promised: dict[str, dict[GangId, list[Needs]]] = {}
        """For each clique, the Pods that each gang will still bring to it."""
        self.reserved: dict[str, Reservation] = {}
        self._cliques_of: dict[GangId, set[str]] = {}

    def promise(self, gang: GangId, pods: PodsByClique) -> None:
        """Add to what is promised to a gang."""
        for clique, needs in pods.items():
            if needs:
                self.promised.setdefault(clique, {}).setdefault(gang, []).extend(needs)
                self._cliques_of.setdefault(gang, set()).add(clique)

    def of(self, gang: GangId) -> PodsByClique:
        return {clique: self.promised[clique][gang] for clique in self._cliques_of.get(gang, ())}

    def withdraw(self, gang: GangId) -> None:
        for clique in self._cliques_of.pop(gang, ()):
            del self.promised[clique][gang]
            if not self.promised[clique]:
                del self.promised[clique]

    def promised_in(self, clique: str, but_to: GangId | None = None) -> list[Needs]:
        return [needs for gang, pods in self.promised.get(clique, {}).items() if gang != but_to for needs in pods]

    def reserved_above(self, priority: int) -> set[str]:
        return {clique for clique, reservation in self.reserved.items() if reservation.priority > priority}

    def promised_above(self, priority: int) -> set[str]:
        """The cliques in which a Pod of a higher priority has a promise."""
        return {
            clique
            for clique, gangs in self.promised.items()
            if any(pods[0].priority > priority for pods in gangs.values())
        }
