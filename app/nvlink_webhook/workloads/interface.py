"""The types with which a module describes a workload operator. CONTRIBUTING.md shows how to add one."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from nvlink_webhook.model.notices import Notice
from nvlink_webhook.model.objects import Manifest, Metadata
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.workloads.fields import at

Part = str | Callable[[Metadata], str | None]
"""The key of a Pod's label, or a function that finds a value in the Pod's metadata another way."""

# Values for `Workload.domain_note`
PER_REPLICA = "for replica 0; each replica has its own"
GENERATED = "the real name depends on one that is generated later"


@dataclass(frozen=True, slots=True)
class GangRule:
    """Pods are one gang if they have every required part, and agree on all parts.

    The name and the parts go into the name of the gang's domain. Changing a released rule would put a
    running gang's new Pods in another domain than its old ones.
    """

    name: str
    required: tuple[Part, ...]
    optional: tuple[Part, ...] = ()


@dataclass(frozen=True)
class Submitted:
    """An object as a user wrote it."""

    name: str
    manifest: Manifest
    gpus_per_node: int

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


Reader = Callable[[Submitted], Iterator[Workload]]


class Method(Enum):
    """How to replace an owner's Pods."""

    DELETE_PODS = auto()
    ROLLOUT = auto()
    ROLLOUT_IF_READY = auto()
    """A rollout, but only if every Pod is ready. It waits for each Pod in turn, so an unready one would block it."""
    SUSPEND = auto()


class Restart(NamedTuple):
    owner: str
    """As kubectl names it: kind/name."""
    method: Method = Method.DELETE_PODS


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
    """Names the part of the gang that it keeps together. Empty if that is the whole gang."""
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
    restart: Callable[[Metadata], Restart | None] = lambda _: None
    """Given a Pod that has a controller, says how to replace it. Returns None for another operator's Pod."""
    membership: Callable[[Metadata], Membership | None] = lambda _: None
    """Returns None for another operator's Pod."""
    owner_resources: tuple[tuple[str, str], ...] = ()
    """Each API group and plural that `membership` names. With placement on, the chart lets the reconciler get these."""
    topology: Callable[[Pod], Topology | None] = lambda _: None
    """Returns None unless this operator chooses the Pod's clique."""
    amend: Callable[[Workload], Workload] = lambda workload: workload
    """Adds what this operator puts on the Pods that other operators make."""
    opt_out_annotation: str | None = None
    """The operator's own Pod annotation in which `none` means no channel."""
    note: Callable[[Metadata], Notice | None] = lambda _: None
    """What `explain` adds about a Pod that would get our channel."""
    launcher_passes_environment: bool = False
    """The gang has a launcher: a Pod without GPUs that passes its environment variables on to the others."""
