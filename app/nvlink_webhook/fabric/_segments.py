"""Cuts a gang into segments, each of which keeps to one clique."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.fabric._sizes import Span

SpanKey = tuple[str, str, str]
"""The `GangPlace.owner` of some Pods, and the sequence and the role of their ordinals."""


@dataclass
class Run:
    """The Pods of one segment."""

    name: str
    most: int
    """The most Pods that it can have."""
    members: list[PodRecord] = field(default_factory=list)
    to_come: int = 0

    @property
    def gaps(self) -> int:
        return max(0, self.most - sum(not pod.terminating for pod in self.members))


class _Sequence(NamedTuple):
    owner: str
    name: str
    per_segment: int
    has_one_pod: bool = False


def span_key(pod: PodRecord) -> SpanKey | None:
    place = pod.place
    return (place.owner, place.ordinal.sequence, place.ordinal.role) if place and place.ordinal else None


def cut(
    pods: Iterable[PodRecord],
    spans: Mapping[SpanKey, Span],
    missing: int,
    clique_of: Callable[[PodRecord], str | None],
) -> list[Run]:
    """The segments of a gang that has these GPU Pods, and lacks `missing` more. Pods that ask for none are one more."""
    lengths: defaultdict[_Sequence, int] = defaultdict(int)
    for (owner, name, _), declared in spans.items():
        lengths[_Sequence(owner, name, declared.per_segment)] += declared.pods
    found: defaultdict[_Sequence, defaultdict[int, list[PodRecord]]] = defaultdict(lambda: defaultdict(list))
    unnumbered: defaultdict[_Sequence, list[PodRecord]] = defaultdict(list)
    rest = Run("rest", missing)
    for pod in pods:
        place, key = pod.place, span_key(pod)
        span = spans.get(key) if key else None
        if not (place and place.ordinal and (span or place.segment_size)):
            rest.members.append(pod)
        elif span is None:  # no owner says how its roles or Jobs follow each other, so each is cut by itself
            ordinal, size = place.ordinal, place.segment_size or 1
            name = "/".join(filter(None, (ordinal.sequence, ordinal.role, str(ordinal.block or ""))))
            found[_Sequence(place.owner, name, size, ordinal.is_alone)][(ordinal.number or 0) // size].append(pod)
        else:
            sequence = _Sequence(place.owner, place.ordinal.sequence, span.per_segment)
            if span.is_numbered:
                found[sequence][span.place_of(place.ordinal) // span.per_segment].append(pod)
            elif not pod.terminating:
                unnumbered[sequence].append(pod)
    for sequence, members in unnumbered.items():
        found[sequence].update(enumerate(_by_whereabouts(members, sequence.per_segment, lengths[sequence], clique_of)))

    sequences = sorted({*lengths, *found})

    def run(sequence: _Sequence, number: int) -> Run:
        left = lengths.get(sequence, int(sequence.has_one_pod)) - number * sequence.per_segment
        name = f"{sequence.name}/{number}" if len(sequences) > 1 and sequence.name else str(number)
        return Run(name, left if 0 < left < sequence.per_segment else sequence.per_segment, found[sequence][number])

    def without_pods() -> Iterator[Run]:
        for sequence, length in lengths.items():
            numbers = range(-(-length // sequence.per_segment))
            yield from (run(sequence, number) for number in numbers if not found[sequence][number])
        if sequences and not lengths:
            yield from (Run(f"later/{number}", sequences[0].per_segment) for number in itertools.count())

    runs = [run(sequence, number) for sequence in sequences for number in sorted(found[sequence])]
    for each in itertools.chain(list(runs), without_pods()):
        if not missing:
            break
        each.to_come = min(missing, each.gaps)
        missing -= each.to_come
        if not each.members:
            runs.append(each)
    rest.to_come = missing
    return [*runs, rest] if rest.members or missing else runs


def _by_whereabouts(
    pods: Sequence[PodRecord], size: int, declared: int, clique_of: Callable[[PodRecord], str | None]
) -> list[list[PodRecord]]:
    """Cut Pods that have no numbers: by the cliques that they are in, with the others filling the gaps."""
    by_clique: defaultdict[str | None, list[PodRecord]] = defaultdict(list)
    for pod in pods:
        by_clique[clique_of(pod)].append(pod)
    unplaced = by_clique.pop(None, [])
    pieces = [each[at : at + size] for each in by_clique.values() for at in range(0, len(each), size)]
    pieces.sort(key=len, reverse=True)
    runs = pieces[: -(-max(declared, len(pods)) // size)]
    others = iter([*itertools.chain(*pieces[len(runs) :]), *unplaced])  # a piece too many splits the run that gets it
    for each in runs:
        each += itertools.islice(others, size - len(each))
    return [*runs, *iter(lambda: list(itertools.islice(others, size)), [])]
