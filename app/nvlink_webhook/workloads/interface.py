"""The types with which a module describes a workload operator. CONTRIBUTING.md shows how to add one."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from nvlink_webhook.model._findings import Finding
from nvlink_webhook.model.domains import Group
from nvlink_webhook.model.objects import Manifest, Metadata
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.workloads.fields import at

GangValue = str | Callable[[Metadata], str | None]
"""The key of a Pod's label, or a function that finds a value in the Pod's metadata another way."""

# Values for `Workload.domain_note`
PER_REPLICA = "for replica 0; each replica has its own"
GENERATED = "the real name depends on one that is generated later"
PER_UNIT = "for the first Pods; other values of your gang labels get their own"

PLACEHOLDER = "xxxxx"
"""Stands in a name or a label for a uid, a hash or a random suffix, which no manifest can tell."""


@dataclass(frozen=True, slots=True)
class GangRule:
    """Pods are one gang if they have every required value, and agree on all values.

    The name and the values go into the name of the gang's domain. Changing a released rule would put a
    running gang's new Pods in another domain than its old ones.
    """

    name: str
    required: tuple[GangValue, ...]
    optional: tuple[GangValue, ...] = ()
    row: str = ""
    """Its name in `--extra-gangs`. Such a rule gives a Pod a domain only where the administrator has turned it on."""
    last_resort: bool = False
    """It is tried after every other rule. So it takes no Pod from a gang, and counts for placement even while off."""


class OffRow(NamedTuple):
    """A row of `--extra-gangs` that is off, and the gang that it would give a Pod."""

    row: str
    gang: Group


class ReferenceSource(NamedTuple):
    """A kind of object, and where to look for it."""

    api_version: str
    kind: str
    namespace: str | None = ""
    """Empty for the namespace of the object that refers to it, and None if the kind is cluster-scoped."""


class Reference(NamedTuple):
    """Another object that holds part of an object's Pod templates. The first source that has the name wins."""

    name: str
    sources: tuple[ReferenceSource, ...]
    essential: bool = True
    """False if it seldom changes what the Pods get."""


@dataclass(frozen=True)
class Submitted:
    """An object as a user wrote it."""

    name: str
    manifest: Manifest
    gpus_per_node: int
    referenced: Mapping[Reference, Manifest] = field(default_factory=dict)
    """Those of the objects that it refers to that could be found."""
    read: Callable[[Manifest], "list[Workload]"] = lambda _: []
    """Finds the Pod templates in an object of another operator's kind."""

    @property
    def spec(self) -> Any:
        return at(self.manifest, "spec", dict)


@dataclass(frozen=True)
class Workload:
    """One Pod template of an object, with the labels that its controller will add."""

    pod: Manifest
    role: str = ""
    replicas: int = 1
    """How many of these Pods are in one gang."""
    gang: str = ""
    """Roles of one object work together if they have the same value here."""
    may_be_independent: bool = False
    """The replicas may be unrelated, as in a StatefulSet. They then count as a gang only if each fills a node."""
    wrappers: tuple[Manifest, ...] = ()
    """The objects around the Pod template. Their annotations never reach the Pod."""
    domain_note: str | None = None
    """Why the real Pods' domain may have another name than the one that we show."""
    hypothetical: bool = False
    """The object has no Pod template, and this is an example of a Pod that it may create later."""
    assumed_scheduled: bool = False
    """This Pod was saved from a cluster with a nodeName. We assume that the scheduler set it, but cannot tell."""
    copies: int = 1
    """How many sets of `replicas` Pods are in the one gang. The sets need not work with each other."""
    gangs: int = 1
    """How many gangs are made from this template, as by a LeaderWorkerSet's replicas. `pod` is in the first."""
    per_unit: int | None = None
    """If a `Topology` cuts the gang into units, how many of these Pods are in the largest. None for all of them."""
    per_set: int | None = None
    """How many of the `gangs` are in one set of prefill and decode replicas. None for all of them."""
    set_note: str | None = None
    """As `domain_note`, where a row of `--extra-gangs` gives a set of prefill and decode replicas one domain."""
    unit_labels: tuple[str, ...] = ()
    """The labels whose value differs from one unit, or one of the `copies`, to the next."""
    warnings: tuple[Finding, ...] = ()
    """What is wrong in the objects around the template, if the Pod gets our channel."""
    notes: tuple[Finding, ...] = ()
    """As `warnings`, for what needs no remedy."""


Reader = Callable[[Submitted], Iterator[Workload]]


class Method(Enum):
    """How to replace an owner's Pods."""

    DELETE_PODS = auto()
    ROLLOUT = auto()
    ROLLOUT_IF_READY = auto()
    """A rollout, but only if every Pod is ready. It waits for each Pod in turn, so an unready one would block it."""
    SUSPEND = auto()
    REQUEUE = auto()
    """Deactivate the owner's Kueue Workload, and activate it again."""
    REPLICA_BY_REPLICA = auto()
    POD_BY_POD = auto()
    """Delete each Pod of a Deployment, and wait for its replacement. Every Pod must be ready."""


class Replica(NamedTuple):
    """A leader Pod, and the number of workers in the StatefulSet of the same name that it owns."""

    leader: str
    workers: int


class Restart(NamedTuple):
    owner: str
    """As kubectl names it: kind/name."""
    method: Method = Method.DELETE_PODS
    uid: str = ""
    """The owner's, where the Pod tells it."""
    switch: str = "spec.suspend"
    """For SUSPEND, the field that suspends the owner."""
    workload: str = ""
    """For REQUEUE, the name of the Workload, if the Pod tells it."""
    workload_selector: str = ""
    """For REQUEUE, a label selector that finds the Workload otherwise."""
    replica: Replica | None = None
    """For REPLICA_BY_REPLICA, the one that the Pod is in."""


class Owned(NamedTuple):
    """An object in the Pod's namespace whose Pod templates declare the size of its gang."""

    api_version: str
    plural: str
    name: str
    role: str = ""
    """Only the templates with this `Workload.gang` count."""
    tie: str = ""
    """The Pod's `tie_of`, if the object can have several templates. Only those with the same one count."""


Size = int | Owned | None
"""A number of GPU Pods, where to read it, or None if nothing declares it."""


class Membership(NamedTuple):
    """What a Pod's own metadata says about its gang."""

    size: Size = None
    may_be_independent: bool = False
    """As in `Workload`."""


class Topology(NamedTuple):
    """The operator chooses this Pod's clique itself."""

    unit: tuple[str, ...] = ()
    """Names the piece of the gang that it keeps together. Empty if that is the whole gang."""
    within: str = ""
    """The node label of which a unit's nodes must all have one value. Empty if the operator only prefers that."""
    exclusive: bool = False
    """It also keeps the units apart from each other."""


@dataclass(frozen=True)
class Operator:
    """All that we know of one workload operator. Each field is optional, since few operators need them all."""

    gang: GangRule | None = None
    readers: Mapping[tuple[str, str], Reader] = field(default_factory=dict)
    """For each API group and kind, a function that finds the Pod templates in such a manifest."""
    references: Mapping[tuple[str, str], Callable[[Submitted], list[Reference]]] = field(default_factory=dict)
    """For each API group and kind, a function that names the other objects that its reader needs."""
    blueprints: tuple[tuple[str, str], ...] = ()
    """Each API group and kind that holds Pod templates for others to refer to, and makes no Pods itself."""
    restart: Callable[[Metadata], Restart | None] = lambda _: None
    """Given a Pod that has a controller, says how to replace it. Returns None for another operator's Pod."""
    overrule: Callable[[Restart, Metadata, Metadata], Restart] = lambda restart, _pod, _owner: restart
    """Corrects the restart of an owner that this operator manages, given the Pod's metadata and the owner's."""
    restart_resources: tuple[tuple[str, str], ...] = ()
    """Each API version and plural whose metadata `status` reads for `overrule`."""
    membership: Callable[[Metadata], Membership | None] = lambda _: None
    """Returns None for another operator's Pod."""
    owner_resources: tuple[tuple[str, str], ...] = ()
    """Each API group and plural that `membership` names. With placement on, the chart lets the reconciler get these."""
    topology: Callable[[Pod], Topology | None] = lambda _: None
    """Returns None unless this operator chooses the Pod's clique."""
    amend: Callable[[Workload], Workload] = lambda workload: workload
    """Adds what this operator puts on the Pods that other operators make."""
    queues: Callable[[Pod], bool] = lambda _: False
    """Whether this operator counts the Pod against a quota, and so must see a claim of the Pod's own."""
    opt_out_annotation: str | None = None
    """The operator's own Pod annotation in which `none` means no channel."""
    note: Callable[[Metadata], Finding | None] = lambda _: None
    """What `explain` adds about a Pod that would get our channel."""
    launcher_passes_environment: bool = False
    """The gang has a launcher: a Pod without GPUs that passes its environment variables on to the others."""
