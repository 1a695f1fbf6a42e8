"""Released forms of the reports. These had placement and sharing built in, which `cli` now hands to them."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from nvlink_webhook.cli._additions import ADDITIONS
from nvlink_webhook.compat._model import Belonging, as_place
from nvlink_webhook.compat._stand_in import stand_in_for
from nvlink_webhook.compat._views import joined
from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.inspection._judging import Judging, decision_if_recreated
from nvlink_webhook.inspection._snapshot import NamespaceContents, Snapshot
from nvlink_webhook.inspection.doctor import _case
from nvlink_webhook.inspection.doctor._blame import room_without_our_patch
from nvlink_webhook.inspection.doctor._gates import left_gated_by
from nvlink_webhook.inspection.doctor._install import InstallCheckup
from nvlink_webhook.inspection.doctor._pod import diagnose_pod
from nvlink_webhook.inspection.explain import _decided, _sizes
from nvlink_webhook.inspection.explain._decided import subject_of
from nvlink_webhook.inspection.explain._explainer import ManifestExplainer
from nvlink_webhook.inspection.explain._sizes import NODES_PER_CLIQUE
from nvlink_webhook.inspection.explain.inputs import Inputs
from nvlink_webhook.inspection.fabric import fabric_of
from nvlink_webhook.inspection.installation import Installation, Installations
from nvlink_webhook.inspection.status._report import Status, status_report
from nvlink_webhook.kube._api import Api
from nvlink_webhook.model._findings import Finding
from nvlink_webhook.model._full_pod import FullPod
from nvlink_webhook.model._timing import SETTLE
from nvlink_webhook.model.claims import Resolved
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.model.scheduling import Node
from nvlink_webhook.policy._decision import Decision
from nvlink_webhook.policy._gangs import GangId
from nvlink_webhook.policy.gpus import GpuUse
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.sharing import _reports
from nvlink_webhook.workloads.interface import Workload

PolicyIn = Callable[[str], Policy]


@stand_in_for(NamespaceContents)
def Contents(
    files: Any = None,
    pods: Any = None,
    self_bound: Any = None,
    ready: Any = None,
    held_back: Any = None,
    domains: Any = None,
    templates: Any = None,
    claims: Any = None,
    mini_service: Any = None,
    flag_uncertain: bool = False,
    scheduling: Any = None,
    owners: Any = None,
) -> NamespaceContents:
    given = {key: value for key, value in locals().items() if value is not None and key != "scheduling"}
    given["pods"] = [_in_full(pod, (scheduling or {}).get(pod.metadata.name)) for pod in pods or ()]
    return NamespaceContents(**given)


def _in_full(pod: Pod, scheduling: Any = None) -> FullPod:
    return joined(pod, scheduling) if scheduling else msgspec.convert(msgspec.to_builtins(pod), FullPod)


def decision_now(pod: Pod, namespace: str, contents: NamespaceContents, policy: Policy) -> Decision:
    listed = next((each for each in contents.pods if each.metadata.name == pod.metadata.name), None)
    return decision_if_recreated(_in_full(pod, listed), namespace, contents, policy, ADDITIONS)


def status_of(
    snapshot: Snapshot,
    only: str | None,
    installations: Installations,
    policy_in: PolicyIn,
    kubectl_options: Sequence[str],
    judging: Judging | None = None,
) -> Status:
    judging = judging or Judging(fabric_of(snapshot, policy_in(only or ""), policy_in), {}, time.time(), SETTLE)
    return status_report(snapshot, only, installations, policy_in, kubectl_options, judging, ADDITIONS)


class Checkup(InstallCheckup):
    def __init__(
        self,
        api: Api,
        installation: Installation,
        among: Installations,
        policy: Policy,
        policy_in: PolicyIn | None = None,
        settle: float = SETTLE,
    ) -> None:
        super().__init__(api, installation, among, ADDITIONS, policy, policy_in, settle)


async def diagnose(
    api: Api,
    namespace: str,
    name: str,
    policy: Policy,
    installations: Installations | None = None,
    settle: float = SETTLE,
) -> list[Finding]:
    return await diagnose_pod(api, namespace, name, policy, ADDITIONS, installations, settle)


@stand_in_for(_case.Case)
def Case(
    pod: Pod,
    member: PodRecord,
    required_terms: Any,
    snapshot: Snapshot,
    judging: Judging,
    installations: Installations,
    policy: Policy,
    events: Any = (),
    quotas: Any = (),
) -> _case.Case:
    return _case.Case(_in_full(pod), member, snapshot, judging, installations, policy, ADDITIONS, events, quotas)


def nodes_without_our_patch(case: _case.Case) -> list[Node]:
    roomy = room_without_our_patch(case)
    return [node for node in case.snapshot.nodes if node.metadata.name in roomy]


def left_behind(
    judging: Judging, installation: Installation, among: Installations, *, led: bool | None
) -> Iterator[Finding]:
    return left_gated_by(installation, among, judging, ADDITIONS, led=led)


def kept_by_its_share(case: _case.Case) -> Finding | None:
    kept = _reports.kept_by_its_share(case.judging.fabric, case.member, case.judging.now)
    return case.say(kept.code, kept.message, kept.remedy) if kept else None


class Explainer(ManifestExplainer):
    def __init__(
        self, inputs: Inputs, policy_in: PolicyIn, *, with_diff: bool, nodes_per_clique: int = NODES_PER_CLIQUE
    ) -> None:
        super().__init__(inputs, policy_in, ADDITIONS, with_diff=with_diff, nodes_per_clique=nodes_per_clique)


@stand_in_for(_decided.Decided)
def Decided(
    name: str,
    namespace: str,
    workload: Workload,
    pod: Pod,
    claims: Resolved,
    decision: Decision,
    gpus: int,
    brings_channel: bool,
    belonging: Belonging | None,
    use: GpuUse,
) -> _decided.Decided:
    place = as_place(namespace, belonging)
    return _decided.Decided(name, namespace, workload, pod, claims, decision, gpus, brings_channel, place, use)


@dataclass(frozen=True)
class FutureGang:
    key: GangId
    roles: list[_decided.Decided]

    subject = property(lambda self: subject_of(self.roles))
    size = property(lambda self: _sizes.size_of(self.roles))
    intents = property(lambda self: _sizes.intents_of(self.roles))
    pins = property(lambda self: _sizes.pins_of(self.roles))
    must_share_a_clique = property(lambda self: _sizes.must_share_a_clique(self.roles))

    def shares(self, per_node: int) -> list[list[_decided.Decided]]:
        roles, found = {role.subject: role for role in self.roles}, defaultdict(list)
        for pod in _sizes.on_usual_racks(self.roles, NODES_PER_CLIQUE, Policy(gpus_per_node=per_node), ADDITIONS):
            if pod.sharing:
                found[pod.sharing.share].append(roles[pod.name])
        return list(found.values())

    def nodes(self, per_node: int) -> int:
        return _sizes.size_of([role for role in self.roles if not role.shares]) + len(self.shares(per_node))


def gangs_among(decided: Iterable[_decided.Decided]) -> list[FutureGang]:
    return [FutureGang(key, roles) for key, roles in _sizes.roles_by_gang(decided).items()]


def against_a_number(gang: FutureGang, nodes_per_clique: int, per_node: int) -> Iterator[Finding]:
    return _sizes.check_against_a_number(gang.roles, nodes_per_clique, Policy(gpus_per_node=per_node), ADDITIONS)


def against_the_cluster(gang: FutureGang, fabric: Fabric, policy: Policy) -> Iterator[Finding]:
    return _sizes.check_against_the_cluster(gang.roles, fabric, policy, ADDITIONS)
