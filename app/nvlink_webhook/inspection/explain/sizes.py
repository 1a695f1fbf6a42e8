"""Whether the gangs in the input fit a clique. Each Pod or share needs a node's one channel, and so a node."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from nvlink_webhook.inspection.explain.decided import Decided
from nvlink_webhook.inspection.findings import Finding
from nvlink_webhook.model import names
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.notices import some
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.model.scheduling import PodScheduling
from nvlink_webhook.offline import manifests
from nvlink_webhook.placement.fabric import Fabric
from nvlink_webhook.placement.gangs import LARGEST
from nvlink_webhook.placement.members import GangKey, Needs, member_of, together
from nvlink_webhook.placement.room import Room, When
from nvlink_webhook.placement.verdict import room_by_clique
from nvlink_webhook.policy.cliques import Intent
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.workloads import registry
from nvlink_webhook.workloads.ties import tie_of

NODES_PER_CLIQUE = 18
"""The compute trays of an NVL72 rack."""


@dataclass(frozen=True)
class FutureGang:
    """A gang that the input will make, named as the cluster will name it."""

    key: GangKey
    roles: list[Decided]

    @property
    def subject(self) -> str:
        return some(list(dict.fromkeys(role.subject for role in self.roles)), 3)

    @property
    def size(self) -> int:
        return sum(map(_pods_in_gang, self.roles))

    def shares(self, per_node: int) -> list[list[Decided]]:
        """A role for each Pod that gets a seat, grouped as the Pods would fill nodes."""
        shares: list[list[Decided]] = []
        free = 0
        for role in sorted((each for each in self.roles if each.decision.seat), key=lambda each: -each.gpus):
            for _ in range(min(_pods_in_gang(role), LARGEST)):
                if role.gpus > free:
                    shares.append([])
                    free = per_node
                shares[-1].append(role)
                free -= role.gpus
        return shares

    def nodes(self, per_node: int) -> int:
        alone = sum(_pods_in_gang(role) for role in self.roles if not role.decision.seat)
        return alone + len(self.shares(per_node))

    @property
    def intents(self) -> set[Intent]:
        return {role.belonging.intent for role in self.roles if role.belonging}

    @property
    def pins(self) -> set[str]:
        """The cliques that its Pods name in their nodeSelectors."""
        selectors = (role.pod.spec.node_selector or {} for role in self.roles)
        return {each[names.CLIQUE_LABEL] for each in selectors if names.CLIQUE_LABEL in each}

    @property
    def must_share_a_clique(self) -> bool:
        topologies = (registry.topology_of(role.pod) for role in self.roles)
        by_its_operator = any(each and each.within == names.CLIQUE_LABEL for each in topologies)
        return Intent.REQUIRED in self.intents or by_its_operator or len(self.pins) == 1


def gangs_among(decided: Iterable[Decided]) -> list[FutureGang]:
    """The gangs of two or more GPU Pods with channels, but for those that span cliques on purpose."""
    roles: defaultdict[GangKey, list[Decided]] = defaultdict(list)
    for each in decided:
        has_channel = each.decision.allowed and (each.decision.domain or each.brings_channel)
        if each.belonging and each.gpus and has_channel and not each.workload.hypothetical and _pods_in_gang(each):
            roles[GangKey(each.namespace, each.belonging.gang)].append(each)
    gangs = (FutureGang(key, _without_repeats(found)) for key, found in roles.items())
    return [gang for gang in gangs if gang.size > 1 and (gang.must_share_a_clique or Intent.ANY not in gang.intents)]


def _without_repeats(roles: list[Decided]) -> list[Decided]:
    """A Pod that has an operator's labels, beside that operator's object, is one of the object's own Pods."""
    templates = [role for role in roles if role.workload.pod.get("kind") != "Pod"]
    return templates if templates and not tie_of(roles[0].pod.metadata) else roles


def against_a_number(gang: FutureGang, nodes_per_clique: int, per_node: int) -> Iterator[Finding]:
    if (nodes := gang.nodes(per_node)) > nodes_per_clique:
        yield _too_large(gang, nodes, f"a clique has {nodes_per_clique} (--nodes-per-clique)")


def against_the_cluster(gang: FutureGang, fabric: Fabric, policy: Policy) -> Iterator[Finding]:
    """If the gang is running already, the room of its own Pods counts as free."""
    of_role, nodes = {id(role): _needs(role, policy) for role in gang.roles}, gang.nodes(policy.gpus_per_node)
    alone = (role for role in gang.roles if not role.decision.seat)
    pods = [needs for role in alone for needs in [of_role[id(role)]] * min(_pods_in_gang(role), LARGEST)]
    pods += [together([of_role[id(role)] for role in share]) for share in gang.shares(policy.gpus_per_node)]
    cliques = sorted(gang.pins or fabric.cliques)
    empty = Room(fabric, When.EMPTY)
    most = max(empty.seats(clique, pods) for clique in cliques)
    if most == 0:
        # An admission plugin or Kueue may still add a toleration, so only the number of nodes is certain.
        message = "as its Pods are written, no node of a clique can take one"
        yield Finding("info", Code.CLIQUE_ROOM, gang.subject, message, "check its selectors, tolerations and requests")
        most = max(len(fabric.cliques.get(clique, ())) for clique in cliques)
        if most < len(pods):
            yield _too_large(gang, nodes, f"no clique that they may use has more than {most}")
        return
    if most < len(pods):
        yield _too_large(gang, nodes, f"even when empty no clique has more than {most} that they may use")
        return
    now = Room(fabric, without=fabric.gangs.get(gang.key, {}).values())
    if roomy := [clique for clique in cliques if now.fits(clique, pods)]:
        message, remedy = f"all its {gang.size} Pods fit {some(roomy, 6)} now", "none is needed"
    else:
        message = f"no clique has room for all its {gang.size} Pods now; of free nodes, "
        message += room_by_clique(fabric, pods[-1])
        remedy = "free nodes in one clique before you apply it"
    yield Finding("info", Code.CLIQUE_ROOM, gang.subject, message, remedy)


def _too_large(gang: FutureGang, nodes: int, limit: str) -> Finding:
    need = f"its {gang.size} Pods need {'a node each' if nodes == gang.size else f'{nodes} nodes'}, and {limit}"
    on_purpose = f"annotate its Pods {names.CLIQUE_ANNOTATION}: any"
    if gang.must_share_a_clique:
        message = f"{need}; they must share a clique, so they can never all run"
        remedy = f"make it smaller, or remove what ties it to one clique and {on_purpose}"
        return Finding("warning", Code.GANG_TOO_LARGE, gang.subject, message, remedy)
    message = f"{need}; so it cannot run in one clique, and no NVLink joins two"
    remedy = f"make it smaller, or if it spans racks on purpose, {on_purpose}"
    return Finding("warning", Code.GANG_WILL_SPLIT, gang.subject, message, remedy)


def _pods_in_gang(role: Decided) -> int:
    workload = role.workload
    pods = max(0, workload.replicas) * max(0, workload.copies)
    if tie_of(role.pod.metadata):
        return pods * max(0, workload.gangs)
    if role.belonging and role.belonging.in_a_set:
        return pods * max(0, workload.gangs if workload.per_set is None else workload.per_set)
    if role.belonging and role.belonging.is_unit and workload.per_unit is not None:
        return max(0, min(pods, workload.per_unit))
    return pods


def _needs(role: Decided, policy: Policy) -> Needs:
    scheduling = manifests.view({"spec": role.workload.pod["spec"]}, PodScheduling, "its Pod template")
    new_pod = Pod(spec=role.pod.spec, metadata=replace(role.pod.metadata, creation_timestamp=None))
    member = member_of(new_pod, scheduling, role.claims, policy)
    assert member is not None, "an unfinished GPU Pod of a gang is a member"
    return member.needs
