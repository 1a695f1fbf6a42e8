"""The two things that cannot run here: NVIDIA's controller, and the nodes' side (kubelet and its DRA plugin)."""

import json
import threading
import traceback
from collections import defaultdict

import httpx

from tests.harness import objects
from tests.harness.client import Refused

DOMAIN_KEY = "resource.nvidia.com/computeDomain"
CLIQUE = "nvidia.com/gpu.clique"


class Double:
    """Calls `sync` for each version of each object, and starts over with all of them after any failure."""

    plural = None

    def __init__(self, kube):
        self.kube = kube
        self.crashes = []
        self._paused = False
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def stop(self):
        self._stopped.set()

    def pause(self):
        with self._lock:
            self._paused = True

    def resume(self):
        with self._lock:
            was_paused, self._paused = self._paused, False
        if was_paused:
            for each in self.kube.list(self.plural):
                self._handle("MODIFIED", each)

    def _handle(self, kind, each):
        with self._lock:
            try:
                if not self._paused and not self._stopped.is_set():
                    self.sync(kind, each)
            except Refused as refusal:
                if refusal.status not in (403, 404, 409):  # a terminating namespace, or a newer version to come
                    raise

    def _run(self):
        while not self._stopped.wait(0.1):
            try:
                query = {"watch": "true", "resourceVersion": "0"}
                with self.kube.http.stream("GET", self.kube.path(self.plural), params=query) as stream:
                    for line in stream.iter_lines() if stream.is_success else ():
                        event = json.loads(line)
                        if event["type"] != "ERROR":
                            self._handle(event["type"], event["object"])
            except (httpx.HTTPError, Refused):
                continue
            except Exception:
                if not self._stopped.is_set():
                    self.crashes.append(traceback.format_exc())


class NodeWatch(Double):
    """Tells `on_change` the uid of each domain that a Node joins or leaves, or in which its clique changes."""

    plural = "nodes"

    def __init__(self, kube, on_change):
        self._on_change = on_change
        self._seen = {}
        super().__init__(kube)

    def sync(self, kind, node):
        name, labels = node["metadata"]["name"], node["metadata"].get("labels", {})
        before = self._seen.get(name, (None, None))
        now = (None if kind == "DELETED" else labels.get(DOMAIN_KEY), labels.get(CLIQUE))
        if now != before:
            for uid in {before[0], now[0]} - {None}:
                self._on_change(uid)
            self._seen[name] = now


class Driver(Double):
    """Adds its finalizer, makes the template, and keeps the domain's status.

    On deletion it tears down at once, whoever uses the domain.
    """

    plural = "computedomains"

    def __init__(self, kube):
        self._domains = {}
        self._not_ready = set()
        super().__init__(kube)
        self._nodes = NodeWatch(kube, self._look_again)
        self._nodes.crashes = self.crashes

    def stop(self):
        super().stop()
        self._nodes.stop()

    def set_ready(self, namespace, name, ready):
        """With False, report this domain and all its nodes as NotReady, until it is called with True."""
        domain = self.kube.get(self.plural, namespace, name)
        (self._not_ready.discard if ready else self._not_ready.add)(domain["metadata"]["uid"])
        self._look_again(domain["metadata"]["uid"])

    def _look_again(self, uid):
        if (where := self._domains.get(uid)) and (domain := self.kube.get(self.plural, *where)):
            self._handle("MODIFIED", domain)

    def sync(self, kind, domain):
        metadata = domain["metadata"]
        namespace, name, uid = metadata["namespace"], metadata["name"], metadata["uid"]
        template = domain["spec"]["channel"]["resourceClaimTemplate"]["name"]
        finalizers = metadata.get("finalizers", [])

        def set_finalizers(value):
            patch = {"metadata": {"finalizers": value, "resourceVersion": metadata["resourceVersion"]}}
            self.kube.patch(self.plural, namespace, name, patch)

        if kind == "DELETED":
            self._domains.pop(uid, None)
            return
        self._domains[uid] = namespace, name
        if "deletionTimestamp" in metadata:
            if DOMAIN_KEY in finalizers:
                for each in self.kube.list("resourceclaimtemplates", namespace, labelSelector=f"{DOMAIN_KEY}={uid}"):
                    self.kube.delete("resourceclaimtemplates", namespace, each["metadata"]["name"])
                for node in self.kube.list("nodes", labelSelector=f"{DOMAIN_KEY}={uid}"):
                    label_node(self.kube, node["metadata"]["name"], None)
                set_finalizers([each for each in finalizers if each != DOMAIN_KEY])
        elif DOMAIN_KEY not in finalizers:
            set_finalizers([*finalizers, DOMAIN_KEY])
        elif (self.kube.get(self.plural, namespace, name) or {}).get("metadata") == metadata:
            self._write_status(domain)
            self.kube.create("resourceclaimtemplates", namespace, objects.channel_template(template, uid))

    def _write_status(self, domain):
        """A domain's nodes are those that carry its label. With `numNodes: 0` it is ready before it has any."""
        metadata = domain["metadata"]
        state = "NotReady" if metadata["uid"] in self._not_ready else "Ready"
        members = self.kube.list("nodes", labelSelector=f"{DOMAIN_KEY}={metadata['uid']}")
        nodes = [
            {"name": each["metadata"]["name"], "cliqueID": each["metadata"]["labels"].get(CLIQUE, ""), "status": state}
            for each in members
        ]
        written = domain.get("status", {})
        if (written.get("status"), written.get("nodes", [])) != (state, nodes):
            status = {"status": state, "nodes": nodes or None}
            patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status}
            self.kube.patch(self.plural, metadata["namespace"], f"{metadata['name']}/status", patch)


class Kubelet(Double):
    """Starts bound Pods, labelling the Node for a channel's domain, and ends terminating ones.

    As a real kubelet does, it gives a deleted Pod a terminal phase before it lets the Pod go.
    """

    plural = "pods"

    def __init__(self, kube):
        self._channels = defaultdict(set)
        super().__init__(kube)

    def sync(self, kind, pod):
        metadata, node = pod["metadata"], pod["spec"].get("nodeName")
        if not node:
            return
        leaving = "deletionTimestamp" in metadata and objects.LINGER not in metadata.get("annotations", {})
        if kind == "DELETED" or pod["status"]["phase"] in ("Succeeded", "Failed"):
            users = self._channels[node]
            if users == {metadata["uid"]}:
                label_node(self.kube, node, None)
            users.discard(metadata["uid"])
            if leaving and kind != "DELETED":
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
                self.kube.delete("pods", metadata["namespace"], metadata["name"], **options)
        elif leaving:
            self._set_phase(pod, "Failed", ready="False")
        elif pod["status"]["phase"] == "Pending" and self._prepare(pod, node):
            self._set_phase(pod, "Running", ready="True")

    def _set_phase(self, pod, phase, ready):
        metadata = pod["metadata"]
        status = {"phase": phase, "conditions": [{"type": "Ready", "status": ready}]}
        patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status}
        self.kube.patch("pods", metadata["namespace"], f"{metadata['name']}/status", patch)

    def _prepare(self, pod, node):
        """False where a claim names a domain that no longer exists."""
        namespace = pod["metadata"]["namespace"]
        claims = [*pod["spec"].get("resourceClaims", []), *pod["status"].get("resourceClaimStatuses", [])]
        for name in filter(None, (each.get("resourceClaimName") for each in claims)):
            claim = self.kube.get("resourceclaims", namespace, name)
            for config in claim["spec"]["devices"].get("config", []) if claim else []:
                uid = config["opaque"]["parameters"]["domainID"]
                if all(each["metadata"]["uid"] != uid for each in self.kube.list("computedomains", namespace)):
                    return False
                label_node(self.kube, node, uid)
                self._channels[node].add(pod["metadata"]["uid"])
        return True


def label_node(kube, node, domain_uid):
    kube.patch("nodes", None, node, {"metadata": {"labels": {DOMAIN_KEY: domain_uid}}})
