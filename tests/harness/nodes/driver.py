"""A double of NVIDIA's controller that runs a real DaemonSet for each domain, with NVIDIA's names and labels.

The daemons only pause. The controller keeps the entries in `status.nodes` that real daemons would write.
"""

import contextlib
import itertools
import threading

from hack.nodes.images import PAUSE
from tests.harness import objects
from tests.harness.client import Refused, checked
from tests.harness.doubles import Double

NAMESPACE = "nvidia-dra-driver-gpu"
DOMAIN_LABEL = "resource.nvidia.com/computeDomain"
"""The label of a domain's nodes, templates, DaemonSet and daemons, and also the finalizer of the domain."""
CLIQUE_LABEL = "nvidia.com/gpu.clique"
DAEMON_CLASS = "compute-domain-daemon.nvidia.com"
DAEMON_SETS = f"/apis/apps/v1/namespaces/{NAMESPACE}/daemonsets"
CONTROLLER = f"{NAMESPACE}-controller"


def daemon_set_name(domain_uid):
    return f"computedomain-daemon-{domain_uid}"


def is_ready(pod_or_node):
    conditions = pod_or_node["status"].get("conditions", [])
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


class Driver(Double):
    """Makes each domain's template and DaemonSet, and keeps its status. On deletion it tears down at once."""

    plural = "computedomains"

    def __init__(self, kube):
        self.host_managed = False
        self._writing = threading.Lock()
        _install(kube)
        super().__init__(kube)
        self._daemons = _DaemonWatch(kube, self._write_status)
        self._daemons.crashes = self.crashes

    def stop(self):
        super().stop()
        self._daemons.stop()

    def daemons(self, domain_uid):
        return self.kube.list("pods", NAMESPACE, labelSelector=f"{DOMAIN_LABEL}={domain_uid}")

    @contextlib.contextmanager
    def managed_by_the_host(self):
        """The mode in which each node runs IMEX itself, so that there is no label, daemon or list of nodes."""
        self._set_mode(host_managed=True)
        try:
            yield
        finally:
            self._set_mode(host_managed=False)

    def _set_mode(self, host_managed):
        self.host_managed = host_managed
        self.kube.replace("deployments", NAMESPACE, _controller(host_managed))

    def sync(self, kind, seen):
        namespace, name, uid = (seen["metadata"][key] for key in ("namespace", "name", "uid"))
        domain = self.kube.get(self.plural, namespace, name)
        if kind == "DELETED" or not domain or domain["metadata"] != seen["metadata"]:
            return
        finalizers = domain["metadata"].get("finalizers", [])
        if "deletionTimestamp" in domain["metadata"]:
            if DOMAIN_LABEL in finalizers:
                self._tear_down(namespace, uid)
                self._patch(domain, metadata={"finalizers": [each for each in finalizers if each != DOMAIN_LABEL]})
        elif DOMAIN_LABEL not in finalizers:
            self._patch(domain, metadata={"finalizers": [*finalizers, DOMAIN_LABEL]})
        else:
            if not self.host_managed:
                self._ensure(self.kube.path("resourceclaimtemplates", NAMESPACE), _daemon_template(uid))
                self._ensure(DAEMON_SETS, _daemon_set(uid))
            template = objects.channel_template(domain["spec"]["channel"]["resourceClaimTemplate"]["name"], uid)
            self._ensure(self.kube.path("resourceclaimtemplates", namespace), template)
            self._write_status(uid)

    def _ensure(self, path, body):
        if (response := self.kube.http.post(path, json=body)).status_code != 409:
            checked(response)

    def _patch(self, domain, subresource="", metadata=None, **fields):
        now = domain["metadata"]
        patch = {"metadata": {"resourceVersion": now["resourceVersion"], **(metadata or {})}, **fields}
        self.kube.patch(self.plural, now["namespace"], now["name"] + subresource, patch)

    def _tear_down(self, namespace, uid):
        selector = f"{DOMAIN_LABEL}={uid}"
        templates = (self.kube.path("resourceclaimtemplates", each) for each in (namespace, NAMESPACE))
        for path in (DAEMON_SETS, *templates):
            checked(self.kube.http.delete(path, params={"labelSelector": selector}))
        for node in self.kube.list("nodes", labelSelector=selector):
            self.kube.patch("nodes", None, node["metadata"]["name"], {"metadata": {"labels": {DOMAIN_LABEL: None}}})

    def _write_status(self, uid):
        """With `numNodes: 0` a domain is ready unless a listed node is not. After a conflict, `sync` runs again."""
        with self._writing, contextlib.suppress(Refused):
            for domain in (each for each in self.kube.list(self.plural) if each["metadata"]["uid"] == uid):
                written = domain.get("status", {})
                entries = self._entries(uid, written.get("nodes", []))
                ready = [each for each in entries if each["status"] == "Ready"]
                state = "Ready" if len(ready) >= max(len(entries), domain["spec"]["numNodes"]) else "NotReady"
                if (written.get("status"), written.get("nodes", [])) != (state, entries):
                    self._patch(domain, "/status", status={"status": state, "nodes": entries or None})

    def _entries(self, uid, before):
        """One entry for each node on which a daemon runs. A node keeps its index, which is unique in its clique."""
        running = {
            pod["spec"]["nodeName"]: pod
            for pod in self.daemons(uid)
            if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
        }
        entries = {each["name"]: each for each in before if each["name"] in running}
        for node, pod in sorted(running.items()):
            if node not in entries:
                clique = self.kube.get("nodes", None, node)["metadata"]["labels"][CLIQUE_LABEL]
                taken = {each["index"] for each in entries.values() if each["cliqueID"] == clique}
                index = next(number for number in itertools.count() if number not in taken)
                entries[node] = {"name": node, "cliqueID": clique, "index": index}
            state = "Ready" if is_ready(pod) else "NotReady"
            entries[node] = entries[node] | {"ipAddress": pod["status"].get("podIP", ""), "status": state}
        return list(entries.values())


class _DaemonWatch(Double):
    """Tells `on_change` the uid of the domain whose daemon has changed."""

    plural = "pods"

    def __init__(self, kube, on_change):
        self._on_change = on_change
        super().__init__(kube)

    def sync(self, _kind, pod):
        if uid := pod["metadata"].get("labels", {}).get(DOMAIN_LABEL):
            self._on_change(uid)


def _install(kube):
    """The driver's namespace and Deployment, and a DeviceClass for each of a node's two devices."""
    kube.create("namespaces", None, {"metadata": {"name": NAMESPACE}})
    kube.create("deployments", NAMESPACE, _controller(host_managed=False))
    for name, kind in [(objects.CHANNEL_CLASS, "channel"), (DAEMON_CLASS, "daemon")]:
        driver = objects.CHANNEL_DRIVER
        rule = f"device.driver == '{driver}' && device.attributes['{driver}'].type == '{kind}'"
        spec = {"selectors": [{"cel": {"expression": rule}}]}
        kube.delete("deviceclasses", None, name)
        kube.create("deviceclasses", None, {"metadata": {"name": name}, "spec": spec})


def _controller(host_managed):
    """The Deployment from which a report learns the driver's version and mode. It has no Pods: we do their work."""
    mode = {"IMEX_MODE": "hostManaged", "FEATURE_GATES": "HostManagedIMEXDaemon=true"} if host_managed else {}
    container = {
        "name": "compute-domain",
        "image": "registry.example/dra-driver:v0.5.0",
        "command": ["compute-domain-controller"],
        "env": [{"name": name, "value": value} for name, value in mode.items()],
    }
    return objects.workload("Deployment", CONTROLLER, 0, containers=[container])


def _daemon_template(uid):
    parameters = {"apiVersion": "resource.nvidia.com/v1beta1", "kind": "ComputeDomainDaemonConfig", "domainID": uid}
    config = [{"requests": ["daemon"], "opaque": {"driver": objects.CHANNEL_DRIVER, "parameters": parameters}}]
    template = objects.claim_template(daemon_set_name(uid), objects.request(DAEMON_CLASS, "daemon"), config=config)
    template["metadata"]["labels"] = {DOMAIN_LABEL: uid}
    return template


def _daemon_set(uid):
    labels, name = {DOMAIN_LABEL: uid}, "compute-domain-daemon"
    pod = {
        "nodeSelector": labels,
        "tolerations": [{"operator": "Exists"}],
        "resourceClaims": [{"name": name, "resourceClaimTemplateName": daemon_set_name(uid)}],
        "containers": [{"name": name, "image": PAUSE, "resources": {"claims": [{"name": name}]}}],
    }
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return {"metadata": {"name": daemon_set_name(uid), "labels": labels}, "spec": spec}
