"""What placement owes each gang, worked out from the round and from where the Pods landed. It uses no product code."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from benchmarks.placement.scenario import Gang, Round, clique_of

LEAST_SHARE_WHOLE = 0.95


class Outcome(StrEnum):
    WHOLE = "Whole"
    SPLIT = "Split"
    PARTLY_BOUND = "Partly bound"
    WAITING = "Waiting whole"


@dataclass(frozen=True)
class Result:
    round: Round
    nodes: Mapping[Gang, Sequence[str]]
    """Where each gang's Pods were bound. The gangs are in the order in which their first Pods were created."""
    pinned: frozenset[Gang] = frozenset()
    """The gangs whose first Pod was pinned. A later Pod may be pinned only to follow an unpinned one."""
    rejoined: bool | None = None
    """Whether a replaced member came back to its peers' clique. None if no member was replaced."""

    def __str__(self) -> str:
        obstacles = ", ".join(f"{node}: {obstacle}" for node, obstacle in self.round.obstacles.items())
        gangs = (f"  {gang.name} ({gang.kind}; {gang.size} Pods) on {nodes}" for gang, nodes in self.nodes.items())
        return "\n".join([f"  free nodes {self.round.free}; {obstacles}", *gangs])

    def outcome(self, gang: Gang) -> Outcome:
        nodes = self.nodes[gang]
        if not nodes:
            return Outcome.WAITING
        if len(nodes) < gang.size:
            return Outcome.PARTLY_BOUND
        return Outcome.WHOLE if len(set(map(clique_of, nodes))) == 1 else Outcome.SPLIT


def had_room_at_its_turn(result: Result, gang: Gang) -> bool:
    """A gang's turn comes before that of any smaller gang that arrived after it. The others may have been first."""
    arrivals = list(result.nodes)
    behind = [other for other in arrivals[arrivals.index(gang) :] if other.size < gang.size]
    ahead = [other for other in arrivals if other != gang and other not in behind]
    taken = {node for other in ahead if result.outcome(other) is Outcome.WHOLE for node in result.nodes[other]}
    room = Counter(map(clique_of, result.round.nodes_for(gang) - taken))
    return any(count >= gang.size for count in room.values())


def all_could_be_whole(round_: Round) -> bool:
    """Try every way to give each gang a clique."""
    for cliques in itertools.product(round_.free, repeat=len(round_.gangs)):
        choices = [
            (gang.size, {node for node in round_.nodes_for(gang) if clique_of(node) == clique})
            for gang, clique in zip(round_.gangs, cliques, strict=True)
        ]
        if _each_gets_its_nodes(choices):
            return True
    return False


def _each_gets_its_nodes(choices: Sequence[tuple[int, set[str]]]) -> bool:
    """By Hall's theorem they do if every subset of the gangs can use as many nodes as it has Pods."""
    subsets = (each for count in range(len(choices)) for each in itertools.combinations(choices, count + 1))
    return all(
        sum(size for size, _ in subset) <= len({node for _, nodes in subset for node in nodes}) for subset in subsets
    )


def whole_where_all_could_be(results: Sequence[Result]) -> list[bool]:
    """For each gang of the rounds in which a placement of all existed, whether it is whole."""
    possible = [result for result in results if all_could_be_whole(result.round)]
    return [result.outcome(gang) is Outcome.WHOLE for result in possible for gang in result.nodes]


def violations(results: Sequence[Result]) -> list[str]:
    found = []
    for number, result in enumerate(results, 1):
        faults = ["a replaced member did not rejoin its peers"] if result.rejoined is False else []
        for gang in result.nodes:
            outcome = result.outcome(gang)
            if outcome is Outcome.PARTLY_BOUND:
                faults.append(f"{gang.name} is partly bound")
            elif outcome is not Outcome.WHOLE and gang in result.pinned:
                faults.append(f"{gang.name} is {outcome.lower()}, although it was sent to a clique")
            elif outcome is not Outcome.WHOLE and had_room_at_its_turn(result, gang):
                faults.append(f"{gang.name} is {outcome.lower()}, although a clique had room at its turn")
        found += [f"round {number}: {fault}\n{result}" for fault in faults]
    whole = whole_where_all_could_be(results)
    if sum(whole) < LEAST_SHARE_WHOLE * len(whole):
        found.append(f"only {sum(whole)} of {len(whole)} gangs are whole where a placement of all existed")
    return found
