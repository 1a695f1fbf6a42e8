"""DisaggregatedSet, which runs each role as a LeaderWorkerSet.

If it is in --extra-gangs, the roles of one slice are one gang.
"""

from collections.abc import Iterator
from dataclasses import replace

from nvlink_webhook.model.objects import Manifest, Metadata
from nvlink_webhook.workloads.children import read_child
from nvlink_webhook.workloads.fields import at, merged
from nvlink_webhook.workloads.interface import GENERATED, PLACEHOLDER, GangRule, Operator, Restart, Submitted, Workload

NAME_LABEL = "disaggregatedset.x-k8s.io/name"
SLICE_LABEL = "disaggregatedset.x-k8s.io/slice"
ROLE_LABEL = "disaggregatedset.x-k8s.io/role"


def _slice(pod: Metadata) -> str:
    """The Pod's slice. A Pod from before the operator had slices has no label, and belongs to the first."""
    return pod.label(SLICE_LABEL) or "0"


def _read(whole: Submitted) -> Iterator[Workload]:
    slices = at(whole.spec, "slices", int, 1)
    for role in at(whole.spec, "roles", list):
        name = at(role, "name", str)
        child, spec = f"{whole.name}-0-{PLACEHOLDER}-{name}", _spec_of(whole, role)
        for each in read_child(whole, "LeaderWorkerSet", child, spec, at(role, "metadata", dict)):
            yield replace(
                each,
                role=f"{name} {each.role}",
                gang=name,
                gangs=each.gangs * slices,
                per_set=each.gangs,
                domain_note=GENERATED,
                set_note="for slice 0; each slice has its own" if slices > 1 else None,
            )


def _spec_of(whole: Submitted, role: Manifest) -> Manifest:
    """The spec of the role's LeaderWorkerSet in the first slice."""
    name = at(role, "name", str)
    labels = {NAME_LABEL: whole.name, SLICE_LABEL: "0", ROLE_LABEL: name, "app": f"{whole.name}-0-{name}"}
    labels["disaggregatedset.x-k8s.io/revision"] = PLACEHOLDER
    group = dict(at(role, "spec.leaderWorkerTemplate", dict))
    for field in ("leaderTemplate", "workerTemplate"):
        if template := at(group, field, dict):
            group[field] = merged(template, {"metadata": {"labels": labels}, "spec": _kept_together(whole, template)})
    spec: Manifest = at(role, "spec", dict)
    return spec | {"leaderWorkerTemplate": group}


def _kept_together(whole: Submitted, template: Manifest) -> Manifest:
    """The required pod affinity that a placement policy adds to a Pod's spec."""
    if at(whole.spec, "placementPolicy.type", str, "None") in ("", "None"):
        return {}
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    term = {
        "labelSelector": {"matchLabels": {NAME_LABEL: whole.name, SLICE_LABEL: "0"}},
        "topologyKey": at(whole.spec, "placementPolicy.topology", str),
    }
    return {
        "affinity": {"podAffinity": {required: [*at(template, f"spec.affinity.podAffinity.{required}", list), term]}}
    }


def _overrule(restart: Restart, pod: Metadata, _owner: Metadata) -> Restart:
    """The restart with the set as its owner, so that its LeaderWorkerSets are restarted in turn, and not at once."""
    name = pod.label(NAME_LABEL)
    return restart._replace(owner=f"disaggregatedset/{name}") if name and restart.replica else restart


OPERATOR = Operator(
    gang=GangRule("disagg", (NAME_LABEL, _slice), row="disaggregatedset"),
    readers={("disaggregatedset.x-k8s.io", "DisaggregatedSet"): _read},
    overrule=_overrule,
)
