"""Two more rounds on the real scheduler, with nothing left to chance: one of segments, and one of priorities."""

from collections import Counter, defaultdict

from benchmarks.placement import rounds, workloads
from benchmarks.placement.scenario import CLIQUES, Gang, Kind, Round, clique_of
from tests.harness.product import installed
from tests.harness.racks import Racks
from tests.harness.waiting import until

SEGMENTED = (
    Gang("job", Kind.JOB, 12, segment_size=4),
    Gang("jobset", Kind.JOBSET, 8, segment_size=4),
    Gang("lws", Kind.LWS_BOUND, 8, segment_size=4),
    Gang("ordered", Kind.ORDERED, 8, segment_size=4),
)
CLIQUE_WAIT = 1

Outcomes = dict[str, tuple[str, bool]]
"""For each thing that was looked at, what was seen, and whether that is as it should be."""


def play(racks: Racks, placement: str) -> Outcomes:
    with installed(racks.cluster, {"placement": placement, "reconciler": {"cliqueWait": CLIQUE_WAIT}}):
        outcomes = {f"{gang.kind}: {gang.size} Pods in segments of 4": _segments(racks, gang) for gang in SEGMENTED}
        return outcomes | _priorities(racks)


def _segments(racks: Racks, gang: Gang) -> tuple[str, bool]:
    """The gang comes alone to empty racks."""
    with rounds.arranged(racks, Round(CLIQUES, {}, (gang,))) as namespace:
        workloads.submit(namespace, gang)
        rounds.settle(namespace, [gang], patience=30)
        cliques = defaultdict(Counter)
        for pod in rounds.pods_by_gang(namespace, [gang])[gang]:
            cliques[workloads.segment_of(gang, pod)][clique_of(pod["spec"].get("nodeName", "nowhere-0"))] += 1
    landed = [[count for _, count in cliques[number].most_common()] for number in sorted(cliques)]
    is_whole = landed == [[gang.segment_size]] * (gang.size // gang.segment_size)
    return ", ".join("+".join(map(str, each)) for each in landed), is_whole


def _priorities(racks: Racks) -> Outcomes:
    """All racks are full. Small gangs and an urgent one of a whole rack wait, and a rack empties in two steps."""
    small = [Gang("older", Kind.JOB, 4, required=True), Gang("pair", Kind.JOB, 2), Gang("single", Kind.JOB, 1)]
    urgent = Gang("urgent", Kind.JOB, CLIQUES["a"], required=True, priority_class="urgent")
    racks.kube.create(
        "priorityclasses", None, {"metadata": {"name": "urgent"}, "value": 1000, "preemptionPolicy": "Never"}
    )
    patience = rounds.PATIENCE + CLIQUE_WAIT
    with rounds.arranged(racks, Round(dict.fromkeys(CLIQUES, 0), {}, ())) as namespace:
        for gang in (small[0], urgent, *small[1:]):
            workloads.submit(namespace, gang)
            until(lambda gang=gang: len(rounds.pods_by_gang(namespace, [gang])[gang]) == gang.size, "its Pods")
        racks.leave_free(a=4)
        early = rounds.settle(namespace, [*small, urgent], patience)
        racks.leave_free(a=6)
        late = rounds.settle(namespace, [urgent], patience=10)[urgent]
    racks.kube.delete("priorityclasses", None, "urgent")
    others = sum(len(early[gang]) for gang in small)
    return {
        "Pods bound while the urgent gang lacks 2 nodes: its own, and others'": (
            f"{len(early[urgent])}, {others}",
            not (early[urgent] or others),
        ),
        "Its Pods that are bound once the rack is empty": (f"{len(late)} of {urgent.size}", len(late) == urgent.size),
    }
