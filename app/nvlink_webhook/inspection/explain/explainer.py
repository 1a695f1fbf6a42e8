"""What the webhook will do with the Pods that some manifests lead to."""

import json
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from nvlink_webhook.admission import review
from nvlink_webhook.admission.source import consult
from nvlink_webhook.errors import Error
from nvlink_webhook.inspection.explain import clique_lints, lints, references, sizes, spelling
from nvlink_webhook.inspection.explain.decided import Decided
from nvlink_webhook.inspection.explain.diff import diff
from nvlink_webhook.inspection.explain.inputs import Inputs
from nvlink_webhook.inspection.fabric import fabric_of
from nvlink_webhook.inspection.findings import Finding, config_findings, from_notice
from nvlink_webhook.inspection.installation import Installations
from nvlink_webhook.inspection.miniservices import MiniServices, read_mini_services
from nvlink_webhook.inspection.snapshot import read_cluster
from nvlink_webhook.kube.api import Api, ignoring
from nvlink_webhook.kube.resources import NAMESPACES
from nvlink_webhook.model import domains, names
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.objects import Manifest, Object
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.model.results import Result
from nvlink_webhook.offline import manifests
from nvlink_webhook.placement.fabric import Fabric
from nvlink_webhook.policy import groups
from nvlink_webhook.policy.cliques import belonging_of
from nvlink_webhook.policy.decision import Decision, Reason
from nvlink_webhook.policy.gpus import gpu_use
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.workloads import registry
from nvlink_webhook.workloads.interface import Workload


class Explained(Result, frozen=True):
    workload: str
    role: str
    namespace: str
    gpus: int
    decision: str
    reason: Reason
    domain: str | None = None
    domain_note: str | None = None
    patch: Sequence[dict[str, Any]] = ()
    diff: list[str] | None = None
    gated: bool = False


class Explanation(Result, frozen=True):
    workloads: list[Explained]
    findings: list[Finding]


class Explainer:
    def __init__(
        self,
        inputs: Inputs,
        policy_in: Callable[[str], Policy],
        *,
        with_diff: bool,
        nodes_per_clique: int = sizes.NODES_PER_CLIQUE,
    ) -> None:
        """`policy_in(namespace)` returns the policy options that apply in that namespace."""
        self._inputs, self._policy_in, self._with_diff = inputs, policy_in, with_diff
        self._nodes_per_clique = nodes_per_clique
        self._api: Api | None = None
        self._decided: list[Decided] = []
        self._workloads: list[Explained] = []
        self._findings: list[Finding] = []
        self._mini_services = MiniServices()

    async def consult_cluster(self, api: Api, installations: Installations) -> None:
        """The connection must stay open until `explain` has returned."""
        self._api = api
        self._findings += installations.findings()
        for namespace in self._inputs.namespaces:
            found = await api.get(NAMESPACES, Object, None, namespace)
            if found is None or not installations.enrol(found.metadata):
                message = f"it {'is not enrolled' if found else 'does not exist'}, so none of this applies yet"
                remedy = f"label it {names.ENABLED_LABEL}=true"
                self._warn(Code.NAMESPACE_NOT_ENROLLED, f"Namespace/{namespace}", message, remedy)
            await self._inputs.add_live_objects(api, namespace)
        if any(self._policy_in(namespace).follow_miniservices for namespace in self._inputs.namespaces):
            self._mini_services = await read_mini_services(api, self._inputs.reader)
            self._findings += self._mini_services.obstacles()
        self._findings += self._inputs.reader.findings

    async def explain(self) -> Explanation:
        self._findings += self._inputs.follow_mini_services(self._mini_services, self._policy_in)
        self._findings += self._inputs.unused_configs()
        for namespace in self._inputs.namespaces:
            self._findings += config_findings(namespace, await self._inputs.source.config(namespace))
        for manifest in self._inputs.objects:
            try:
                await self._explain_object(manifest)
            except Error as error:
                self._findings.append(
                    Finding("error", Code.INVALID_MANIFEST, manifests.describe(manifest), str(error), "correct it")
                )
        await self._check_sizes()
        return Explanation(self._workloads, self._findings)

    async def _check_sizes(self) -> None:
        """This comes last, because an index or a group can make one gang of several objects."""
        gangs = sizes.gangs_among(self._decided)
        fabric = await self._read_fabric(self._api, gangs[0].key.namespace) if gangs and self._api else None
        for gang in gangs:
            if fabric is None:
                self._findings += sizes.against_a_number(gang, self._nodes_per_clique)
                continue
            try:
                self._findings += sizes.against_the_cluster(gang, fabric, self._policy_in(gang.key.namespace))
            except Error as error:
                self._findings.append(Finding("error", Code.INVALID_MANIFEST, gang.subject, str(error), "correct it"))

    async def _read_fabric(self, api: Api, namespace: str) -> Fabric | None:
        obstacle = "you may not list Nodes, Pods and DRA objects in the whole cluster"
        with ignoring(403):
            snapshot = await read_cluster(api)
            self._findings += [each for each in snapshot.reader.findings if each not in self._findings]
            fabric = fabric_of(snapshot, self._policy_in(namespace), self._policy_in)
            if fabric.cliques:
                return fabric
            obstacle = f"no node has the label {names.CLIQUE_LABEL}"
        message = f"{obstacle}, so a clique is taken to have {self._nodes_per_clique} nodes"
        remedy = "set --nodes-per-clique if yours have another number"
        self._findings.append(Finding("info", Code.CHECK_SKIPPED, "cliques", message, remedy))
        return None

    async def _explain_object(self, manifest: Manifest) -> None:
        name, namespace = manifests.describe(manifest), self._inputs.namespace_of(manifest)
        slips = spelling.misspellings(manifest, self._policy_in(namespace))
        self._findings += [from_notice("warning", name, each) for each in slips]
        if manifest.get("kind") == "AdmissionReview":
            subject = review.parse(json.dumps(manifest, default=str).encode()).subject
            if isinstance(subject, Decision):
                if subject.denial:
                    raise Error(subject.denial.message)
                self._workloads.append(Explained(name, "", namespace, 0, _outcome(subject), subject.reason))
                return
            manifest = manifest["request"]["object"] | {"apiVersion": "v1", "kind": "Pod"}
            name = manifests.describe(manifest)
        per_node = self._policy_in(namespace).gpus_per_node
        referenced, missing = await references.resolve(manifest, self._inputs, self._api)
        self._findings += missing
        workloads = registry.workloads_in(manifest, per_node, referenced)
        if not workloads and registry.may_run_pods(manifest, self._policy_in(namespace).is_gpu_resource):
            message = "its Pods cannot be explained, as this kind or layout is unknown; the webhook still handles them"
            self._warn(Code.UNKNOWN_KIND, name, message, "explain a Pod that it has made")

        roles = [await self._decide(name, namespace, each) for each in workloads or ()]
        self._decided += roles
        for each in roles:
            self._workloads.append(self._row(each))
            spans_nodes = _spans_nodes(each, roles, per_node)
            self._findings += [finding async for finding in self._findings_for(each, spans_nodes)]

    async def _decide(self, name: str, namespace: str, workload: Workload) -> Decided:
        source, policy = self._inputs.source, self._policy_in(namespace)
        pod = manifests.view(workload.pod, Pod, "its Pod template")
        if not pod.spec.containers:
            raise Error("its Pod template has no containers")
        decision, claims = await consult(source, pod, namespace, policy), await source.claims(namespace, pod)
        gpus = 0 if decision.reason is Reason.INVALID_POD else gpu_use(pod, claims, policy).count
        brings_channel = bool(groups.held_domain(pod)) or any(each.has_channel for each in claims.values())
        belonging = belonging_of(pod, gpus, policy)
        workload = registry.regrouped(workload, pod.metadata, policy.gang_labels, policy.extra_gangs)
        return Decided(name, namespace, workload, pod, claims, decision, gpus, brings_channel, belonging)

    def _row(self, decided: Decided) -> Explained:
        workload, decision = decided.workload, decided.decision
        domain = decision.domain.name if decision.domain else None
        from_gang = domain and not domain.startswith((domains.DEFAULT.name, "nvl-group-", "nvl-index-"))
        return Explained(
            workload=decided.name,
            role=workload.role,
            namespace=decided.namespace,
            gpus=decided.gpus,
            decision=_outcome(decision),
            reason=decision.reason,
            domain=domain,
            domain_note=workload.domain_note if from_gang else None,
            patch=decision.patch,
            diff=diff(workload.pod, decision.patch) if self._with_diff else None,
            gated=decision.placement is not None and decision.placement.gated,
        )

    async def _findings_for(self, decided: Decided, spans_nodes: bool) -> AsyncIterator[Finding]:
        subject, namespace = decided.subject, decided.namespace
        workload, pod, decision = decided.workload, decided.pod, decided.decision
        # An invalid config is reported once for its namespace, not for each workload.
        if decision.denial and decision.reason is not Reason.INVALID_CONFIG:
            yield from_notice("error", subject, decision.denial)
        if decision.patch and namespace == names.SYSTEM_NAMESPACE:
            message = f"{namespace} is never enrolled, so its Pods get none of this"
            yield Finding("warning", Code.NAMESPACE_NOT_ENROLLED, subject, message, "run it in another namespace")

        of_config = {notice for _, notice in (await self._inputs.source.config(namespace)).warnings}
        notices = [each for each in decision.warnings if each not in of_config]
        notices += lints.misplaced_annotations(workload, pod)
        notices += workload.warnings if decision.domain else ()
        notices += clique_lints.mistakes(decided)
        may_use_nvlink = decided.gpus or pod.spec.resource_claims or registry.may_pass_environment(pod.metadata)
        if may_use_nvlink and not decided.brings_channel:
            notices += lints.lost_nvlink(workload, decision, self._inputs.config_maps, spans_nodes=spans_nodes)
        for notice in notices:
            yield from_notice("info" if workload.hypothetical else "warning", subject, notice)

        if workload.assumed_scheduled and decision.patch:
            message = "its nodeName is taken to be the scheduler's; a Pod that sets its own gets no patch"
            yield Finding("info", Code.NODE_NAME_ASSUMED, subject, message, "save it with --show-managed-fields")
        if decision.domain:
            for notice in (*workload.notes, *registry.notes_on(pod.metadata)):
                yield from_notice("info", subject, notice)

    def _warn(self, code: Code, subject: str, message: str, remedy: str) -> None:
        self._findings.append(Finding("warning", code, subject, message, remedy))


def _spans_nodes(role: Decided, roles: list[Decided], per_node: int) -> bool:
    """Whether the role's Pods have GPUs, and either a domain index or peers with more GPUs than one node."""
    if role.gpus and role.pod.metadata.annotation(names.INDEX_ANNOTATION):
        return True
    gang = [
        each
        for each in roles
        if each.workload.gang == role.workload.gang
        and each.gpus >= (per_node if each.workload.may_be_independent else 1)
    ]
    if role not in gang:
        return False
    if role.workload.may_be_independent and groups.declines(role.pod):  # its author has set it apart from the rest
        gang = [each for each in gang if groups.declines(each.pod)]
    # One small Pod beside larger ones, such as an evaluator, is no rank of their job.
    if role.workload.replicas == 1 and role.gpus < min(per_node, max(each.gpus for each in gang)):
        return False
    pods = sum(each.workload.replicas for each in gang)
    gpus = sum(each.gpus * each.workload.replicas for each in gang)
    return role.workload.replicas > 0 and pods > 1 and gpus > per_node


def _outcome(decision: Decision) -> str:
    if decision.denial:
        return "denied"
    return "patched" if decision.patch else "unchanged"
