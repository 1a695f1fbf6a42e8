"""The two things that cannot run here: NVIDIA's controller, and the nodes' side (kubelet and its DRA plugin)."""

import json
import threading
import traceback

import httpx

from tests.harness import objects
from tests.harness.client import Refused

DOMAIN_KEY = "resource.nvidia.com/computeDomain"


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


class Driver(Double):
    """Adds its finalizer and makes the template. On deletion it tears down at once, whoever uses the domain."""

    plural = "computedomains"

    def sync(self, kind, domain):
        metadata = domain["metadata"]
        namespace, name, uid = metadata["namespace"], metadata["name"], metadata["uid"]
        template = domain["spec"]["channel"]["resourceClaimTemplate"]["name"]
        finalizers = metadata.get("finalizers", [])

        def set_finalizers(value):
            patch = {"metadata": {"finalizers": value, "resourceVersion": metadata["resourceVersion"]}}
            self.kube.patch(self.plural, namespace, name, patch)

        if kind == "DELETED":
            return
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
            self.kube.create("resourceclaimtemplates", namespace, objects.channel_template(template, uid))


class Kubelet(Double):
    """Starts bound Pods, labelling the Node for a channel's domain, and ends terminating ones."""

    plural = "pods"

    def __init__(self, kube):
        self._channels = {}
        super().__init__(kube)

    def sync(self, kind, pod):
        metadata, node = pod["metadata"], pod["spec"].get("nodeName")
        if not node:
            return
        leaving = "deletionTimestamp" in metadata and objects.LINGER not in metadata.get("annotations", {})
        if kind == "DELETED" or leaving or pod["status"]["phase"] in ("Succeeded", "Failed"):
            if self._channels.get(node) == metadata["uid"]:
                label_node(self.kube, node, None)
                del self._channels[node]
            if leaving and kind != "DELETED":
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
                self.kube.delete("pods", metadata["namespace"], metadata["name"], **options)
        elif pod["status"]["phase"] == "Pending" and self._prepare(pod, node):
            status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
            patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status}
            self.kube.patch("pods", metadata["namespace"], f"{metadata['name']}/status", patch)

    def _prepare(self, pod, node):
        """False where a claim names a domain that no longer exists."""
        namespace = pod["metadata"]["namespace"]
        for status in pod["status"].get("resourceClaimStatuses", []):
            claim = self.kube.get("resourceclaims", namespace, status["resourceClaimName"])
            for config in claim["spec"]["devices"].get("config", []) if claim else []:
                uid = config["opaque"]["parameters"]["domainID"]
                if all(each["metadata"]["uid"] != uid for each in self.kube.list("computedomains", namespace)):
                    return False
                label_node(self.kube, node, uid)
                self._channels[node] = pod["metadata"]["uid"]
        return True


def label_node(kube, node, domain_uid):
    kube.patch("nodes", None, node, {"metadata": {"labels": {DOMAIN_KEY: domain_uid}}})
