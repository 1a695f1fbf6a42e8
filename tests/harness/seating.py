"""A Fabric in which small Pods are admitted, released and bound, with no cluster."""

import itertools
import json
from collections import Counter
from datetime import UTC, datetime

from nvlink_webhook.fabric._claims import ClaimRecord
from nvlink_webhook.fabric._needs import CHANNEL
from nvlink_webhook.kube._api import decode
from nvlink_webhook.model import domains
from nvlink_webhook.model._full_pod import FullPod
from nvlink_webhook.placement._planner import plan_releases
from nvlink_webhook.placement._steering import Release
from nvlink_webhook.placement._timers import Timers
from nvlink_webhook.sharing._ordinals import ordinal_in_gang, seat_by_ordinal
from nvlink_webhook.sharing._rules import sharer_for
from nvlink_webhook.sharing._seating import seat
from nvlink_webhook.sharing._share_plan import SharePlan
from nvlink_webhook.sharing._shares import Sitter
from nvlink_webhook.sharing._steering import ShareAdvice, steered
from nvlink_webhook.workloads.interface import Owned
from tests.harness import objects
from tests.harness.fabrics import NAMESPACE, START, World
from tests.harness.racks import CLIQUE, GATE
from tests.harness.sharing import SEAT

GPU, HOSTNAME = "nvidia.com/gpu", "kubernetes.io/hostname"
REFUSED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
IN_A_CLIQUE = {"key": CLIQUE, "operator": "Exists"}
WAIT = 30


def _affinity(*requirements):
    terms = [{"matchExpressions": [IN_A_CLIQUE, *requirements]}]
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


class Nodes(World):
    """`Nodes(a=(4, 1))` has the nodes a0 and a1 in the clique a, with that many free GPUs."""

    def __init__(self, **cliques):
        super().__init__()
        self._numbers, self._timers, self.now = itertools.count(), Timers(), START
        for clique, free in cliques.items():
            for number, gpus in enumerate(free):
                node = f"{clique}{number}"
                self.node(node, clique, {HOSTNAME: node})
                if gpus < 4:
                    self.put(objects.pod(f"other-{node}", 4 - gpus, nodeName=node))

    def new_share(self):
        return domains.share_name(domains.DEFAULT, next(self._numbers), 0)

    def admit(self, *args, **fields):
        """Seat a Pod as the webhook does, and create it."""
        name = self.sharer(self.new_share(), *args, **fields)
        pod, sitter = self.pods[name], Sitter.of(self.fabric.member(NAMESPACE, name))
        self.remove(name)
        choice = seat(SharePlan(self.fabric, self.now), NAMESPACE, sitter, self.new_share(), 1000)
        pod["spec"]["resourceClaims"][0]["resourceClaimName"] = choice.share
        pod["metadata"]["annotations"] = pod["metadata"].get("annotations", {}) | {SEAT: f"0@{choice.clique or ''}"}
        self.put(pod)
        return name, choice

    def admit_of(self, job, size, count=None, *, intent="preferred", **fields):
        """Admit `count` more Pods, by default all, of a gang of `size` that has no ordinals and so uses the pool."""
        self.sizes[NAMESPACE, Owned("batch/v1", "jobs", job)] = size
        labels, annotations = {"batch.kubernetes.io/job-name": job}, {"nvlink-webhook.io/clique": intent}
        for _ in range(size if count is None else count):
            self.admit(labels=labels, annotations=annotations, **fields)

    def admit_indexed(self, job, size, indexes=None, *, intent="preferred", annotations=None, **fields):
        """Admit the Pods of an Indexed Job of `size` that have these indexes, by default all. Return their shares."""
        self.sizes[NAMESPACE, Owned("batch/v1", "jobs", job)] = size
        labels, annotations = (
            {"batch.kubernetes.io/job-name": job},
            {"nvlink-webhook.io/clique": intent, **(annotations or {})},
        )
        return [
            self.admit_by_ordinal(
                labels=labels,
                annotations=annotations | {"batch.kubernetes.io/job-completion-index": str(index)},
                restartPolicy="Never",
                **fields,
            )
            for index in (range(size) if indexes is None else indexes)
        ]

    def admit_by_ordinal(self, numbering=None, **fields):
        """Seat a gang's Pod as the webhook does, and create it. Return its share, or None if it is left to the pool."""
        name = self.sharer(self.new_share(), **fields)
        pod = self.pods[name]
        self.remove(name)
        full = decode(json.dumps(pod), FullPod)
        record = sharer_for(full, self.policy)
        found = seat_by_ordinal(self.fabric, record, ordinal_in_gang(full.metadata, record), domains.DEFAULT, numbering)
        if found:
            pod["spec"]["resourceClaims"][0]["resourceClaimName"] = found.share
            pod["metadata"]["annotations"] = pod["metadata"].get("annotations", {}) | {SEAT: found.ticket}
            self.put(pod)
        return found and found.share

    def sharer(self, share, gpus=1, cpu=0, owner=None, **fields):
        name = f"pod-{next(self._numbers)}"
        pod = objects.pod(
            name,
            containers=[objects.container(resources={"limits": {GPU: gpus, "cpu": cpu}})],
            resourceClaims=[{"name": "channel", "resourceClaimName": share}],
            affinity=_affinity(),
            **{"schedulingGates": [GATE], **fields},
        )
        pod["metadata"]["creationTimestamp"] = datetime.fromtimestamp(self.now, UTC).isoformat()
        if owner:
            reference = {"apiVersion": owner[0], "kind": owner[1], "name": "web", "uid": "web", "controller": True}
            pod["metadata"]["ownerReferences"] = [reference]
        self.put(pod | {"status": {}})
        return name

    def release(self, name):
        ((_, steer),) = self._apply([Release(self.fabric.member(NAMESPACE, name))])
        return steer

    def schedule(self, name, choose=min):
        """As the scheduler would. `choose` picks among the nodes that are possible."""
        fabric = self.fabric
        pod = fabric.member(NAMESPACE, name)
        tied_to = fabric.node_for(pod)
        possible = [
            host.name
            for host in fabric.hosts.values()
            if (host.name == tied_to if tied_to else fabric.resources.free(host, CHANNEL) > 0)
            if all(fabric.resources.free(host, resource) >= amount for resource, amount in pod.needs.requests)
            if Sitter.of(pod).may_use(host)
        ]
        if possible:
            self.change(name, "spec", nodeName=choose(possible))
        else:
            self.change(name, "status", **REFUSED)
        return bool(possible)

    def settle(self, seconds=0.5, choose=max):
        """Let the planner and the scheduler work, at once and again after some seconds."""
        for passed in (0, seconds):
            self.now += passed
            while self._take_a_turn(choose):
                pass

    def unbound(self):
        return [name for name, pod in self.pods.items() if "nodeName" not in pod["spec"]]

    def spread(self, job):
        """How many of the Job's Pods are bound in each clique."""
        pods = (pod for pod in self.pods.values() if job in pod["metadata"].get("labels", {}).values())
        return Counter(pod["spec"]["nodeName"][0] for pod in pods if "nodeName" in pod["spec"])

    def _take_a_turn(self, choose):
        """Whether any Pod was released or bound."""
        plan = plan_releases(self.fabric, self.sizes, self._timers, self.now, WAIT, advice=ShareAdvice)
        self._timers = plan.timers
        self._apply(plan.releases)
        released = [name for name in self.unbound() if not self.pods[name]["spec"]["schedulingGates"]]
        return sum(self.schedule(name, choose) for name in released) or plan.releases

    def _apply(self, releases):
        releases = steered(self.fabric, releases, {}, self.now, self.sizes)
        for (pod, clique), steer in releases:
            if (NAMESPACE, pod.sharing.share) not in self.fabric.claims:
                self.fabric.put_claim(NAMESPACE, pod.sharing.share, ClaimRecord((), "uid-1"))
            added = [{"key": steer.key, "operator": steer.operator, "values": steer.values}] if steer else []
            selector = self.pods[pod.name]["spec"].get("nodeSelector", {}) | ({CLIQUE: clique} if clique else {})
            self.change(pod.name, "spec", schedulingGates=[], affinity=_affinity(*added), nodeSelector=selector)
        return releases
