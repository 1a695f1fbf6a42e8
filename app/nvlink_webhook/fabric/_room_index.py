"""Remembers which nodes could take each kind of Pod, so that only the nodes that change are looked at again."""

import itertools
from collections.abc import Callable, Mapping

from nvlink_webhook.fabric._needs import Needs
from nvlink_webhook.fabric._nodes import Host
from nvlink_webhook.fabric._tally import interned

NodesByClique = Mapping[str, tuple[str, ...]]
"""The names of some nodes. A clique that has none of them is left out."""

SERIALS = itertools.count(1)
"""Numbers for changes. No two in a process are equal, even in different Fabrics."""
_MOST_KINDS = 512
_MOST_CHANGES = 50_000
"""Nodes that have gone stay among the changes. At this many, the index starts afresh."""


class RoomIndex:
    """For each kind of Pod that was asked about lately, the nodes that pass one test."""

    def __init__(self, cliques: Mapping[str, Mapping[str, Host]]) -> None:
        self._cliques = cliques
        self.serial = next(SERIALS)
        """The number of the latest change."""
        self._changes: dict[tuple[str, str], int] = {}
        """By clique and node, the number of that node's latest change. The newest is last."""
        self._answers: dict[Needs, tuple[int, dict[str, tuple[str, ...]]]] = {}
        """Each answer, with the serial at which it was right. The one that was used longest ago is first."""

    def changed(self, clique: str, node: str) -> None:
        if len(self._changes) >= _MOST_CHANGES:
            self._changes.clear()
            self._answers.clear()
        self._changes.pop((clique, node), None)
        self.serial = self._changes[clique, node] = next(SERIALS)

    def nodes(self, needs: Needs, takes: Callable[[Host, Needs], bool]) -> NodesByClique:
        """The nodes that pass `takes`, which must be the same test in every call."""
        right_at, found = self._answers.pop(needs, (0, {}))
        stale: Mapping[str, Mapping[str, object]] = self._changed_since(right_at) if right_at else self._cliques
        for clique, changed in stale.items():
            before, hosts = found.pop(clique, ()), self._cliques.get(clique, {}).items()
            if nodes := [name for name, host in hosts if (takes(host, needs) if name in changed else name in before)]:
                found[clique] = interned(tuple(nodes))
        self._answers[needs] = self.serial, found
        if len(self._answers) > _MOST_KINDS:
            del self._answers[next(iter(self._answers))]
        return found

    def _changed_since(self, serial: int) -> dict[str, dict[str, int]]:
        found: dict[str, dict[str, int]] = {}
        for (clique, node), changed_at in reversed(self._changes.items()):
            if changed_at <= serial:
                break
            found.setdefault(clique, {})[node] = changed_at
        return found
