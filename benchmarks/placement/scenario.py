"""Seeded rounds: which nodes are free, what stands in the way on them, and which gangs arrive at once."""

import itertools
import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum

CLIQUES = {"a": 6, "b": 6, "c": 6}
GANGS_PER_ROUND = 3


class Kind(StrEnum):
    JOB = "Indexed Job"
    PARALLEL = "StatefulSet, Parallel"
    LWS_BOUND = "LeaderWorkerSet, workers after the leader is bound"
    ORDERED = "StatefulSet, OrderedReady"
    JOBSET = "JobSet"
    LWS_READY = "LeaderWorkerSet, workers after the leader is ready"


class Obstacle(StrEnum):
    TAINT = "taint"
    CORDON = "cordon"
    OTHER_POOL = "a label that selectors refuse"
    CHANNEL_HELD = "channel held"


@dataclass(frozen=True)
class Gang:
    """Each of its Pods takes all four GPUs of a node."""

    name: str
    kind: Kind
    size: int
    required: bool = False
    tolerates: bool = False
    """It may use a tainted node."""
    selects: bool = False
    """It may not use a node of the other pool."""
    segment_size: int = 0
    priority_class: str = ""


@dataclass(frozen=True)
class Round:
    free: Mapping[str, int]
    """For each clique, how many of its first nodes have all their GPUs free."""
    obstacles: Mapping[str, Obstacle]
    """By node."""
    gangs: tuple[Gang, ...]
    label_goes: bool = False
    """Whether a clique's label is away while a member there is replaced."""

    def free_nodes(self) -> list[str]:
        return [f"{clique}-{number}" for clique, count in self.free.items() for number in range(count)]

    def nodes_for(self, gang: Gang) -> set[str]:
        """The nodes that the gang could use if it came alone."""
        harmless = {
            None: True,
            Obstacle.TAINT: gang.tolerates,
            Obstacle.OTHER_POOL: not gang.selects,
            Obstacle.CORDON: False,
            Obstacle.CHANNEL_HELD: False,
        }
        return {node for node in self.free_nodes() if harmless[self.obstacles.get(node)]}


def clique_of(node: str) -> str:
    return node.rpartition("-")[0]


def seeded_rounds(seed: int, count: int) -> list[Round]:
    """The kinds and the obstacles take turns, so that any two rounds in a row have them all."""
    chance = random.Random(seed)
    kinds, obstacles = itertools.cycle(Kind), itertools.cycle(Obstacle)
    rounds = []
    for number in range(count):
        its_kinds, its_obstacles = list(itertools.islice(kinds, GANGS_PER_ROUND)), list(itertools.islice(obstacles, 2))
        candidates = _candidates(chance, its_kinds, its_obstacles, label_goes=number % 2 == 1)
        rounds.append(next(filter(_is_tight_but_has_nodes_for_all, candidates)))
    return rounds


def _candidates(
    chance: random.Random, kinds: list[Kind], obstacles: list[Obstacle], *, label_goes: bool
) -> Iterator[Round]:
    while True:
        free = {clique: chance.randint(2, size) for clique, size in CLIQUES.items()}
        nodes = chance.sample(Round(free, {}, ()).free_nodes(), len(obstacles))
        gangs = tuple(
            Gang(
                f"gang{number}",
                kind,
                size=chance.randint(2, 4),
                required=chance.random() < 1 / 3,
                tolerates=chance.random() < 1 / 2,
                selects=chance.random() < 1 / 2,
            )
            for number, kind in enumerate(kinds)
        )
        yield Round(free, dict(zip(nodes, obstacles, strict=True)), gangs, label_goes)


def _is_tight_but_has_nodes_for_all(candidate: Round) -> bool:
    """Each gang finds nodes wherever the others land, so a shortage of nodes is never why one is partly bound."""
    pods = sum(gang.size for gang in candidate.gangs)
    return pods <= min(len(candidate.nodes_for(gang)) for gang in candidate.gangs) <= pods + 3
