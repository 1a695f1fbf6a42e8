"""The benchmark's oracle objects to what placement must not do, and to nothing else."""

import pytest

from benchmarks.placement.oracle import Result, all_could_be_whole, violations
from benchmarks.placement.scenario import Gang, Kind, Obstacle, Round, seeded_rounds

BIG, SMALL = Gang("big", Kind.JOB, 3), Gang("small", Kind.JOB, 2)
ROOM_FOR_ONE = Round({"a": 3, "b": 1, "c": 1}, {}, (BIG, SMALL))
ROOM_FOR_BOTH = Round({"a": 3, "b": 2}, {}, (BIG, SMALL))
IN_A = ["a-0", "a-1", "a-2"]


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (Result(ROOM_FOR_BOTH, {BIG: IN_A, SMALL: ["b-0", "b-1"]}, rejoined=True), []),
        (Result(ROOM_FOR_BOTH, {BIG: IN_A, SMALL: ["b-0", "b-1"]}, rejoined=False), ["did not rejoin"]),
        (Result(ROOM_FOR_BOTH, {BIG: IN_A, SMALL: []}), ["small is waiting whole, although", "only 1 of 2"]),
        (Result(ROOM_FOR_BOTH, {SMALL: IN_A[:2], BIG: ["a-2", "b-0", "b-1"]}), ["only 1 of 2"]),
        (Result(ROOM_FOR_ONE, {BIG: IN_A, SMALL: ["b-0", "c-0"]}), []),
        (Result(ROOM_FOR_ONE, {BIG: IN_A, SMALL: ["b-0", "c-0"]}, frozenset([SMALL])), ["it was sent to a clique"]),
        (Result(ROOM_FOR_ONE, {BIG: IN_A, SMALL: ["b-0"]}), ["small is partly bound"]),
        (Result(ROOM_FOR_ONE, {BIG: ["a-2", "b-0", "c-0"], SMALL: IN_A[:2]}), ["big is split, although"]),
    ],
)
def test_violations(result, expected):
    found = violations([result])
    assert len(found) == len(expected)
    assert all(words in each for words, each in zip(expected, found, strict=True))


@pytest.mark.parametrize(
    ("obstacle", "traits", "possible"),
    [
        (Obstacle.TAINT, {}, False),
        (Obstacle.TAINT, {"tolerates": True}, True),
        (Obstacle.OTHER_POOL, {}, True),
        (Obstacle.OTHER_POOL, {"selects": True}, False),
        (Obstacle.CORDON, {"tolerates": True}, False),
        (Obstacle.CHANNEL_HELD, {}, False),
    ],
)
def test_two_gangs_fill_a_clique_only_if_one_can_use_its_obstructed_node(obstacle, traits, possible):
    gangs = Gang("strict", Kind.JOB, 3, selects=True), Gang("other", Kind.JOB, 2, **traits)
    assert all_could_be_whole(Round({"a": 5}, {"a-0": obstacle}, gangs)) is possible


def test_two_rounds_have_every_kind_and_obstacle_and_a_seed_repeats_them():
    rounds = seeded_rounds(1, 2)
    assert {gang.kind for each in rounds for gang in each.gangs} == set(Kind)
    assert {obstacle for each in rounds for obstacle in each.obstacles.values()} == set(Obstacle)
    assert rounds == seeded_rounds(1, 2) != seeded_rounds(2, 2)
