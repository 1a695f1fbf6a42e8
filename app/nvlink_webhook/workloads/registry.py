"""The operators that we know, and the questions that the rest of the product asks about them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from nvlink_webhook.config.documents import DocumentError
from nvlink_webhook.model.domains import Group
from nvlink_webhook.model.notices import Notice
from nvlink_webhook.model.objects import Manifest, Metadata
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.workloads import operators
from nvlink_webhook.workloads.fields import at, holds_containers
from nvlink_webhook.workloads.interface import Membership, Part, Restart, Submitted, Topology, Workload

# The first match wins, so an operator stands above those that it is built on. Dynamo, for one, may run prefill and
# decode as two LeaderWorkerSets, which must share a domain. Changing the order would rename running gangs' domains.
OPERATORS = operators.load(
    "kueue",
    "grove",
    "dynamo",
    "leaderworkerset",
    "jobset",
    "mpijob",
    "ray",
    "job",
    "apps",
    "pod",
)

GANG_RULES = tuple(each.gang for each in OPERATORS if each.gang)
OPT_OUT_ANNOTATIONS = tuple(each.opt_out_annotation for each in OPERATORS if each.opt_out_annotation)
OWNER_RESOURCES = tuple(resource for each in OPERATORS for resource in each.owner_resources)
_READERS = {kind: reader for each in OPERATORS for kind, reader in each.readers.items()}


def gang_of(pod: Metadata, own_labels: Sequence[str] = ()) -> Group | None:
    """The gang that a Pod belongs to, if any.

    `own_labels` holds the values of `--gang-labels`, each `KEY` or `KEY+KEY`. They are tried before any operator.
    """
    for keys in own_labels:
        if values := _values(pod, keys.split("+")):
            return Group("gang", values, qualifier=keys)
    for rule in GANG_RULES:
        if values := _values(pod, rule.required):
            return Group(rule.name, values + _values(pod, rule.optional))
    return None


def membership_of(pod: Metadata) -> Membership:
    for operator in OPERATORS:
        if (membership := operator.membership(pod)) is not None:
            return membership
    return Membership()


def topology_of(pod: Pod) -> Topology | None:
    """Of several operators that choose the Pod's clique, the one that names the smallest unit counts."""
    found = (operator.topology(pod) for operator in OPERATORS)
    return max((each for each in found if each is not None), key=lambda each: len(each.unit), default=None)


def workloads_in(manifest: Manifest, gpus_per_node: int) -> list[Workload] | None:
    """The Pod templates in an object, each with its number of Pods. None for a kind that we do not know."""
    name = at(manifest, "metadata.name", str) or at(manifest, "metadata.generateName", str)
    if not manifest.get("apiVersion") and holds_containers(manifest):
        raise DocumentError("it has no apiVersion")
    reader = _READERS.get(_kind_of(manifest))
    if reader is None:
        return None
    return [
        each if each.hypothetical else _amended(replace(each, wrappers=(manifest, *each.wrappers)))
        for each in reader(Submitted(name, manifest, gpus_per_node))
    ]


def leads_to_pods(manifest: Manifest) -> bool:
    return _kind_of(manifest) in _READERS or holds_containers(manifest)


def restart_of(pod: Metadata) -> Restart:
    owner = pod.controller
    if owner is None:
        return Restart(f"pod/{pod.name}")
    for operator in OPERATORS:
        if restart := operator.restart(pod):
            return restart
    kind = owner.kind.lower() if owner.group in ("apps", "batch") else f"{owner.kind.lower()}.{owner.group}"
    return Restart(f"{kind}/{owner.name}")


def notes_on(pod: Metadata) -> Iterator[Notice]:
    return filter(None, (operator.note(pod) for operator in OPERATORS))


def may_pass_environment(pod: Metadata) -> bool:
    """Whether a Pod without GPUs may be a launcher, whose environment variables reach the GPU Pods of its gang."""
    rules = (each.gang for each in OPERATORS if each.gang and each.launcher_passes_environment)
    return any(_values(pod, rule.required) for rule in rules)


def _amended(workload: Workload) -> Workload:
    for operator in OPERATORS:
        workload = operator.amend(workload)
    return workload


def _kind_of(manifest: Manifest) -> tuple[str, str]:
    return str(manifest.get("apiVersion", "")).rpartition("/")[0], str(manifest.get("kind"))


def _values(pod: Metadata, parts: Sequence[Part]) -> tuple[str, ...]:
    """The value of each part, or an empty tuple if any is missing."""
    values = []
    for part in parts:
        value = pod.label(part) if isinstance(part, str) else part(pod)
        if not value:
            return ()
        values.append(value)
    return tuple(values)
