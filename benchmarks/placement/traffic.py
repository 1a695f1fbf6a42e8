"""Seeded gangs that arrive and leave, and what became of them. It uses no product code."""

import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

RACKS, NODES_PER_RACK = 8, 18
NODES = RACKS * NODES_PER_RACK
MEAN_RUN = 3600.0
URGENT = 1000
SHAPES = {(1, 1): 10, (2, 2): 22, (4, 4): 24, (8, 8): 18, (12, 12): 5, (16, 16): 8, (18, 18): 3}
SHAPES |= {(16, 4): 3, (24, 8): 3, (32, 16): 3, (36, 18): 1}
"""Of 100 gangs, how many have each number of Pods and size of segment. Each Pod fills a node."""


@dataclass(eq=False)
class Job:
    name: str
    size: int
    segment_size: int
    priority: int
    arrives: float
    runs_for: float
    racks: dict[int, str] = field(default_factory=dict)
    """By ordinal, the rack of each bound Pod."""
    starts: float | None = None

    @property
    def segments(self) -> int:
        return self.size // self.segment_size

    def is_whole_in(self, racks: Mapping[int, str | None]) -> bool:
        """Whether every Pod has one of these racks, and each segment has just one."""
        pairs = {(ordinal // self.segment_size, racks.get(ordinal)) for ordinal in range(self.size)}
        return len(pairs) == self.segments and all(rack for _, rack in pairs)


def seeded_jobs(seed: int, count: int, load: float) -> list[Job]:
    """Jobs that on average ask for this share of the nodes. One in ten is urgent."""
    chance, at, jobs = random.Random(seed), 0.0, []
    mean_size = sum(size * weight for (size, _), weight in SHAPES.items()) / sum(SHAPES.values())
    for number in range(count):
        at += chance.expovariate(load * NODES / (mean_size * MEAN_RUN))
        (shape,) = chance.choices(list(SHAPES), list(SHAPES.values()))
        priority = URGENT if chance.random() < 0.1 else 0
        jobs.append(Job(f"job-{number}", *shape, priority, at, chance.expovariate(1 / MEAN_RUN)))
    return jobs


def has_room(job: Job, free: Counter[str], waiting: Iterable[Job]) -> bool:
    """Whether all its segments fit, outside every rack in which a more urgent job can be nearest to fitting."""
    racks = [f"rack-{number}" for number in range(RACKS)]
    open_racks = set(racks)
    for other in waiting:
        if other.priority > job.priority:
            nearest = sorted((free[rack] for rack in racks), reverse=True)[other.segments - 1]
            open_racks -= {rack for rack in racks if free[rack] >= min(nearest, other.segment_size)}
    return sum(free[rack] // job.segment_size for rack in open_racks) >= job.segments


def gpu_use(jobs: Sequence[Job], *, only_whole: bool = False) -> float:
    """The share of the GPUs that running jobs had, from the first arrival to the last."""
    first, last = jobs[0].arrives, jobs[-1].arrives
    used = sum(
        job.size * max(0, min(last, job.starts + job.runs_for) - job.starts)
        for job in jobs
        if job.starts is not None and (job.is_whole_in(job.racks) or not only_whole)
    )
    return used / (NODES * (last - first))
