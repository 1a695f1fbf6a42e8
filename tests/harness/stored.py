"""What a release with placement and sharing stores in a cluster, and how to put that into another cluster.

Run as a module on a release's commit, this takes that release's processes through `_play`, and writes what they have
stored to the file that it is given.
"""

import copy
import json
import sys
import time
from pathlib import Path

import yaml

from tests.harness import objects
from tests.harness.chart import NAME
from tests.harness.cluster import Namespace, running_cluster
from tests.harness.product import installed
from tests.harness.racks import CLIQUE
from tests.harness.sharing import admitted_by, stateful_set
from tests.harness.waiting import until

VALUES = {"placement": "clique", "webhook": {"subNodePods": "share", "domainScope": "gang"}}
TEAM = "training"
LEDGER = "nvlink-webhook-seats"
PAIR = {objects.GROUP: "pair"}
_WOKEN = "nvlink-webhook.io/template-uid"
_HOSTNAME = "kubernetes.io/hostname"
_HEADER = """\
# What a release stored on the test control plane, with placement, sharing and domainScope=gang. The scenario is in
# tests/harness/stored.py. Clusters hold objects like these, so do not edit them to make a test pass.
#
# Left out are status, server defaults, finalizers, and the uids and owners of Pods. The StatefulSets are as they were
# submitted. The Pods under `awaited` are as the webhook patched them, and were never created.
"""
_POD_DEFAULTS = (
    *("dnsPolicy", "enableServiceLinks", "preemptionPolicy", "priority", "restartPolicy", "schedulerName"),
    *("securityContext", "serviceAccount", "serviceAccountName", "terminationGracePeriodSeconds", "volumes"),
)


def restore(cluster, stored):
    """Create the nodes and the workloads of a record, before the product is installed. Return their namespace."""
    stored, team = copy.deepcopy(stored), cluster.namespace(TEAM)
    uids = {}
    for domain in stored["domains"]:
        old = domain["metadata"].pop("uid")
        uids[old] = team.create(domain)["metadata"]["uid"]
    for share in stored["shares"]:
        (owner,), (config,) = share["metadata"]["ownerReferences"], share["spec"]["devices"]["config"]
        parameters = config["opaque"]["parameters"]
        owner["uid"], parameters["domainID"] = uids[owner["uid"]], uids[parameters["domainID"]]
        team.create(share)

    # Only the scheduler allocates a claim. It has no choice of node, because each is added just before its Pods.
    on_node = {}
    for pod in stored["pods"]:
        on_node.setdefault(pod["spec"].pop("nodeName", None), []).append(pod)
    for node in sorted(stored["nodes"], key=lambda node: node not in on_node):
        cluster.add_node(node, stored["nodes"][node])
        for pod in on_node.get(node, ()):
            _create_pod(team, pod)
            assert team.running(pod["metadata"]["name"])["spec"]["nodeName"] == node
    for pod in on_node[None]:
        _create_pod(team, pod)

    for workload in stored["workloads"]:
        # Another version of Kubernetes may hash the template differently, and must not replace the Pods for that.
        workload["spec"]["updateStrategy"] = {"type": "OnDelete"}
        team.create(workload)

    def adopted():
        pods = cluster.kube.list("pods", TEAM, labelSelector="statefulset.kubernetes.io/pod-name")
        return all(pod["metadata"].get("ownerReferences") for pod in pods)

    until(adopted, "the StatefulSets to adopt their Pods")
    return team


def restore_ledger(kube, stored):
    """Write the recorded reservations as if a replica of the release had made them just now, since they expire."""
    ledger = copy.deepcopy(stored["ledger"])
    content = json.loads(ledger["data"]["seats.json"])
    for reservation in content["reservations"]:
        reservation["at"] = time.time()
    if present := kube.get("configmaps", NAME, LEDGER):
        content["turn"] = json.loads(present["data"]["seats.json"])["turn"] + 1
    ledger["data"]["seats.json"] = json.dumps(content)
    return Namespace(kube, NAME).configure(ledger)


def _create_pod(team, pod):
    annotations = pod["metadata"].get("annotations", {})
    for name in filter(None, objects.templates_of(pod)):
        template = until(lambda name=name: team.template(name), "the driver to make the template")
        if _WOKEN in annotations:
            annotations[_WOKEN] = template["metadata"]["uid"]
    team.create(pod)


def _play(product, team):
    """Return the workloads that were submitted, and the Pods whose seats are awaited.

    | Clique | Nodes | Pods |
    | --- | --- | --- |
    | a | 2 | None. The required gang `held` needs three nodes, and waits behind the gate. |
    | b | 2 | The gang `running`. |
    | c | 2 | A share of loners on c-0, and one of the gang `pair` on c-1. Each has one seat awaited and one free. |
    | d | 3 | The first Pod of the gang `partly`. The reconciler died before it released the second. |
    """
    cluster, others = product.cluster, product.cluster.namespace("other-tenants", labels={})

    def add_nodes(*names):
        for name in names:
            cluster.add_node(name, name[0])
        time.sleep(1)  # nothing shows when both processes have seen them

    def run(manifest, *pods):
        team.create(manifest)
        for name in pods or [manifest["metadata"]["name"]]:
            team.running(name)

    running, partly = stateful_set("running", 2, 4), stateful_set("partly", 3, 4, "OrderedReady")
    held = stateful_set("held", 3, 4)
    held["spec"]["template"]["metadata"]["annotations"] = {"nvlink-webhook.io/clique": "required"}

    # A free node that is unlike the planned one makes the reconciler steer the share.
    others.create(objects.pod("neighbour", 3, nodeName="a-0"))
    add_nodes("a-0", "c-0")
    run(objects.pod("loner-0", 1))
    add_nodes("b-0", "b-1")
    run(running, "running-0", "running-1")
    add_nodes("c-1")
    run(objects.pod("pair-0", 1, annotations=PAIR))
    run(objects.pod("pair-1", 1, annotations=PAIR))
    others.delete_pod("neighbour")

    add_nodes("a-1", "d-0", "d-1", "d-2")
    cluster.kubelet.pause()
    team.create(partly)
    until(lambda: "nodeName" in (team.pod("partly-0") or {}).get("spec", {}), "partly-0 to be bound")
    team.create(held)
    team.event("GangWaiting")
    time.sleep(3)  # for the reconciler's remaining writes
    product.reconciler.kill()
    cluster.kubelet.resume()
    until(lambda: team.pod("partly-1"), "the second Pod")
    team.create(objects.pod("loner-1", 1))

    term = {
        "matchExpressions": [{"key": CLIQUE, "operator": "In", "values": ["c", "d"]}],
        "matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["d-2"]}],
    }
    choosy = {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}},
        "nodeSelector": {_HOSTNAME: "c-0"},
        "tolerations": [{"key": "example.com/pool", "value": "gpu", "effect": "NoSchedule"}],
    }
    time.sleep(3)  # the seats of the Pods that have appeared leave the ledger
    awaited = [objects.pod("loner-2", 1, **choosy), objects.pod("pair-2", 1, annotations=PAIR)]
    defaulted = [_bare(others.create(pod, dryRun="All")) for pod in awaited]
    return [running, partly, held], [admitted_by(product.webhook, pod, TEAM) for pod in defaulted]


def _bare(found, *kept):
    """An object without what the API server and Kubernetes' own controllers have added. `kept` names metadata."""
    metadata = {
        key: value for key, value in found["metadata"].items() if key in ("name", "labels", "annotations", *kept)
    }
    bare = {key: found[key] for key in ("apiVersion", "kind")} | {"metadata": metadata}
    bare |= {key: found[key] for key in ("spec", "data") if key in found}
    if found["kind"] == "Pod":
        spec = bare["spec"] = {key: value for key, value in found["spec"].items() if key not in _POD_DEFAULTS}
        spec["containers"] = [{key: each[key] for key in ("name", "image", "resources")} for each in spec["containers"]]
        spec["tolerations"] = [each for each in spec["tolerations"] if "node.kubernetes.io/" not in each["key"]]
        if not spec["tolerations"]:
            del spec["tolerations"]
    return bare


def _capture():
    with running_cluster(nodes=0) as cluster, installed(cluster, VALUES) as product:
        kube, team = cluster.kube, cluster.namespace(TEAM)
        until(team.template, "the default domain's template")
        until(team.would_claim, "the API server to see the namespace")
        workloads, awaited = _play(product, team)

        def each_of(plural, *kept, **query):
            names = [each["metadata"]["name"] for each in kube.list(plural, TEAM, **query)]
            return [_bare(kube.get(plural, TEAM, name), *kept) for name in names]

        return {
            "nodes": {node["metadata"]["name"]: node["metadata"]["labels"][CLIQUE] for node in kube.list("nodes")},
            "domains": each_of("computedomains", "uid"),
            "shares": each_of("resourceclaims", "ownerReferences", labelSelector="app.kubernetes.io/managed-by"),
            "pods": each_of("pods"),
            "workloads": workloads,
            "ledger": _bare(kube.get("configmaps", NAME, LEDGER)),
            "awaited": awaited,
        }


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(
        _HEADER + yaml.safe_dump(_capture(), sort_keys=False, default_flow_style=None, width=116)
    )
