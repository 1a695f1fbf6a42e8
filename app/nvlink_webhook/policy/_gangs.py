"""Which gang a Pod is in, what declares that gang's size, and who chooses its clique."""

from typing import NamedTuple

from nvlink_webhook.model import names
from nvlink_webhook.model._findings import Finding, warning
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.domains import Group
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.policy.cliques import Intent
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.workloads import registry
from nvlink_webhook.workloads._ties import INDEX, shortened, tied_group
from nvlink_webhook.workloads.interface import Size

_CHOOSE_A_DOMAIN: dict[str, tuple[str, ...]] = {
    names.GROUP_ANNOTATION: (),
    names.CHANNELS_ANNOTATION: ("single",),
    names.CLIQUE_ANNOTATION: (Intent.PREFERRED, Intent.ANY),
}
"""The annotations that can change a Pod's domain, each with those of its values that do not."""


class GangId(NamedTuple):
    """The identity of a gang. Every index, report, Event and plan uses this one."""

    namespace: str
    kind: str
    """The rule that makes it, such as job, lws, group or index."""
    key: str
    """The values by which that rule tells one gang from another, such as llama/1."""
    replica: str = ""
    """Names one replica within a set of prefill and decode. It is empty for the whole set, and for any other gang."""

    @classmethod
    def of(cls, namespace: str, group: Group) -> "GangId":
        return cls.named(namespace, shortened(group.path))

    @classmethod
    def named(cls, namespace: str, name: str) -> "GangId":
        """The gang with this `name`, which is the form in which it is stored in a cluster."""
        kind, _, key = name.partition("/")
        return cls(namespace, kind, key)

    @property
    def name(self) -> str:
        """The gang's name, such as job/train or lws/llama/1. It is unique within the namespace."""
        return f"{self.kind}/{self.key}/{self.replica}" if self.replica else f"{self.kind}/{self.key}"

    @property
    def is_index(self) -> bool:
        return self.kind == INDEX

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class GangPlace(NamedTuple):
    """A Pod's place in a gang."""

    gang: GangId
    intent: Intent
    owner: str
    """What made the Pod, such as job/train. An index or a group can join the Pods of several owners."""
    size: Size
    """How many GPU Pods this owner adds to the gang, or where to read that."""
    ours_to_place: bool
    """Whether we choose its clique. We do not if the gang spans cliques on purpose, or if someone else chooses."""
    is_unit: bool = False
    """Whether the gang is one of the units into which an operator's topology cuts a larger one."""
    in_a_set: bool = False
    """Whether the gang is a set of prefill and decode replicas.

    Nothing declares the size of a set, so each replica is placed by itself.
    """
    only_if_whole_node: bool = False
    """Whether the Pod is in the gang only because it fills a node. Smaller replicas of its owner would work alone."""
    is_placed_at_restart: bool = False
    """Whether placement is on and would choose its replacement's clique. A pin does not count, as it may be ours."""

    @property
    def placed_with(self) -> GangId:
        """The Pods for which one clique is chosen: the gang, or in a set of prefill and decode, the Pod's replica."""
        return self.gang._replace(replica=self.owner or "-") if self.in_a_set else self.gang


def gang_place(pod: Pod, gpus: int, policy: Policy) -> GangPlace | None:
    """The place of a Pod with this many GPUs, whatever the domain scope. None for a Pod that works alone."""
    metadata = pod.metadata
    stated = metadata.annotation(names.CLIQUE_ANNOTATION)
    # An annotation can be changed after admission, so a bad value counts as none.
    intent = Intent(stated) if stated in tuple(Intent) else Intent.PREFERRED
    said_to_be_a_gang = (
        stated in (Intent.PREFERRED, Intent.REQUIRED) or metadata.annotation(names.GROUP_ANNOTATION) == names.AUTO_GROUP
    )
    own_gang, membership = registry.gang_of(metadata, policy.gang_labels), registry.membership_of(metadata)
    topology, tied = registry.topology_of(pod), tied_group(metadata)
    whole_set = None if tied else registry.set_of(metadata, policy.gang_labels, policy.extra_gangs)
    if own_gang is None and whole_set is None:
        # A tied Pod has a gang already. A size from an operator outside --extra-gangs would change its affinity.
        found = registry.last_resort_of(metadata, policy.extra_gangs)
        if found := found or (None if tied else registry.last_resort_of(metadata, registry.EXTRA_GANGS)):
            own_gang, membership = found

    size, is_unit, in_a_set, only_if_whole_node = membership.size, False, False, False
    if tied:
        group, intent = tied, Intent.REQUIRED if tied.kind == INDEX else intent
    elif whole_set and (topology is None or intent is Intent.REQUIRED):  # a topology speaks of each replica
        group, in_a_set = whole_set, True
    elif own_gang:
        group, only_if_whole_node = own_gang, membership.may_be_independent and not said_to_be_a_gang
        if topology and topology.unit and intent is not Intent.REQUIRED:
            group, size, is_unit = Group(own_gang.kind, (*own_gang.parts, *topology.unit)), None, True
    else:
        return None
    if only_if_whole_node and gpus < policy.gpus_per_node:
        return None
    if own_gang and own_gang.kind == "gang":  # the labels may cut across the operator's gangs, whose size is then wrong
        size = None

    controller = metadata.controller
    owner = own_gang.path if own_gang else f"{controller.kind}/{controller.name}" if controller else ""
    by_a_scheduler = pod.spec.has_other_scheduler or pod.spec.scheduling_group is not None
    may_choose = not (intent is Intent.ANY or topology or by_a_scheduler or _has_affinity_to_a_clique(pod))
    return GangPlace(
        GangId.of(metadata.namespace, group),
        intent,
        shortened(owner),
        size,
        ours_to_place=may_choose and names.CLIQUE_LABEL not in (pod.spec.node_selector or ()),
        is_unit=is_unit,
        in_a_set=in_a_set,
        only_if_whole_node=only_if_whole_node,
        is_placed_at_restart=may_choose and policy.placement == "clique",
    )


def domain_annotations(pod: Pod) -> str:
    """The annotations by which a Pod chooses its domain, as text for a message. Empty if it has none."""
    values = {key: pod.metadata.annotation(key) for key in _CHOOSE_A_DOMAIN}
    chosen = (f"{key}: {value[:64]}" for key, value in values.items() if value and value not in _CHOOSE_A_DOMAIN[key])
    return " with ".join(chosen)


def unmet_requirement(pod: Pod, gpus: int, policy: Policy) -> tuple[Finding, ...]:
    """Warn of `required` on a gang whose operator is not in --extra-gangs, and which gets no pin.

    Such a gang has the namespace's partition, so required affinity would tie it to every other Pod there.
    """
    off = registry.off_row_for(pod.metadata, policy.extra_gangs, policy.gang_labels)
    if off is None or gang_place(pod, gpus, policy) is None:
        return ()
    message = (
        f"{names.CLIQUE_ANNOTATION}: required does not keep this gang in one clique, as it has no domain of its own"
    )
    remedy = f"annotate its Pods {names.GROUP_ANNOTATION}: NAME, or add {off.row} to --extra-gangs"
    return (warning(Code.REQUIRED_WITHOUT_GANG, message, remedy),)


def _has_affinity_to_a_clique(pod: Pod) -> bool:
    return any(
        each.key == names.CLIQUE_LABEL and each.operator == "In"
        for term in pod.spec.node_terms or ()
        for each in term.match_expressions or ()
    )
