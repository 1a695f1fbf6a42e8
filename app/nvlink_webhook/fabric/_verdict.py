"""How one gang stands. `status`, `doctor`, the Events and the metrics all take their answer from `judge`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from enum import StrEnum
from typing import NamedTuple

from nvlink_webhook.fabric._gangs import Gang
from nvlink_webhook.fabric._imex import domain_of, faults_of, has_imex, owed_a_channel
from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._inquiry import Fault, Inquiry
from nvlink_webhook.fabric._missing import has_stopped_growing, refused_pods
from nvlink_webhook.fabric._needs import ONE, Needs
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.fabric._room import Room, When
from nvlink_webhook.fabric._sizes import Sizes
from nvlink_webhook.model import domains, names
from nvlink_webhook.model._findings import Finding, warning
from nvlink_webhook.model._text import some
from nvlink_webhook.model.codes import Code
from nvlink_webhook.policy._gangs import GangId
from nvlink_webhook.policy.cliques import Intent

STALLED = 1800.0
"""Seconds without a new or newly bound Pod after which a rollout counts as stalled.

Each new Pod may first load a model.
"""


class Health(StrEnum):
    """How a gang stands, in one word."""

    WHOLE = "Whole"
    """All its Pods have IMEX, in one domain and one clique."""
    SPANNING = "Spanning"
    """It is in several cliques on purpose."""
    STARTING = "Starting"
    UPDATING = "Updating"
    STOPPING = "Stopping"
    """All its Pods are terminating."""
    INCOMPLETE = "Incomplete"
    """Some of its Pods have not been made, or cannot be got rid of."""
    PENDING = "Pending"
    """The scheduler has bound none of its Pods, so it holds no GPUs."""
    HELD = "Held"
    """It is behind our gate."""
    SPLIT = "Split"
    PARTLY_BOUND = "PartlyBound"
    TOO_LARGE = "TooLarge"
    NO_NVLINK = "NoNVLink"
    """Its channel, its domain or its nodes are at fault."""
    UNKNOWN = "Unknown"
    """No fault shows, but the evidence that it is whole cannot be had."""


_HEALTH_OF = {
    Code.GANG_TOO_LARGE: Health.TOO_LARGE,
    Code.GANG_PARTLY_BOUND: Health.PARTLY_BOUND,
    Code.GANG_SPLIT: Health.SPLIT,
    Code.GANG_WAITING: Health.HELD,
    Code.GANG_INCOMPLETE: Health.INCOMPLETE,
    Code.STUCK_TERMINATING: Health.INCOMPLETE,
}
SHRINK = f"make it smaller, or drop its index or `required` and annotate it {names.CLIQUE_ANNOTATION}: any"
"""The remedy for a gang that is too large. No other helps while that fault lasts."""


class Verdict(NamedTuple):
    """How a gang stands, with its counts and its faults."""

    health: Health
    bound: int
    waiting: int
    cliques: dict[str, int]
    """How many bound Pods each clique has."""
    idle_gpus: int
    """The GPUs that its bound Pods hold while they wait for the others."""
    faults: tuple[Fault, ...]
    """All its faults, the gravest first."""
    settles_at: float
    stalls_at: float | None
    """When the rollout that is under way stops excusing faults."""

    @property
    def foremost(self) -> list[Fault]:
        """The first fault with each code. The user is told of these."""
        first: dict[Code, Fault] = {}
        for fault in self.faults:
            first.setdefault(fault.finding.code, fault)
        return list(first.values())

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(fault.finding for fault in self.foremost)


def judge(key: GangId, fabric: Fabric, sizes: Sizes, inquiry: Inquiry, owed: Set[str] = frozenset()) -> Verdict | None:
    """The verdict on a gang. None if no GPU Pod of it has a channel or is owed one, as after an opt-out.

    `owed` names the namespace's Pods that have no channel, although they would get one now.
    """
    gang = Gang(fabric.gangs.get(key, {}).values(), fabric, sizes)
    if not any(_has_channel(member, fabric) or member.name in owed for member in gang.everyone if member.gpus):
        return None
    return _Judge(gang, fabric, inquiry, owed).verdict()


def judge_alone(pod: PodRecord, fabric: Fabric, inquiry: Inquiry, owed: Set[str] = frozenset()) -> list[Fault]:
    """The faults of a Pod that is in no gang."""
    if pod.name in owed:
        return [owed_a_channel(pod)]
    if not (pod.gpus and pod.has_channel):
        return []
    return list(faults_of(pod, fabric, inquiry, settled=inquiry.now >= pod.changed + inquiry.settle))


def room_by_clique(fabric: Fabric, needs: Needs) -> str:
    """For a message: how many nodes the roomiest cliques have for such a Pod."""
    if not fabric.sees.nodes:
        return "only a user who may read Nodes can tell how many there are"
    room = Room(fabric)
    counts = sorted(
        ((len(room.nodes(clique, needs)), clique) for clique in fabric.cliques), key=lambda c: (-c[0], c[1])
    )
    return some([f"{clique} has {count}" for count, clique in counts], 6) or "no node has a clique label"


def stuck_labels(fabric: Fabric) -> str:
    """For the end of a message: the nodes that count as full because of a label, if there are any."""
    stuck = sorted(host.name for host in fabric.hosts.values() if fabric.has_stuck_label(host))
    return f"; a stuck label {names.DOMAIN_UID_LABEL} keeps Pods from {some(stuck, 4)}" if stuck else ""


def _has_channel(member: PodRecord, fabric: Fabric) -> bool:
    """Whether the Pod has a channel. If one of its claims cannot be read, that may show only on its node."""
    return member.has_channel or bool(member.node and member.has_claims and fabric.devices.channel_holder(member.node))


class _Judge:
    def __init__(self, gang: Gang, fabric: Fabric, inquiry: Inquiry, owed: Set[str]) -> None:
        self.gang, self.fabric, self.inquiry, self.owed = gang, fabric, inquiry, owed
        self.settles_at, self.stalls_at = gang.changed + inquiry.settle, gang.changed + max(inquiry.settle, STALLED)
        self.settled = inquiry.has_passed(self.settles_at)
        self.cliques = gang.cliques(gang.bound)
        self.replacing = len(gang.everyone) > len(gang.staying) and not self.settled
        self.rolling = _has_two_revisions(gang.everyone) and not inquiry.has_passed(self.stalls_at)
        self.too_large = self._too_large()

    def verdict(self) -> Verdict:
        gang = self.gang
        found = (
            self.too_large,
            self._partly_bound(),
            self._split(),
            self._in_two_domains(),
            *self._faults_of_pods(),
            refused_pods(gang, self.inquiry),
            self._held(),
        )
        faults = tuple(filter(None, found))
        codes = [fault.finding.code for fault in faults]
        idle = gang.bound_gpus if Code.GANG_PARTLY_BOUND in codes or Code.GANG_INCOMPLETE in codes else 0
        health = _HEALTH_OF.get(codes[0], Health.NO_NVLINK) if codes else self._health_without_faults()
        cliques = dict(sorted(self.cliques.items()))
        stalls_at = self.stalls_at if self.rolling else None
        return Verdict(health, len(gang.bound), len(gang.waiting), cliques, idle, faults, self.settles_at, stalls_at)

    def _health_without_faults(self) -> Health:
        gang = self.gang
        if not gang.pods:
            return Health.STOPPING
        if self.replacing or self.rolling:
            return Health.UPDATING
        if not gang.bound and (self.settled or any(member.unschedulable for member in gang.waiting)):
            return Health.PENDING
        if has_stopped_growing(gang, self.inquiry):
            return Health.INCOMPLETE
        if gang.to_come or self.inquiry.is_in_doubt or not all(member.started for member in gang.pods):
            return Health.STARTING
        if gang.has_unread_size or not (all(self.fabric.sees) and all(has_imex(pod, self.fabric) for pod in gang.pods)):
            return Health.UNKNOWN
        return Health.SPANNING if len(self.cliques) > 1 else Health.WHOLE

    def _too_large(self) -> Fault | None:
        gang, fabric = self.gang, self.fabric
        if gang.intent is not Intent.REQUIRED or not (gang.waiting and fabric.cliques):
            return None
        empty, needs = Room(fabric, When.EMPTY), gang.needs
        if empty.cliques_for(needs):
            return None
        # Of a huge gang, `needs` has only the first Pods, and others might have the use of more nodes.
        is_sample = gang.count > len(needs) and len({member.needs for member in gang.pods}) > 1
        most = gang.too_many - 1 if is_sample else max(empty.seats(clique, needs) for clique in fabric.cliques)
        message = f"its {gang.count} Pods must share a clique, and even when empty none has nodes for more than {most}"
        return Fault(warning(Code.GANG_TOO_LARGE, message, SHRINK))

    def _partly_bound(self) -> Fault | None:
        gang = self.gang
        stuck = [member for member in gang.waiting if member.unschedulable or (member.gated and not member.other_gates)]
        if (
            not (gang.bound and stuck)
            or self.replacing
            or (not self.settled and (self.rolling or not self.fabric.sees.nodes or self._has_room(stuck)))
        ):
            return None
        where = f" in clique {some(sorted(self.cliques))}" if self.cliques else ""
        message = (
            f"{len(gang.bound)} of its Pods are bound{where} and {len(stuck)} cannot be, "
            f"so it holds {gang.bound_gpus} GPUs idle"
        )
        return self._to_be_moved(Code.GANG_PARTLY_BOUND, message, "free nodes for the rest")

    def _has_room(self, stuck: Sequence[PodRecord]) -> bool:
        tied = self.gang.intent is Intent.REQUIRED or any(member.pin or member.gated for member in stuck)
        room, needs = Room(self.fabric, without=stuck), self.gang.further_nodes(stuck)
        if any(map(self.fabric.node_for, stuck)):
            return True  # a seat may be waiting for its last Pod to go, so the verdict waits until the gang settles
        if len(set(needs)) > self.gang.too_many:
            return True  # trying each on every node would take too long, so the verdict waits until the gang settles
        seats = sum(room.seats(clique, needs) for clique in (self.cliques if tied else self.fabric.cliques))
        return seats >= len(needs)

    def _split(self) -> Fault | None:
        if len(self.cliques) < 2 or self.gang.intent is Intent.ANY or self.replacing or self.rolling:
            return None
        spread = some([f"{count} in {clique}" for clique, count in self.cliques.most_common()], 6)
        message = f"its Pods are in {len(self.cliques)} cliques ({spread}), and no NVLink joins two cliques"
        on_purpose = f"if it spans racks on purpose, annotate its Pods {names.CLIQUE_ANNOTATION}: any"
        return self._to_be_moved(Code.GANG_SPLIT, message, on_purpose)

    def _to_be_moved(self, code: Code, message: str, alternative: str) -> Fault:
        """A fault that moving the whole gang to one clique would mend, if `alternative` does not."""
        if self.too_large:
            return Fault(warning(code, message, SHRINK))
        remedy, restart = self._way_to_one_clique()
        return Fault(warning(code, message, f"{alternative}; otherwise {remedy}"), restart=restart)

    def _way_to_one_clique(self) -> tuple[str, bool]:
        """What to do, and whether that is to restart the gang as it is."""
        gang, fabric = self.gang, self.fabric
        if not fabric.sees.nodes:
            return "ask an administrator which clique has room for all of it, and restart it there", False
        if not (roomy := Room(fabric, without=gang.pods).cliques_for(gang.needs)):
            if Room(fabric, When.EMPTY).cliques_for(gang.needs):
                return f"make room and restart it: no clique has room for all {gang.count} now", False
            return f"make it smaller: even when empty, no clique has room for all {gang.count}", False
        fits, pin = f"all of it fits {some(roomy, 6)} now", f"the nodeSelector {names.CLIQUE_LABEL}: {roomy[0]}"
        if all(
            pod.place and pod.place.is_placed_at_restart and domains.for_template(pod.template) for pod in gang.pods
        ):
            is_pinned = all(pod.pin for pod in gang.pods)  # we cannot tell our pin from its author's
            first = "take any clique out of its template's nodeSelector, and " if is_pinned else ""
            return f"{first}restart all its Pods together, since {fits}", True
        is_ours_to_place = all(pod.place and pod.place.ours_to_place for pod in gang.pods)
        if is_ours_to_place and all(domains.for_template(pod.template) for pod in gang.pods):
            return f"create it again, with {pin} or after turning placement on, since {fits}", False
        return f"create it again with {pin}, since {fits}", False

    def _in_two_domains(self) -> Fault | None:
        pods = [each for each in self.gang.pods if domains.for_template(each.template)]
        ours = {domain.name for each in pods if (domain := domains.for_template(each.template))}
        # A gang that spans racks on purpose may bring a domain of its own for each rack.
        spans = self.gang.intent is Intent.ANY and len(self.cliques) > 1
        others = () if spans else (domain_of(each, self.fabric) for each in self.gang.pods)
        found = sorted(ours.union(domain.name for domain in others if domain))
        if len(found) < 2 or self.replacing or self.rolling:
            return None
        message = f"its Pods are in {len(found)} ComputeDomains ({some(found, 4)}), and no IMEX joins two domains"
        if len(ours) < len(found):
            remedy = "some bring a channel of their own, so give them all the same one, or none, and create it again"
            return Fault(warning(Code.DOMAIN_SPLIT, message, remedy))
        if len(asked := sorted({each.asks_for or "none" for each in pods})) > 1:
            remedy = f"its Pods' annotations differ ({some(asked, 4)}), so give them all the same, and create it again"
            return Fault(warning(Code.DOMAIN_SPLIT, message, remedy))
        remedy = (
            "the webhook's --domain-scope, --gang-labels or --extra-gangs changed after its first Pods were made, "
            "so restart all its Pods together"
        )
        return Fault(warning(Code.DOMAIN_SPLIT, message, remedy), restart=True)

    def _faults_of_pods(self) -> Iterator[Fault]:
        for member in self.gang.pods:
            if fault := self._without_channel(member):
                yield fault
            if fault := self._without_clique(member):
                yield fault
        for member in self.gang.everyone:
            if member.gpus:
                yield from faults_of(member, self.fabric, self.inquiry, settled=self.settled)

    def _without_channel(self, member: PodRecord) -> Fault | None:
        if member.name in self.owed:
            return owed_a_channel(member)
        may_have_its_own = member.has_claims and not (member.node and self.fabric.sees.claims)
        if _has_channel(member, self.fabric) or may_have_its_own or self.rolling:
            return None
        message = f"Pod {member.name} has no IMEX channel, although other Pods of its gang have"
        remedy = "make sure that none of its templates opts out, and restart all its Pods together"
        return Fault(warning(Code.LACKS_CHANNEL, message, remedy), restart=True)

    def _without_clique(self, member: PodRecord) -> Fault | None:
        if not (self.fabric.sees.nodes and member.node) or self.fabric.clique_of(member.node):
            return None
        # A pinned Pod was bound while its node had the label, which is away while NVIDIA's driver restarts.
        if not self.inquiry.has_lasted((member.name, "clique"), member.changed if member.pin else 0):
            return None
        message = f"Pod {member.name} is on {member.node}, which has no label {names.CLIQUE_LABEL}"
        finding = warning(Code.NODE_WITHOUT_CLIQUE, message, "check NVIDIA's driver and the NVLink fabric there")
        return Fault(finding, member, has_lasted=True)

    def _held(self) -> Fault | None:
        gang = self.gang
        held = [member for member in gang.waiting if member.gated and not member.other_gates]
        if not held:
            return None
        home = gang.cliques(gang.staying)
        further = gang.further_nodes(held) or [held[0].needs]
        nodes = len(gang.needs) if held[0].sharing else gang.count
        wanted = (
            f"{len(further)} more node(s) in clique {some(sorted(home))}" if home else f"{nodes} nodes in one clique"
        )
        gpus = dict(further[0].requests).get(names.WHOLE_GPU, 0) // ONE if held[0].sharing else held[0].gpus
        message = (
            f"placement holds it until there are {wanted}, each with {gpus} GPU(s) and its channel free; "
            f"of such nodes, {room_by_clique(self.fabric, further[0])}{stuck_labels(self.fabric)}"
        )
        if self.too_large:
            remedy = SHRINK
        elif gang.intent is Intent.REQUIRED:
            remedy = "free nodes in one clique; it holds no GPUs meanwhile"
        else:
            remedy = "free nodes in one clique, or wait: after --clique-wait it is released to any nodes"
        return Fault(warning(Code.GANG_WAITING, message, remedy))


def _has_two_revisions(members: Sequence[PodRecord]) -> bool:
    """Whether one owner has Pods of two templates. A Deployment's ReplicaSets count as one owner."""
    revisions = defaultdict(set)
    for member in members:
        if member.owner and member.revision:
            revisions[member.owner.name.removesuffix(f"-{member.revision}")].add(member.revision)
    return any(len(each) > 1 for each in revisions.values())
