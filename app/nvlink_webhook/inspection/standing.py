"""How each namespace stands: its flag, its domains, and the Pods that are out of step with them."""

import shlex
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from nvlink_webhook.inspection.capacity import NodeUse, gpu_nodes
from nvlink_webhook.inspection.findings import Finding, Result, config_findings, from_notice
from nvlink_webhook.inspection.installation import Installation
from nvlink_webhook.inspection.snapshot import Contents, Snapshot
from nvlink_webhook.policy import groups, names
from nvlink_webhook.policy.decision import Decision, Reason
from nvlink_webhook.policy.pod import Pod
from nvlink_webhook.policy.rules import decide
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.reconciler.observed import Observed, claimant
from nvlink_webhook.reconciler.plan import Rules, State, make_plan


class DomainStatus(Result, frozen=True):
    name: str
    state: State
    pods: list[str]


class Outdated(Result, frozen=True):
    """Pods of one owner that predate a change of the flag."""

    pods: list[str]
    have_channel: bool
    command: str


class NamespaceStatus(Result, frozen=True):
    name: str
    enrolled: bool
    flag: bool | None
    """DisableNVLinkComputeDomain; None where it is not set or cannot be read."""
    source: str | None
    domains: list[DomainStatus]
    outdated: list[Outdated]


class Stranded(Result, frozen=True):
    holder: str
    node: str
    gpus: int


class Status(Result, frozen=True):
    namespaces: list[NamespaceStatus]
    stranded: list[Stranded]
    nodes: list[NodeUse]
    findings: list[Finding]


def status_of(snapshot: Snapshot, only: str | None, installation: Installation, policy: Policy) -> Status:
    nodes = gpu_nodes(snapshot, policy)
    stranded = [
        Stranded(node.channel_holder, node.name, node.stranded)
        for node in nodes
        if node.channel_holder and node.stranded and only in (None, node.channel_holder.partition("/")[0])
    ]
    status = Status([], sorted(stranded, key=lambda each: each.holder), nodes, [])
    for name in [only] if only else sorted(snapshot.namespaces):
        contents, enrolled = snapshot.contents[name], installation.enrols(snapshot.namespaces[name])
        if not (only or enrolled or contents.domains or contents.files):
            continue
        config = contents.config
        decisions = [(pod, _decision_now(pod, name, contents, policy)) for pod in contents.pods if enrolled]
        source = config.source.name if config.source else None
        domains = _domains(contents, enrolled, policy)
        status.namespaces.append(
            NamespaceStatus(
                name, enrolled, config.flag(names.OPT_OUT_FLAG), source, domains, _outdated(name, decisions)
            )
        )
        status.findings.extend([*config_findings(name, config), *_warnings(name, contents, decisions)])
    if not snapshot.whole_cluster:
        message = "you may not read the whole cluster, so nodes and stranded GPUs are left out"
        status.findings.append(Finding("info", "CheckSkipped", "Nodes", message, "ask a cluster administrator"))
    return status


def _domains(contents: Contents, enrolled: bool, policy: Policy) -> list[DomainStatus]:
    pods = [each for pod in contents.pods if (each := claimant(pod, policy))]
    observed = Observed(enrolled, contents.config, contents.domains, pods, claims=contents.claims)
    users = observed.users()
    found = {each.metadata.name: (State.FOREIGN, users.get(each.template, [])) for each in contents.domains}
    found |= {each.name: (each.state, each.pods) for each in make_plan(observed, {}, 0, Rules()).domains}
    return [DomainStatus(name, state, [pod.name for pod in pods]) for name, (state, pods) in sorted(found.items())]


def _decision_now(pod: Pod, namespace: str, contents: Contents, policy: Policy) -> Decision:
    """What the Pod would get if it were created again."""
    if pod.metadata.name not in contents.self_bound:
        pod = replace(pod, spec=replace(pod.spec, node_name=None))
    return decide(pod, namespace, contents.config, contents.resolve_claims(pod), policy)


def _outdated(namespace: str, decisions: list[tuple[Pod, Decision]]) -> list[Outdated]:
    owners: defaultdict[tuple[str, bool], list[Pod]] = defaultdict(list)
    for pod, decision in decisions:
        has_channel = groups.held_domain(pod) is not None
        if (
            decision.reason is (Reason.OPTED_OUT if has_channel else Reason.CLAIMED)
            and not pod.metadata.deletion_timestamp
        ):
            owners[_owner(pod), has_channel].append(pod)
    return [
        Outdated([pod.metadata.name for pod in pods], has_channel, _restart(namespace, owner, pods))
        for (owner, has_channel), pods in sorted(owners.items(), key=lambda item: item[0])
    ]


def _owner(pod: Pod) -> str:
    owner = pod.metadata.controller
    if owner is None:
        return f"pod/{pod.metadata.name}"
    if lws := pod.metadata.label("leaderworkerset.sigs.k8s.io/name"):  # it would undo a restart of its StatefulSets
        return f"leaderworkerset/{lws}"
    suffix = f"-{pod.metadata.label('pod-template-hash')}"
    if owner.kind == "ReplicaSet" and owner.name.endswith(suffix):
        return f"deployment/{owner.name.removesuffix(suffix)}"
    if owner.kind in ("StatefulSet", "DaemonSet") and not owner.api_version.startswith("apps/"):
        return f"{owner.api_version}/{owner.name}"
    return f"{owner.kind.lower()}/{owner.name}"


def _restart(namespace: str, owner: str, pods: list[Pod]) -> str:
    if owner.startswith(("deployment/", "statefulset/", "daemonset/")):
        return shlex.join(["kubectl", "rollout", "restart", owner, "-n", namespace])
    command = shlex.join(["kubectl", "delete", "pod", *(pod.metadata.name for pod in pods), "-n", namespace])
    return command if pods[0].metadata.controller else f"{command}  # it has no owner: create it again yourself"


def _warnings(namespace: str, contents: Contents, decisions: list[tuple[Pod, Decision]]) -> Iterator[Finding]:
    """The admission warnings that went to a controller, where nobody read them: once for each owner."""
    said = {notice.code for _, notice in contents.config.warnings}
    for pod, decision in decisions:
        for notice in decision.warnings:
            if notice.code not in said and (key := f"{notice.code} {_owner(pod)}") not in said:
                said.add(key)
                yield from_notice("warning", f"{namespace}/{_owner(pod)}", notice)
