"""The statuses and findings of one namespace's gangs, and the faults of its Pods that are in no gang."""

from collections.abc import Set

from nvlink_webhook.fabric._gangs import Gang
from nvlink_webhook.fabric._verdict import Health, judge_segments
from nvlink_webhook.fabric._waiting import NearestClique
from nvlink_webhook.inspection._health import NamespaceHealth
from nvlink_webhook.inspection._judging import Judging
from nvlink_webhook.inspection._snapshot import NamespaceContents
from nvlink_webhook.model._findings import Finding
from nvlink_webhook.model.results import Result
from nvlink_webhook.policy.settings import Policy


class _SegmentStatus(Result, frozen=True):
    name: str
    health: Health
    bound: int
    waiting: int
    cliques: dict[str, int]


class GangStatus(Result, frozen=True):
    name: str
    health: Health
    bound: int
    waiting: int
    cliques: dict[str, int]
    """How many bound Pods each clique has."""
    idle_gpus: int
    segments: tuple[_SegmentStatus, ...] = ()
    """Those of its segments that have Pods."""
    nearest: tuple[NearestClique, ...] = ()
    """While it is held, the cliques where it is nearest to fitting."""


def gangs_in(
    namespace: str, contents: NamespaceContents, judging: Judging, owed: Set[str], policy: Policy | None = None
) -> tuple[list[GangStatus], list[Finding]]:
    """The statuses of the namespace's gangs, and the findings for its gangs and other Pods.

    A gang of one Pod is listed only if something is wrong with it, or if more Pods are to come. With the `policy` that
    a new Pod would get, the findings also name the gangs that a change of it has put at risk.
    """
    health, rows, findings = NamespaceHealth(namespace, contents, judging, owed, policy), [], []
    for key in health.gangs:
        verdict, found = health.of_gang(key)
        if verdict is None:
            continue
        gang = Gang(judging.fabric.gangs[key].values(), judging.fabric, judging.sizes)
        if verdict.faults or (gang.size or sum(bool(member.gpus) for member in gang.everyone)) > 1:
            segments = tuple(
                _SegmentStatus(name, each.health, each.bound, each.waiting, each.cliques)
                for name, each in judge_segments(gang, judging.fabric, judging.inquiry(), owed)
            )
            counts = verdict.bound, verdict.waiting, verdict.cliques, verdict.idle_gpus
            rows.append(GangStatus(key.name, verdict.health, *counts, segments, verdict.nearest))
        findings += found
    return rows, findings + health.of_lone_pods(
        member for member in health.members if not member.gang
    ) + health.others_at_risk()
