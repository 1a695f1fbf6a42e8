"""The Nodes and Pods of a large cluster, at about the size that they have in a real one."""

import copy
from collections.abc import Iterator
from typing import Any

from benchmarks.measure import recorded
from tests.harness import objects
from tests.harness.racks import CLIQUE

NODES_PER_CLIQUE = 18
GANG_SIZE = 4
BUSY_PER_CLIQUE = 3 * GANG_SIZE

Manifest = dict[str, Any]

_POD_SPEC = recorded("deployment-worker")["request"]["object"]["spec"]


def node_name(number: int) -> str:
    return f"gb200-{number:05}"


def node(number: int) -> Manifest:
    """It has 100 labels, as with node feature discovery, and lists 25 images."""
    name = node_name(number)
    labels = {f"feature.node.kubernetes.io/cpu-cpuid.FEATURE{each}": "true" for each in range(97)}
    labels |= {"kubernetes.io/hostname": name, "example.com/serial": f"{number:012}"}
    labels[CLIQUE] = f"rack-{number // NODES_PER_CLIQUE}.0"
    room = {"cpu": "144", "memory": "960Gi", "pods": "110", "nvidia.com/gpu": "4"}
    images = [{"names": [f"registry.example/app-{each}@sha256:{each:064}"], "sizeBytes": 10**9} for each in range(25)]
    status = {"capacity": room, "allocatable": room, "images": images} | heartbeat("2026-01-01T00:00:00Z")
    return {"metadata": {"name": name, "labels": labels}, "status": status}


def heartbeat(timestamp: str) -> Manifest:
    states = {"MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False", "Ready": "True"}
    return {
        "conditions": [{"type": key, "status": each, "lastHeartbeatTime": timestamp} for key, each in states.items()]
    }


def running_gangs(nodes: int) -> Iterator[list[str]]:
    """The nodes of each gang that is there from the start. They fill two thirds of each clique."""
    for clique in range(0, nodes, NODES_PER_CLIQUE):
        for first in range(clique, clique + BUSY_PER_CLIQUE, GANG_SIZE):
            if first + GANG_SIZE <= nodes:
                yield [node_name(number) for number in range(first, first + GANG_SIZE)]


def pod(name: str, gpus: int, node: str | None = None) -> Manifest:
    """The recorded Pod of a Deployment, with other resources."""
    spec = copy.deepcopy(_POD_SPEC)
    for field in ("affinity", "nodeSelector"):
        spec.pop(field, None)
    for container in spec["containers"] + spec.get("initContainers", []):
        container["resources"] = {"requests": {"cpu": "1", "memory": "1Gi"}}
    if gpus:
        spec["containers"][0]["resources"]["limits"] = {"nvidia.com/gpu": str(gpus)}
    if node:
        spec["nodeName"] = node
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


def job_pod(job: str, uid: str, index: int, node: str | None = None) -> Manifest:
    """A Pod that takes a whole node. One that is given its node has been admitted already, and so has its claim."""
    made = pod(f"{job}-{index}", 4, node)
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": uid, "controller": True}
    labels = {"batch.kubernetes.io/job-name": job, "batch.kubernetes.io/job-completion-index": str(index)}
    made["metadata"] |= {"labels": labels, "ownerReferences": [owner]}
    if node:
        made["spec"]["resourceClaims"] = [{"name": objects.DOMAIN, "resourceClaimTemplateName": objects.TEMPLATE}]
    return made
