"""A control plane with four real nodes in two cliques, and what a test can see of a Pod's IMEX there."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from tests.harness.client import Client
from tests.harness.cluster import Cluster
from tests.harness.control_plane import CONTROLLERS, ControlPlane
from tests.harness.nodes import network
from tests.harness.nodes.driver import CLIQUE_LABEL, DOMAIN_LABEL, Driver, is_ready
from tests.harness.nodes.node import Node
from tests.harness.waiting import until

CLIQUES = ("00000000-0000-0000-0000-000000000001.1", "00000000-0000-0000-0000-000000000002.1")
STEADY_LABEL = "test/steady"
STEADY = {STEADY_LABEL: "true"}
"""The label of one node in each clique. Our own Pods run there, so a test may stop the kubelet of the other."""
NODE_CONTROLLERS = "daemonset,endpointslice,nodelifecycle,resourcequota,root-ca-certificate-publisher-controller"


@contextlib.contextmanager
def running_nodes():
    network.create()
    plane = ControlPlane(
        port=443,
        hosts=[network.API_SERVICE],
        controllers=f"{CONTROLLERS},{NODE_CONTROLLERS}",
        apiserver_flags=[
            "--bind-address=0.0.0.0",
            f"--service-cluster-ip-range={network.SERVICES}",
            "--enable-aggregator-routing",
            "--kubelet-preferred-address-types=InternalIP",
        ],
        manager_flags=["--node-monitor-grace-period=15s", "--node-monitor-period=1s"],
    )
    with plane, plane.client() as http, contextlib.ExitStack() as stack:
        cluster = NodeCluster(plane, Client(http))
        cluster.install_nvidia_api()
        cluster.driver = Driver(cluster.kube)
        stack.callback(cluster.driver.stop)
        for clique in CLIQUES:
            for labels in (STEADY, {}):
                node = Node(len(cluster.nodes) + 1, {CLIQUE_LABEL: clique, **labels}, cluster.driver)
                cluster.nodes[node.name] = stack.enter_context(node.started(plane))
        with ThreadPoolExecutor() as together:
            list(together.map(Node.join, cluster.nodes.values()))
        yield cluster


class NodeCluster(Cluster):
    def __init__(self, plane, kube):
        super().__init__(plane, kube)
        self.nodes = {}

    def node_of(self, pod):
        return self.nodes[pod["spec"]["nodeName"]]

    def prepared_domain(self, pod):
        """The uid of the domain whose channel the kubelet has prepared for this Pod's container, or None.

        containerd 1.6 ignores the CDI device that the kubelet then passes it, so the container itself shows nothing.
        """
        (container,) = pod["spec"]["containers"]
        listed = {each["name"] for each in container["resources"].get("claims", [])}
        prepared = dict(self.node_of(pod).plugin.channel)
        for each in [*pod["spec"].get("resourceClaims", []), *pod["status"].get("resourceClaimStatuses", [])]:
            if each["name"] in listed and "resourceClaimName" in each:
                claim = self.kube.get("resourceclaims", pod["metadata"]["namespace"], each["resourceClaimName"])
                if claim and claim["metadata"]["uid"] in prepared:
                    return prepared[claim["metadata"]["uid"]]
        return None

    def entries(self, domain_uid):
        """The status of each node that a domain lists."""
        (domain,) = [each for each in self.kube.list("computedomains") if each["metadata"]["uid"] == domain_uid]
        return {each["name"]: each["status"] for each in domain.get("status", {}).get("nodes", [])}

    def imex_of(self, pod):
        """The uid of the domain in which the Pod has IMEX, or None if a link of the chain is missing."""
        if not is_ready(pod) or "deletionTimestamp" in pod["metadata"]:
            return None
        node, uid = self.node_of(pod), self.prepared_domain(pod)
        joined = uid and node.labels().get(DOMAIN_LABEL) == uid and self.entries(uid).get(node.name) == "Ready"
        return uid if joined else None

    def with_imex(self, namespace, count):
        """Wait until the namespace has exactly this many Pods, each with IMEX, and return them."""

        def settled():
            pods = namespace.pods()
            return len(pods) == count and all(map(self.imex_of, pods)) and pods

        return until(settled, f"{count} Pod(s) with IMEX", 120)

    def clear(self, namespace):
        """Delete a namespace, and wait until the kubelets have given back all that its Pods had on the nodes."""
        self.kube.delete("namespaces", None, namespace.name)
        for plural in ("deployments", "replicasets", "statefulsets", "jobs", "pods"):
            self.kube.delete(plural, namespace.name)
        until(lambda: not namespace.pods(), f"the Pods of {namespace.name} to end", 120)

    def wait_until_idle(self):
        def idle():
            busy = any(node.plugin.channel or DOMAIN_LABEL in node.labels() for node in self.nodes.values())
            daemons = self.kube.list("pods", labelSelector=DOMAIN_LABEL)
            claims = [each for each in self.kube.list("resourceclaims") if "allocation" in each["status"]]
            return not (busy or daemons or claims)

        until(idle, "the nodes to have no channel in use, no domain's label and no daemon")

    def describe(self):
        """What helps to understand a failed test."""
        commands = ["get pods -A -o wide", "get nodes --show-labels", "get events -A --field-selector=type=Warning"]
        listings = [self.run("kubectl", *each.split(), check=False).stdout[-6000:] for each in commands]
        plugins = [f"{name}: {node.plugin.channel or node.plugin.obstacle}" for name, node in self.nodes.items()]
        return "\n".join([*listings, *plugins])
