"""How one gang stands. `status`, `doctor`, the Events and the metrics all take their answer from `judge`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from enum import StrEnum
from typing import NamedTuple

from nvlink_webhook.fabric._gangs import Gang
from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._needs import ONE, Needs
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.fabric._room import Room, When
from nvlink_webhook.fabric._sizes import Sizes
from nvlink_webhook.model import domains, names
from nvlink_webhook.model._findings import Finding, warning
from nvlink_webhook.model._text import some
from nvlink_webhook.model._timing import SETTLE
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
    """All its Pods are bound in one clique, with a channel."""
    SPANNING = "Spanning"
    """It is in several cliques on purpose."""
    STARTING = "Starting"
    UPDATING = "Updating"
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
    """No fault shows, but we may not read all that could show one, such as the size that its owner declares."""


_HEALTH_OF = {
    Code.GANG_TOO_LARGE: Health.TOO_LARGE,
    Code.GANG_PARTLY_BOUND: Health.PARTLY_BOUND,
    Code.GANG_SPLIT: Health.SPLIT,
    Code.GANG_WAITING: Health.HELD,
}


class Verdict(NamedTuple):
    """How a gang stands, with its counts and its faults."""

    health: Health
    bound: int
    waiting: int
    cliques: dict[str, int]
    """How many bound Pods each clique has."""
    idle_gpus: int
    """The GPUs that its bound Pods hold while they wait for the others."""
    findings: tuple[Finding, ...]
    """Its faults, the gravest first."""
    settles_at: float
    stalls_at: float | None
    """When the rollout that is under way stops excusing faults."""


def judge(
    key: GangId, fabric: Fabric, sizes: Sizes, now: float, settle: float = SETTLE, owed: Set[str] = frozenset()
) -> Verdict | None:
    """The verdict on a gang. None if no GPU Pod of it has a channel or is owed one, as after an opt-out.

    `owed` names the namespace's Pods that have no channel, although they would get one now.
    """
    gang = Gang(fabric.gangs.get(key, {}).values(), fabric, sizes)
    if not any(_has_channel(member, fabric) or member.name in owed for member in gang.pods):
        return None
    return _Judge(gang, fabric, now, settle, owed).verdict()


def channel_faults(member: PodRecord, fabric: Fabric, *, settled: bool) -> Iterator[Finding]:
    """What is wrong between a Pod and the domain that it claims. Until it has `settled`, the driver may be at work."""
    if member.template is None:
        return
    domain = fabric.domains.get((member.namespace, member.template))
    claim = fabric.claims.get((member.namespace, member.claim or ""))
    sees = fabric.sees
    if sees.domains and claim and claim.domain_uid and (domain is None or domain.uid != claim.domain_uid):
        message = f"the claim of Pod {member.name} belongs to a ComputeDomain that was deleted or replaced"
        yield warning(Code.STALE_CLAIM, message, "delete the Pod, so that its replacement gets a new claim")
    elif (
        settled and sees.claims and member.claim is None and (member.namespace, member.template) not in fabric.templates
    ):
        message = f"the ResourceClaimTemplate {member.template} does not exist, so Pod {member.name} has no claim"
        cause = "NVIDIA's controller, which makes it" if domain else "the reconciler, which makes its ComputeDomain"
        if not sees.domains:
            cause = "the namespace's Events, or ask an administrator whether its ComputeDomain exists"
        yield warning(Code.TEMPLATE_MISSING, message, f"check {cause}")
    elif settled and member.node and domain and domain.not_ready:
        # Gangs can share a domain, and another's node that is joining it is no fault of this Pod's.
        if domain.unready_nodes and member.node not in domain.unready_nodes:
            return
        message = f"NVIDIA's driver says that ComputeDomain {domain.name} is not ready"
        yield warning(Code.DOMAIN_NOT_READY, message, "check the domain's IMEX daemon Pods")


def lacks_channel(pod: str) -> Finding:
    message = f"Pod {pod} has no IMEX channel, although it would get one now"
    return warning(Code.LACKS_CHANNEL, message, "restart it: `nvlink-webhook status` prints how")


def room_by_clique(fabric: Fabric, needs: Needs) -> str:
    """For a message: how many nodes the roomiest cliques have for such a Pod."""
    if not fabric.sees.nodes:
        return "only a user who may read Nodes can tell how many there are"
    room = Room(fabric)
    counts = sorted(
        ((len(room.nodes(clique, needs)), clique) for clique in fabric.cliques), key=lambda c: (-c[0], c[1])
    )
    return some([f"{clique} has {count}" for count, clique in counts], 6) or "no node has a clique label"


def _has_channel(member: PodRecord, fabric: Fabric) -> bool:
    """Whether the Pod has a channel. If one of its claims cannot be read, that may show only on its node."""
    return member.has_channel or bool(member.node and member.has_claims and fabric.devices.channel_holder(member.node))


class _Judge:
    def __init__(self, gang: Gang, fabric: Fabric, now: float, settle: float, owed: Set[str]) -> None:
        self.gang, self.fabric, self.owed = gang, fabric, owed
        changed = max(member.changed for member in gang.everyone)
        self.settles_at, self.stalls_at = changed + settle, changed + max(settle, STALLED)
        self.settled = now >= self.settles_at
        self.cliques = gang.cliques(gang.bound)
        self.replacing = len(gang.everyone) > len(gang.staying) and not self.settled
        self.rolling = now < self.stalls_at and _has_two_revisions(gang.everyone)

    def verdict(self) -> Verdict:
        gang = self.gang
        found = [
            *self._too_large(),
            *self._partly_bound(),
            *self._split(),
            *self._domains(),
            *self._faults(),
            *self._held(),
        ]
        findings = tuple({finding.code: finding for finding in reversed(found)}.values())[::-1]
        codes = {finding.code for finding in findings}
        idle = sum(member.gpus for member in gang.bound) if Code.GANG_PARTLY_BOUND in codes else 0
        health = _HEALTH_OF.get(found[0].code, Health.NO_NVLINK) if found else self._health_without_faults()
        cliques = dict(sorted(self.cliques.items()))
        stalls_at = self.stalls_at if self.rolling else None
        return Verdict(health, len(gang.bound), len(gang.waiting), cliques, idle, findings, self.settles_at, stalls_at)

    def _health_without_faults(self) -> Health:
        gang = self.gang
        if self.replacing or self.rolling:
            return Health.UPDATING
        if not gang.bound and (self.settled or any(member.unschedulable for member in gang.waiting)):
            return Health.PENDING
        in_doubt = any(next(channel_faults(member, self.fabric, settled=True), None) for member in gang.bound)
        if gang.waiting or gang.to_come or in_doubt:
            return Health.STARTING
        if gang.has_unread_size or not all(self.fabric.sees):
            return Health.UNKNOWN
        return Health.SPANNING if len(self.cliques) > 1 else Health.WHOLE

    def _too_large(self) -> Iterator[Finding]:
        gang, fabric = self.gang, self.fabric
        if gang.intent is not Intent.REQUIRED or not (gang.waiting and fabric.cliques):
            return
        empty, needs = Room(fabric, When.EMPTY), gang.needs
        if not empty.cliques_for(needs):
            # Of a huge gang, `needs` has only the first Pods, and others might have the use of more nodes.
            is_sample = gang.count > len(needs) and len({member.needs for member in gang.pods}) > 1
            most = gang.too_many - 1 if is_sample else max(empty.seats(clique, needs) for clique in fabric.cliques)
            message = (
                f"its {gang.count} Pods must share a clique, and even when empty none has nodes for more than {most}"
            )
            remedy = f"make it smaller, or drop its index or `required` and annotate it {names.CLIQUE_ANNOTATION}: any"
            yield warning(Code.GANG_TOO_LARGE, message, remedy)

    def _partly_bound(self) -> Iterator[Finding]:
        gang = self.gang
        stuck = [member for member in gang.waiting if member.unschedulable or (member.gated and not member.other_gates)]
        if (
            not (gang.bound and stuck)
            or self.replacing
            or (not self.settled and (self.rolling or not self.fabric.sees.nodes or self._has_room(stuck)))
        ):
            return
        where = f" in clique {some(sorted(self.cliques))}" if self.cliques else ""
        message = (
            f"{len(gang.bound)} of its Pods are bound{where} and {len(stuck)} cannot be, "
            f"so it holds {sum(member.gpus for member in gang.bound)} GPUs idle"
        )
        yield warning(Code.GANG_PARTLY_BOUND, message, self._where_to_go("free nodes for the rest"))

    def _has_room(self, stuck: Sequence[PodRecord]) -> bool:
        tied = self.gang.intent is Intent.REQUIRED or any(member.pin or member.gated for member in stuck)
        room, needs = Room(self.fabric, without=stuck), self.gang.further_nodes(stuck)
        if any(map(self.fabric.node_for, stuck)):
            return True  # a seat may be waiting for its last Pod to go, so the verdict waits until the gang settles
        if len(set(needs)) > self.gang.too_many:
            return True  # trying each on every node would take too long, so the verdict waits until the gang settles
        seats = sum(room.seats(clique, needs) for clique in (self.cliques if tied else self.fabric.cliques))
        return seats >= len(needs)

    def _split(self) -> Iterator[Finding]:
        if len(self.cliques) > 1 and self.gang.intent is not Intent.ANY and not (self.replacing or self.rolling):
            spread = some([f"{count} in {clique}" for clique, count in self.cliques.most_common()], 6)
            message = f"its Pods are in {len(self.cliques)} cliques ({spread}), and no NVLink joins two cliques"
            on_purpose = f"if it spans racks on purpose, annotate its Pods {names.CLIQUE_ANNOTATION}: any"
            yield warning(Code.GANG_SPLIT, message, self._where_to_go(on_purpose))

    def _domains(self) -> Iterator[Finding]:
        pods = [each for each in self.gang.pods if each.gang and not each.gang.is_index]
        found = sorted({domain.name for each in pods if (domain := domains.for_template(each.template))})
        if len(found) > 1 and not (self.replacing or self.rolling):
            message = f"its Pods are in {len(found)} ComputeDomains ({some(found, 4)}), and no IMEX joins two domains"
            remedy = "give all its Pods the same annotations, and restart the whole gang"
            yield warning(Code.DOMAIN_SPLIT, message, remedy)

    def _where_to_go(self, otherwise: str) -> str:
        gang = self.gang
        if not self.fabric.sees.nodes:
            return f"ask an administrator which clique has room for all of it, and restart it there; or {otherwise}"
        roomy = Room(self.fabric, without=gang.pods).cliques_for(gang.needs)
        if not roomy:
            return f"no clique has room for all {gang.count} now, so make room and restart it; or {otherwise}"
        pin = f"the nodeSelector {names.CLIQUE_LABEL}: {roomy[0]}"
        return f"all of it fits {some(roomy, 6)} now, so restart it with {pin} or with placement on; or {otherwise}"

    def _faults(self) -> Iterator[Finding]:
        sees = self.fabric.sees
        for member in self.gang.pods:
            may_have_its_own = member.has_claims and not (member.node and sees.claims)
            if member.name in self.owed:
                yield lacks_channel(member.name)
            elif not (_has_channel(member, self.fabric) or may_have_its_own or self.rolling):
                message = f"Pod {member.name} has no IMEX channel, although other Pods of its gang have"
                yield warning(Code.LACKS_CHANNEL, message, "restart the whole gang, so that all its Pods get the same")
            outside = sees.nodes and member.node and not self.fabric.clique_of(member.node)
            if outside and (self.settled or not member.pin):
                message = f"Pod {member.name} is on {member.node}, which has no label {names.CLIQUE_LABEL}"
                yield warning(Code.NODE_WITHOUT_CLIQUE, message, "check NVIDIA's driver and the NVLink fabric there")
            yield from channel_faults(member, self.fabric, settled=self.settled)

    def _held(self) -> Iterator[Finding]:
        gang = self.gang
        held = [member for member in gang.waiting if member.gated and not member.other_gates]
        if not held:
            return
        home = gang.cliques(gang.staying)
        further = gang.further_nodes(held) or [held[0].needs]
        nodes = len(gang.needs) if held[0].sharing else gang.count
        wanted = (
            f"{len(further)} more node(s) in clique {some(sorted(home))}" if home else f"{nodes} nodes in one clique"
        )
        gpus = dict(further[0].requests).get(names.WHOLE_GPU, 0) // ONE if held[0].sharing else held[0].gpus
        message = (
            f"placement holds it until there are {wanted}, each with {gpus} GPU(s) and its channel free; "
            f"of such nodes, {room_by_clique(self.fabric, further[0])}"
        )
        if gang.intent is Intent.REQUIRED:
            remedy = "free nodes in one clique; it holds no GPUs meanwhile"
        else:
            remedy = "free nodes in one clique, or wait: after --clique-wait it is released to any nodes"
        yield warning(Code.GANG_WAITING, message, remedy)


def _has_two_revisions(members: Sequence[PodRecord]) -> bool:
    """Whether one owner has Pods of two templates. A Deployment's ReplicaSets count as one owner."""
    revisions = defaultdict(set)
    for member in members:
        if member.owner and member.revision:
            revisions[member.owner.name.removesuffix(f"-{member.revision}")].add(member.revision)
    return any(len(each) > 1 for each in revisions.values())
