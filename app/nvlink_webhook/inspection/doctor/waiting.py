"""Why a Pod that is not behind our gate is Pending."""

from collections.abc import Container

from msgspec.structs import replace

from nvlink_webhook.inspection.doctor import affinity
from nvlink_webhook.inspection.doctor.case import Case
from nvlink_webhook.inspection.findings import Finding
from nvlink_webhook.inspection.views import Event
from nvlink_webhook.kube.resources import CLAIM_TEMPLATES, COMPUTE_DOMAINS, Resource
from nvlink_webhook.model import domains, names
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.notices import some
from nvlink_webhook.placement.capacity import NodeUse, gpu_nodes
from nvlink_webhook.placement.matching import may_use
from nvlink_webhook.placement.room import Room
from nvlink_webhook.policy import groups
from nvlink_webhook.policy.gpus import gpu_use


class Obstacles:
    """Checks a Pod's claims, then its scheduling, then its start on the node, and stops at the first obstacle."""

    def __init__(self, case: Case) -> None:
        self.case, self._say = case, case.say
        self.pod, self.scheduling, self.snapshot, self.policy = case.pod, case.scheduling, case.snapshot, case.policy
        self.contents, self.claims, self.channels = case.contents, case.claims, case.channels

    def first(self, unprepared: list[Event]) -> Finding:
        """`unprepared` holds the kubelet's Events about claims that it could not prepare."""
        return self.in_claims() or self._placement() or self._preparation(unprepared) or self._not_nvlink()

    def in_claims(self) -> Finding | None:
        if len(self.channels) > 1:
            remedy = f"keep one; to do without ours, annotate it {names.GROUP_ANNOTATION}: none"
            return self._say(Code.TWO_CHANNELS, "it claims two IMEX channels, and a node has one", remedy)
        made = {
            each.name: each.resource_claim_name
            for each in (self.pod.status and self.pod.status.resource_claim_statuses) or ()
        }
        live = {each.metadata.uid for each in self.contents.domains if not each.metadata.deletion_timestamp}
        for claim in self.pod.spec.resource_claims or ():
            template = claim.resource_claim_template_name
            if template and claim.name not in made and self._lacks(CLAIM_TEMPLATES, template, self.contents.templates):
                return self._template_missing(template)
            devices = self.contents.claims.get(claim.resource_claim_name or made.get(claim.name) or "")
            if devices and devices.domain_uid and self._lacks(COMPUTE_DOMAINS, devices.domain_uid, live):
                message = f"its claim belongs to ComputeDomain uid {devices.domain_uid}, which was deleted or replaced"
                return self._say(Code.STALE_CLAIM, message, "delete the Pod, so that its replacement gets a new claim")
        return None

    def _lacks(self, resource: Resource, key: str, found: Container[str]) -> bool:
        """Whether `key` is known to be missing. If the user may not list the resource, we cannot know."""
        return key not in found and resource not in self.snapshot.unreadable

    def _template_missing(self, template: str) -> Finding:
        message = f"its ResourceClaimTemplate {template} does not exist"
        if domain := next((each for each in self.contents.domains if each.template == template), None):
            remedy = (
                f"NVIDIA's controller has yet to make it for ComputeDomain {domain.metadata.name}: check that it runs"
            )
        elif COMPUTE_DOMAINS in self.snapshot.unreadable:
            remedy = "read the namespace's Events, or ask an administrator whether its ComputeDomain exists"
        elif domains.for_template(template):
            remedy = "its ComputeDomain is missing too: check the reconciler with `doctor`, and the namespace's Events"
        else:
            remedy = "create it, or the ComputeDomain that names it"
        return self._say(Code.TEMPLATE_MISSING, message, remedy)

    def _placement(self) -> Finding | None:
        case = self.case
        ours = self.channels or self.pod.metadata.label(names.PARTITION_LABEL) or affinity.our_terms(case)
        if self.pod.spec.node_name or self.scheduling.spec.scheduling_gates or not ours:
            return None
        if unsatisfiable := affinity.unsatisfiable(case):
            return unsatisfiable
        if not self.snapshot.whole_cluster:
            message = "no fault shows in its claims, and you may not read the nodes"
            return self._say(Code.CHECK_SKIPPED, message, self._restart_advice() or "ask an administrator")
        if (pin := case.member.pin) and pin not in case.judging.fabric.cliques:
            message = f"its nodeSelector keeps it in clique {pin}, and no node has that label"
            remedy = "if NVIDIA's driver is restarting there, wait; otherwise restart all the Pods of its gang"
            return self._say(Code.CLIQUE_GONE, message, f"{remedy}; {case.room()}")
        need = gpu_use(self.pod, self.claims, self.policy).count
        allowed = self._nodes_but_for_its_pin()
        large = [node for node in gpu_nodes(self.snapshot, self.policy) if node.name in allowed and node.gpus >= need]
        if not (large if need else allowed):  # a Pod without GPUs fits on any node, GPU node or not
            return None
        if not (in_a_clique := [node for node in large if node.clique]):
            message = f"no node that it could use has the label {names.CLIQUE_LABEL}"
            return self._say(Code.NO_CLIQUE_LABELS, message, f"run it on NVLink nodes, or set {names.OPT_OUT_FLAG}")
        return self._room(in_a_clique, need)

    def _nodes_but_for_its_pin(self) -> set[str]:
        spec = self.scheduling.spec
        selector = {key: value for key, value in (spec.node_selector or {}).items() if key != names.CLIQUE_LABEL}
        unpinned = replace(self.scheduling, spec=replace(spec, node_selector=selector))
        return {node.metadata.name for node in self.snapshot.nodes if may_use(self.pod, unpinned, node)}

    def _room(self, nodes: list[NodeUse], need: int) -> Finding | None:
        case, pin = self.case, self.case.member.pin
        cliques = [pin] if pin else affinity.cliques_of_peers(case)
        tie = "its nodeSelector" if pin else "our required affinity"
        where = f"clique {some(cliques)}, where {tie} keeps it," if cliques else "any clique"
        otherwise = "restart it together with its peers" if cliques else "add nodes"
        remedy = f"free some there, or {otherwise}; {case.room()}"
        roomy = [node for node in nodes if node.gpus - node.used >= need and (not cliques or node.clique in cliques)]
        if not roomy:
            return self._say(Code.CLIQUE_FULL, f"no node that it may use in {where} has {need} free GPU(s)", remedy)
        if not self.channels:
            return None
        if held := self._channel(roomy):
            return held
        # A lack of CPU or memory is our affair only if the Pod would find them in another clique.
        with_room = Room(case.judging.fabric).cliques_for([case.member.needs])
        if cliques and with_room and set(cliques).isdisjoint(with_room):
            message = f"no ready node that it may use in {where} has all that it requests, such as CPU and memory"
            return self._say(Code.CLIQUE_FULL, message, remedy)
        return None

    def _preparation(self, unprepared: list[Event]) -> Finding | None:
        """Before any container starts, the driver sets up IMEX on the node. A failure shows only in an Event."""
        still_preparing = self._waiting_for() in ("", "ContainerCreating", "PodInitializing")
        if not (self.channels and unprepared and still_preparing):
            return None
        latest = max(unprepared, key=lambda event: event.metadata.creation_timestamp or "")
        message = f"{self.pod.spec.node_name} cannot prepare its claims: {latest.message}"
        remedy = "check the domain's IMEX daemon Pods and NVIDIA's DRA kubelet plugin on that node"
        return self._say(Code.CLAIM_NOT_PREPARED, message, remedy)

    def _waiting_for(self) -> str:
        states = (each.get("state", {}) for each in self.scheduling.status.container_statuses)
        return next((reason for state in states if (reason := state.get("waiting", {}).get("reason"))), "")

    def _channel(self, roomy: list[NodeUse]) -> Finding | None:
        if any(node.has_channel and not node.channel_holder for node in roomy):
            return None
        if held := [f"{node.name} by {node.channel_holder}" for node in roomy if node.channel_holder]:
            remedy = "end one of those Pods"
            if groups.held_domain(self.pod):
                remedy += f"; or, if it needs no NVLink between nodes, set {names.OPT_OUT_FLAG} and restart it"
            message = f"each node with room has its one IMEX channel held: {some(held)}"
            return self._say(Code.CHANNEL_HELD, message, self._restart_advice() or f"{remedy}; {self.case.room()}")
        message = f"the nodes with room publish no IMEX channel: {some([node.name for node in roomy])}"
        return self._say(Code.CHANNEL_DEVICE_MISSING, message, "check NVIDIA's DRA kubelet plugin on them")

    def _restart_advice(self) -> str | None:
        if self.contents.flag_uncertain or not (self.contents.config.opted_out and groups.held_domain(self.pod)):
            return None
        command = f"nvlink-webhook status -n {self.pod.metadata.namespace}"
        return f"it predates the opt-out and still claims, so restart it: `{command}` prints how"

    def _not_nvlink(self) -> Finding:
        conditions = self.scheduling.status.conditions
        cause = next((each.message for each in conditions if each.type == "PodScheduled"), "") or self._waiting_for()
        if node := self.pod.spec.node_name:
            message = f"it is bound to {node}, and nothing points to NVLink"
        else:
            message = "it is not scheduled, and the cause is not NVLink"
        message += f": {cause}" if cause else ""
        return self._say(
            Code.NOT_NVLINK, message, f"kubectl describe pod {self.pod.metadata.name} -n {self.pod.metadata.namespace}"
        )
