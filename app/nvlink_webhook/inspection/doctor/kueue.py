"""Whether Kueue admits Pods that have our claim.

Kueue builds the Workload of a plain Pod, a Pod group or a Deployment from the Pod as we patched it, and admits none
with a device class that it has no quota for. Other Workloads are built from a template, which we never change.
"""

import re
from collections.abc import AsyncIterator, Iterable

from nvlink_webhook.inspection.doctor import kueue_settings
from nvlink_webhook.inspection.doctor._case import Case
from nvlink_webhook.inspection.reading import ReportReader
from nvlink_webhook.kube._api import Api, ignoring
from nvlink_webhook.kube.resources import DEPLOYMENTS, KUEUE_WORKLOADS, LOCAL_QUEUES, Selection
from nvlink_webhook.model import domains
from nvlink_webhook.model._findings import Finding
from nvlink_webhook.model._programs import Deployment
from nvlink_webhook.model._text import some
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.objects import Object, View
from nvlink_webhook.model.pod import Pod, PodSpec
from nvlink_webhook.model.scheduling import Condition
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.workloads.operators import kueue

_ABOUT_CLAIMS = re.compile(r"DRA|[rR]esource ?[cC]laim|DeviceClass")
_LACKING = re.compile(r"resource (\S+) unavailable in ClusterQueue|quota for (\S+) in flavor")


class _LocalQueueSpec(View, frozen=True):
    cluster_queue: str = ""


class _LocalQueue(View, frozen=True):
    spec: _LocalQueueSpec = _LocalQueueSpec()


class _Template(View, frozen=True):
    spec: PodSpec = PodSpec()


class _PodSet(View, frozen=True):
    template: _Template = _Template()


class _WorkloadSpec(View, frozen=True):
    pod_sets: tuple[_PodSet, ...] = ()
    queue_name: str = ""


class _WorkloadStatus(View, frozen=True):
    conditions: tuple[Condition, ...] = ()


class KueueWorkload(Object, frozen=True):
    spec: _WorkloadSpec = _WorkloadSpec()
    status: _WorkloadStatus = _WorkloadStatus()

    @property
    def is_finished(self) -> bool:
        return any((each.type, each.status) == ("Finished", "True") for each in self.status.conditions)

    @property
    def refusal(self) -> str:
        """Why Kueue has reserved no quota for it. Empty if it has, or has not said."""
        unreserved = (each for each in self.status.conditions if (each.type, each.status) == ("QuotaReserved", "False"))
        return "" if self.is_finished else next((each.message for each in unreserved), "")

    @property
    def has_our_claim(self) -> bool:
        claims = (claim for each in self.spec.pod_sets for claim in each.template.spec.resource_claims or ())
        return any(domains.for_template(claim.resource_claim_template_name) for claim in claims)

    @property
    def is_refused_for_our_claim(self) -> bool:
        """Whether Kueue refuses it because of our claim.

        Kueue names a resource that it lacks. One that no container requests stands for a claim.
        """
        specs = [each.template.spec for each in self.spec.pod_sets]
        containers = (each for spec in specs for each in (*(spec.containers or ()), *(spec.init_containers or ())))
        requested = {"pods"}.union(*(each.resources.requests or () for each in containers if each.resources))
        lacking = {unknown or short for unknown, short in _LACKING.findall(self.refusal)}
        return self.has_our_claim and bool(lacking - requested or _ABOUT_CLAIMS.search(self.refusal))

    def holds(self, pod: Pod) -> bool:
        owners = {owner.uid for owner in self.metadata.owner_references or ()}
        return pod.metadata.uid in owners or self.metadata.name in kueue.workload_names(pod.metadata)


async def behind_kueues_gate(api: Api, case: Case) -> Finding | None:
    if not (kueue.GATES.intersection(case.member.other_gates) and await api.served_version(KUEUE_WORKLOADS)):
        return None
    workloads = await case.snapshot.read_if_allowed(
        api, Selection(KUEUE_WORKLOADS, case.member.namespace), KueueWorkload
    )
    workload = next((each for each in workloads if each.holds(case.pod) and not each.is_finished), None)
    if workload:
        name = workload.metadata.name
        if cause := workload.refusal if workload.is_refused_for_our_claim else await _by_settings(api, workload, case):
            message = f"Kueue does not admit its Workload {name}, because of our channel claim: {cause}"
            return case.say(Code.KUEUE_REFUSES_CHANNEL, message, f"{kueue.TO_ADMIT}; then create the Pod again")
        if workload.refusal:
            message = f"it waits for Kueue to admit its Workload {name}: {workload.refusal}"
            return case.say(Code.OTHER_GATE, message, "wait, or ask for more quota")
    if not (workload.has_our_claim if workload else case.channels):
        return None
    message = "it waits for Kueue, and no Workload that you may read says whether our channel claim is the cause"
    return case.say(Code.CAUSE_UNKNOWN, message, f"if this lasts, {kueue.TO_ADMIT}")


async def _by_settings(api: Api, workload: KueueWorkload, case: Case) -> str | None:
    """The fault in Kueue's settings that keeps the Workload out, if we can find one.

    Kueue does not always say why it passes a Workload over, such as when its queue has no quota for the channel.
    """
    with ignoring(403):
        if workload.has_our_claim and await api.served_version(LOCAL_QUEUES):
            local = await api.get(LOCAL_QUEUES, _LocalQueue, case.member.namespace, workload.spec.queue_name)
            deployments = await ReportReader().items(api, Selection(DEPLOYMENTS), Deployment)
            for fault in await kueue_settings.faults(api, deployments, case.policy) or ():
                if fault.queue in (None, local and local.spec.cluster_queue):
                    return fault.cause
    return None


def packed_by_kueue(case: Case, held: str) -> Finding | None:
    """A finding if Kueue has pinned the Pod to a node with room but no free channel. `held` names node and holder."""
    if not kueue.chose_the_node(case.pod):
        return None
    message = f"Kueue does not count IMEX channels, and has pinned it to a node whose only one is held: {held}"
    return case.say(Code.KUEUE_PACKS_PODS, f"{message}; it holds its quota meanwhile", kueue.AGAINST_PACKING)


async def kueue_findings(api: Api, deployments: Iterable[Deployment], policy: Policy) -> AsyncIterator[Finding]:
    """Whether Kueue refuses our claims, or is going to, as findings. The cluster must serve Kueue's API."""
    workloads = await ReportReader().items(api, Selection(KUEUE_WORKLOADS), KueueWorkload)
    if refused := [each for each in workloads if each.is_refused_for_our_claim]:
        found = some([f"{each.metadata.namespace}/{each.metadata.name}" for each in refused], 5)
        message = f"Kueue does not admit {found}, because of our channel claim: {refused[0].refusal}"
        yield Finding("error", Code.KUEUE_REFUSES_CHANNEL, "Workloads", message, kueue.TO_ADMIT)
    elif (faults := await kueue_settings.faults(api, deployments, policy)) is None:
        message = "its configuration was not found or not understood, so we cannot tell whether it admits our claims"
        yield Finding("info", Code.CHECK_SKIPPED, "Kueue", message, f"if it manages plain Pods, {kueue.TO_ADMIT}")
    else:
        for fault in faults:
            message = f"{fault.cause}, so it will admit none of the plain Pods, Pod groups or Deployments that we patch"
            subject = f"ClusterQueue/{fault.queue}" if fault.queue else "Kueue"
            yield Finding("warning", Code.KUEUE_REFUSES_CHANNEL, subject, message, kueue.TO_ADMIT)
