"""What we say to a gang that placement holds: what it waits for, and who has that room."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from nvlink_webhook.fabric._gangs import Gang
from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._needs import ONE, Needs
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.fabric._room import Room, When
from nvlink_webhook.fabric._wants import Wants, free_nodes, wants_of
from nvlink_webhook.model import names
from nvlink_webhook.model._text import some
from nvlink_webhook.model.results import Result
from nvlink_webhook.policy._gangs import GangId
from nvlink_webhook.policy.cliques import Intent

_MOST_CLIQUES = 6


class NearestClique(Result, frozen=True):
    """A clique where a held gang is nearest to fitting."""

    name: str
    wanted: int
    free: int
    in_the_way: dict[str, int]
    """How many of the nodes that the gang could use there each workload has, or each state keeps from it."""


class Wait(NamedTuple):
    message: str
    nearest: tuple[NearestClique, ...]
    is_for_kept_room: bool
    """Whether there would be enough free nodes, if we kept none for other gangs."""
    is_outranked: bool
    """Whether a clique that it could use is reserved for a gang of higher priority."""
    stuck_nodes: list[str]
    """The nodes whose stuck labels are all that keeps it waiting, if that is so."""


def room_by_clique(fabric: Fabric, needs: Needs) -> str:
    """For a message: how many nodes the roomiest cliques have for such a Pod."""
    return _room_by_clique(fabric, needs, {})


def stuck_labels(fabric: Fabric) -> str:
    """For the end of a message: the nodes that count as full because of a label, if there are any."""
    stuck = sorted(host.name for host in fabric.with_stuck_labels.values())
    return f"; a stuck label {names.DOMAIN_UID_LABEL} keeps Pods from {some(stuck, 4)}" if stuck else ""


def wait_of(gang: Gang, held: list[PodRecord], fabric: Fabric, *, names_others: bool) -> Wait:
    """Why these Pods of the gang are held. Only with `names_others` does it name workloads of other namespaces."""
    held_names, key = {pod.name for pod in held}, held[0].placed_with
    segments = [each for each in gang.segments if not each.pods or any(pod.name in held_names for pod in each.waiting)]
    wants, room = wants_of(segments, fabric), Room(fabric)
    nodes = room.by_clique(wants.needs)
    free, notes = free_nodes(room, fabric.kept, wants.needs, key), {}

    def name(other: GangId) -> str:
        is_ours = other.namespace == held[0].namespace
        return other.name if is_ours else str(other) if names_others else "a gang of another namespace"

    for clique in fabric.kept.promised.keys() & nodes.keys():
        if holders := sorted({name(other) for other in fabric.kept.promised[clique] if other != key}):
            count = min(len(nodes[clique]), len(fabric.kept.promised_in(clique, key)))
            notes[clique] = count, f"promised to {some(holders, 3)}"
    open_to_it = {clique: len(each) - notes.get(clique, (0,))[0] for clique, each in nodes.items()}
    empty = Room(fabric, When.EMPTY)
    barred = set() if gang.has_started else fabric.kept.reserved_above(gang.priority) & {*empty.by_clique(wants.needs)}
    for clique in barred & nodes.keys():
        notes[clique] = len(nodes[clique]), f"kept for {name(fabric.kept.reserved[clique].gang)}, of higher priority"
        open_to_it[clique] = 0

    nearest = _nearest(wants, free, barred, fabric, names_others=names_others)
    gpus = dict(wants.needs.requests).get(names.WHOLE_GPU, 0) // ONE if held[0].sharing else held[0].gpus
    message = (
        f"placement holds it until there are {_wanted(gang, segments, held)}, each with {gpus} GPU(s) and its channel "
        f"free; of such nodes, {_room_by_clique(fabric, wants.needs, notes)}{stuck_labels(fabric)}"
        + "".join(map(_in_words, nearest[:3]))
    )
    would_fit = wants.may_fit({clique: len(each) for clique, each in nodes.items()})
    stuck = [
        host for host in fabric.with_stuck_labels.values() if host.name in empty.nodes(host.clique or "", wants.needs)
    ]
    stuck = [host for host in stuck if room.takes_unpatched(host, wants.needs)]
    would_fit_there = not would_fit and wants.may_fit(Counter(free) + Counter(host.clique or "" for host in stuck))
    stuck_nodes = sorted(host.name for host in stuck) if would_fit_there else []
    return Wait(message, nearest, would_fit and not wants.may_fit(open_to_it), bool(barred), stuck_nodes)


def _wanted(gang: Gang, segments: list[Gang], held: list[PodRecord]) -> str:
    if gang.is_segmented and not (len(segments) == 1 and segments[0].cliques(segments[0].staying)):
        sizes = sorted(
            Counter(len(each.needs) if held[0].sharing else each.count for each in segments).items(), reverse=True
        )
        return some([f"{size} nodes in one clique for each of {many} segment(s)" for size, many in sizes], 3)
    (only,) = segments
    if gang.intent is Intent.ANY:
        return f"{len(only.further_nodes(held))} node(s)"
    if home := only.cliques(only.staying):
        return f"{len(only.further_nodes(held)) or 1} more node(s) in clique {some(sorted(home))}"
    return f"{len(gang.needs) if held[0].sharing else gang.count} nodes in one clique"


def _room_by_clique(fabric: Fabric, needs: Needs, kept: dict[str, tuple[int, str]]) -> str:
    """`kept` has, for some cliques, how many of those nodes are not to be had, and why."""
    if not fabric.sees.nodes:
        return "only a user who may read Nodes can tell how many there are"
    nodes = Room(fabric).by_clique(needs)

    def said(clique: str) -> str:
        count, why = kept.get(clique, (0, ""))
        return f"{clique} has {len(nodes.get(clique, ())) - count}" + (f" (and {count} {why})" if count else "")

    roomiest = sorted(fabric.cliques, key=lambda clique: (-len(nodes.get(clique, ())), clique))
    listed = [*map(said, roomiest[:_MOST_CLIQUES]), *roomiest[_MOST_CLIQUES:]]
    return some(listed, _MOST_CLIQUES) or "no node has a clique label"


def _nearest(
    wants: Wants, free: dict[str, int], barred: set[str], fabric: Fabric, *, names_others: bool
) -> tuple[NearestClique, ...]:
    targets = wants.nearest(fabric, free, barred) or wants.nearest(fabric, free, by_waiting=False)
    return tuple(
        NearestClique(*each, _in_the_way(each.clique, wants.needs, fabric) if names_others else {})
        for each in targets
        if each.free < each.wanted
    )


def _in_the_way(clique: str, needs: Needs, fabric: Fabric) -> dict[str, int]:
    taken = {*Room(fabric, When.EMPTY).nodes(clique, needs)}.difference(Room(fabric).nodes(clique, needs))
    pods = [pod for pod in fabric.members() if pod.node in taken]
    found = Counter(cause for node in sorted(taken) for cause in _what_keeps(node, pods, needs, fabric))
    found.update({f"the promise to {gang}": len(each) for gang, each in fabric.kept.promised.get(clique, {}).items()})
    return dict(found.most_common())


def _what_keeps(node: str, pods: Iterable[PodRecord], needs: Needs, fabric: Fabric) -> list[str]:
    """The workloads, or else the state, that keep such a Pod off a node."""
    host, here = fabric.hosts[node], [pod for pod in pods if pod.node == node]
    if not (host.usable and host.admits(needs.constraints)):
        return ["a cordon" if host.cordoned else "a node that is not ready"]
    if fabric.has_stuck_label(host):
        return ["a stuck label"]
    holders = [pod for pod in here if pod.gpus or pod.has_channel]
    others = (pod for pod in here if not (pod.owner and pod.owner.kind == "DaemonSet"))
    return sorted(set(map(_workload, holders or others))) or ["a claim, a device taint or a nominated Pod"]


def _workload(pod: PodRecord) -> str:
    if pod.gang:
        return str(pod.gang)
    if pod.owner and pod.owner.kind == "ReplicaSet" and pod.revision:
        return f"{pod.namespace}/deployment/{pod.owner.name.removesuffix(f'-{pod.revision}')}"
    return f"{pod.namespace}/{pod.addressee.kind.lower()}/{pod.addressee.name}"


def _in_words(nearest: NearestClique) -> str:
    said = f"; it is nearest to fitting {nearest.name}, which lacks {nearest.wanted - nearest.free} node(s)"
    causes = [f"{cause} ({nodes})" for cause, nodes in nearest.in_the_way.items()]
    return f"{said} because of {some(causes, 4)}" if causes else said
