"""What the webhook will do with the Pods that some manifests lead to."""

from collections.abc import Sequence
from typing import Any

import msgspec

from nvlink_webhook.admission import review
from nvlink_webhook.admission.directory import ManifestSource
from nvlink_webhook.admission.source import consult
from nvlink_webhook.errors import Error
from nvlink_webhook.inspection import mistakes
from nvlink_webhook.inspection.diff import diff
from nvlink_webhook.inspection.findings import Finding, Result, Severity, config_findings, from_notice
from nvlink_webhook.inspection.installation import Installation
from nvlink_webhook.inspection.workloads import Workload, holds_containers, workloads_in
from nvlink_webhook.kube.api import Api, Json, ignoring
from nvlink_webhook.kube.resources import CLAIM_TEMPLATES, CLAIMS, COMPUTE_DOMAINS, CONFIG_MAPS, NAMESPACES, Selection
from nvlink_webhook.policy import domains, manifests, names
from nvlink_webhook.policy.decision import Decision, Reason
from nvlink_webhook.policy.gpus import gpu_use
from nvlink_webhook.policy.manifests import Manifest
from nvlink_webhook.policy.objects import Object
from nvlink_webhook.policy.pod import Pod
from nvlink_webhook.policy.settings import Policy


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


class Explanation(Result, frozen=True):
    workloads: list[Explained]
    findings: list[Finding]


class Explainer:
    def __init__(self, objects: list[Manifest], source: ManifestSource, namespace: str, policy: Policy) -> None:
        """`source` holds `objects` already. `namespace` is for those that name none."""
        self._objects, self._source, self._default, self._policy = objects, source, namespace, policy
        self._result = Explanation([], [])
        self._mnnvl_maps = {
            _field(each, "metadata", "name")
            for each in objects
            if each.get("kind") == "ConfigMap" and _field(each, "data", mistakes.MNNVL) == "1"
        }

    async def add_live_objects(self, api: Api, installation: Installation) -> None:
        """From the cluster, whatever applying the input would not replace."""
        for namespace in self._namespaces():
            found = await api.get(NAMESPACES, Object, None, namespace)
            if found is None or not installation.enrols(found.metadata):
                message = f"it {'is not enrolled' if found else 'does not exist'}, so none of this applies yet"
                remedy = f"label it {names.ENABLED_LABEL}=true"
                self._found(Finding("warning", "NamespaceNotEnrolled", f"Namespace/{namespace}", message, remedy))
            live = [await api.get(CONFIG_MAPS, Json, namespace, name) for name in names.CONFIG_MAPS]
            for resource, kind in _CLAIM_KINDS.items():
                if await api.served_version(resource):
                    with ignoring(403):  # the claims that this leaves unresolved are reported
                        live += [
                            each | {"kind": kind} for each in await api.items(Selection(resource, namespace), Json)
                        ]
            given = {
                manifests.describe(each)
                for each in self._objects
                if _field(each, "metadata", "namespace") in ("", namespace)
            }
            for each in filter(None, live):
                if manifests.describe(each) not in given:
                    self._source.add(each)

    async def explain(self, *, with_diff: bool) -> Explanation:
        for namespace in self._namespaces():
            self._result.findings.extend(config_findings(namespace, await self._source.config(namespace)))
        for manifest in self._objects:
            try:
                await self._explain_object(manifest, with_diff)
            except (Error, RecursionError) as error:
                self._found(Finding("error", "InvalidManifest", manifests.describe(manifest), str(error), "correct it"))
        return self._result

    def _namespace_of(self, manifest: Manifest) -> str:
        holder = "request" if manifest.get("kind") == "AdmissionReview" else "metadata"
        return _field(manifest, holder, "namespace") or self._default

    def _namespaces(self) -> list[str]:
        """Those with workloads or config. Other objects may have none at all."""
        return sorted(
            {
                self._namespace_of(each)
                for each in self._objects
                if _field(each, "metadata", "name") in names.CONFIG_MAPS
                or str(each.get("kind")).startswith("Dynamo")
                or holds_containers(each)
            }
        )

    async def _explain_object(self, manifest: Manifest, with_diff: bool) -> None:
        name, namespace = manifests.describe(manifest), self._namespace_of(manifest)
        if manifest.get("kind") == "AdmissionReview":
            subject = review.parse(msgspec.json.encode(manifest)).subject
            if isinstance(subject, Decision):
                if subject.denial:
                    raise Error(subject.denial.message)
                self._result.workloads.append(Explained(name, "", namespace, 0, _outcome(subject), subject.reason))
                return
            manifest = manifest["request"]["object"] | {"apiVersion": "v1", "kind": "Pod"}
            name = manifests.describe(manifest)
        workloads = workloads_in(manifest, self._policy.gpus_per_node)
        if workloads == [] or (workloads is None and holds_containers(manifest)):
            message = "its Pods cannot be explained, as this kind or layout is unknown; the webhook still handles them"
            self._found(Finding("warning", "UnknownKind", name, message, "explain a Pod that it has made"))
        for workload in workloads or ():
            await self._explain_workload(name, namespace, workload, with_diff)

    async def _explain_workload(self, name: str, namespace: str, workload: Workload, with_diff: bool) -> None:
        pod = manifests.view(workload.pod, Pod, "its Pod template")
        if not pod.spec.containers:
            raise Error("its Pod template has no containers")
        decision = await consult(self._source, pod, namespace, self._policy)
        claims = await self._source.claims(namespace, pod)
        gpus = 0 if decision.reason is Reason.INVALID_POD else gpu_use(pod, claims, self._policy).count
        domain = decision.domain.name if decision.domain else None
        from_gang = domain and not domain.startswith((domains.DEFAULT.name, "nvl-group-", "nvl-index-"))
        note = workload.domain_note if from_gang else None
        lines = diff(workload.pod, decision.patch) if with_diff else None
        self._result.workloads.append(
            Explained(
                name,
                workload.role,
                namespace,
                gpus,
                _outcome(decision),
                decision.reason,
                domain,
                note or None,
                decision.patch,
                lines,
            )
        )

        subject = f"{name} ({workload.role})" if workload.role else name
        severity: Severity = "info" if workload.hypothetical else "warning"
        of_config = {notice for _, notice in (await self._source.config(namespace)).warnings}
        if decision.denial and decision.reason is not Reason.INVALID_CONFIG:  # that one is said once, for its namespace
            self._found(from_notice("error", subject, decision.denial))
        for notice in (
            *(each for each in decision.warnings if each not in of_config),
            *mistakes.misplaced_annotations(workload, pod),
            *mistakes.lost_nvlink(workload, pod, gpus, decision, self._mnnvl_maps),
        ):
            self._found(from_notice(severity, subject, notice))
        if domain and pod.metadata.annotation(names.GROVE_GROUP_ANNOTATION):
            message = "it asks Grove for a channel; where Grove provides one, the webhook leaves the Pod alone"
            self._found(Finding("info", "GroveChannel", subject, message, "none is needed"))

    def _found(self, finding: Finding) -> None:
        self._result.findings.append(finding)


_CLAIM_KINDS = {CLAIM_TEMPLATES: "ResourceClaimTemplate", CLAIMS: "ResourceClaim", COMPUTE_DOMAINS: "ComputeDomain"}


def _outcome(decision: Decision) -> str:
    return "denied" if decision.denial else "patched" if decision.patch else "unchanged"


def _field(manifest: Manifest, section: str, key: str) -> str:
    holder = manifest.get(section)
    return str(holder.get(key) or "") if isinstance(holder, dict) else ""
