"""Fills a control plane with the fleet, before the product is installed."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.placement import fleet
from tests.harness import objects
from tests.harness.cluster import Cluster, Namespace
from tests.harness.doubles import label_node
from tests.harness.racks import indexed_job

GANGS_PER_NAMESPACE = 10


def populate(cluster: Cluster, nodes: int, pods: int) -> None:
    """Whole gangs hold two thirds of the nodes and their channels. The rest of the Pods have no GPUs."""
    gangs = list(fleet.running_gangs(nodes))[: pods // fleet.GANG_SIZE]
    teams = [gangs[first : first + GANGS_PER_NAMESPACE] for first in range(0, len(gangs), GANGS_PER_NAMESPACE)]
    services = cluster.namespace("services", labels={})

    def add_node(number: int) -> None:
        cluster.kube.create("nodes", None, fleet.node(number))
        cluster.publish(fleet.node_name(number), objects.CHANNEL_DRIVER, "channel", 1)

    def add_service(number: int) -> None:
        services.create(fleet.pod(f"service-{number}", 0, fleet.node_name(number % nodes)))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add_node, range(nodes)))
        list(pool.map(partial(_add_team, cluster), teams))
        list(pool.map(add_service, range(pods - len(gangs) * fleet.GANG_SIZE)))


def add_enrolled_namespace(cluster: Cluster, name: str) -> tuple[Namespace, fleet.Manifest]:
    """Return it with its claim template. It has its domain already, since NVIDIA's controller does not run here."""
    namespace = cluster.namespace(name)
    namespace.create(objects.workload_config(False))
    domain = namespace.create(objects.domain(labels=objects.OURS))
    return namespace, namespace.create(objects.channel_template(objects.TEMPLATE, domain["metadata"]["uid"]))


def _add_team(cluster: Cluster, gangs: list[list[str]]) -> None:
    namespace, template = add_enrolled_namespace(cluster, f"team-{gangs[0][0]}")
    generated = {"resource.kubernetes.io/pod-claim-name": objects.DOMAIN}
    listed = [{"name": node, "status": "Ready"} for gang in gangs for node in gang]
    status = {"status": {"status": "Ready", "nodes": listed}}
    cluster.kube.patch("computedomains", namespace.name, f"{objects.DOMAIN}/status", status)
    domain_uid = namespace.domain_uid()
    for number, gang in enumerate(gangs):
        uid = namespace.create(indexed_job(f"job-{number}", len(gang)))["metadata"]["uid"]
        for index, node in enumerate(gang):
            name = namespace.create(fleet.job_pod(f"job-{number}", uid, index, node))["metadata"]["name"]
            label_node(cluster.kube, node, domain_uid)
            claim = {"metadata": {"name": name, "annotations": generated}, "spec": template["spec"]["spec"]}
            cluster.kube.create("resourceclaims", namespace.name, claim)
            channel = {"request": "channel", "driver": objects.CHANNEL_DRIVER, "pool": node, "device": "channel-0"}
            allocated = {"allocation": {"devices": {"results": [channel]}}}
            cluster.kube.patch("resourceclaims", namespace.name, f"{name}/status", {"status": allocated})
            running = {
                "phase": "Running",
                "resourceClaimStatuses": [{"name": objects.DOMAIN, "resourceClaimName": name}],
            }
            cluster.kube.patch("pods", namespace.name, f"{name}/status", {"status": running})
