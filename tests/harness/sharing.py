"""Small Pods that share channels, as the API server shows them."""

import base64
import contextlib
import json
from collections import Counter

import httpx
import jsonpatch

from tests.harness import objects
from tests.harness.chart import NAME
from tests.harness.waiting import until

VALUES = {"placement": "clique", "webhook": {"subNodePods": "share"}}
SEAT = "nvlink-webhook.io/seat"


def share_of(pod):
    return next((claim.get("resourceClaimName") for claim in pod["spec"].get("resourceClaims", [])), None)


def shares(namespace):
    claims = namespace.kube.list("resourceclaims", namespace.name)
    return {claim["metadata"]["name"]: claim for claim in claims if "-share-" in claim["metadata"]["name"]}


def gpus_of(pod):
    return int(pod["spec"]["containers"][0]["resources"].get("limits", {}).get("nvidia.com/gpu", 0))


def gpus_by_node(pods):
    used = Counter()
    for pod in pods:
        if "nodeName" in pod["spec"]:
            used[pod["spec"]["nodeName"]] += gpus_of(pod)
    return used


def domain_uid_of(pod, claims):
    """The domain whose channel is allocated to this bound Pod, on its own node. `claims` holds the claims by name."""
    named = [*pod["spec"].get("resourceClaims", []), *pod["status"].get("resourceClaimStatuses", [])]
    (claim,) = [claims[each["resourceClaimName"]] for each in named if "resourceClaimName" in each]
    (device,) = claim["status"]["allocation"]["devices"]["results"]
    assert (device["driver"], device["pool"]) == (objects.CHANNEL_DRIVER, pod["spec"]["nodeName"])
    assert pod["metadata"]["uid"] in [each["uid"] for each in claim["status"]["reservedFor"]]
    assert "deletionTimestamp" not in claim["metadata"]
    return claim["spec"]["devices"]["config"][0]["opaque"]["parameters"]["domainID"]


def all_bound(namespace, count):
    """Wait until there are exactly this many Pods, all bound. Return the uids of the domains that they are in."""

    def settled():
        pods = namespace.pods()
        staying = [pod for pod in pods if "nodeName" in pod["spec"] and "deletionTimestamp" not in pod["metadata"]]
        return len(pods) == len(staying) == count and pods

    pods = until(settled, f"{count} bound Pods")
    claims = {each["metadata"]["name"]: each for each in namespace.kube.list("resourceclaims", namespace.name)}
    return {domain_uid_of(pod, claims) for pod in pods}


def stateful_set(name, replicas, gpus, policy="Parallel"):
    manifest = objects.workload("StatefulSet", name, replicas, gpus)
    manifest["spec"]["podManagementPolicy"] = policy
    return manifest


def serving_gang(name, replicas, intent="preferred", policy="Parallel"):
    manifest = stateful_set(name, replicas, 1, policy)
    manifest["spec"]["template"]["metadata"]["annotations"] = {"nvlink-webhook.io/clique": intent}
    return manifest


def scale(namespace, name, replicas):
    namespace.kube.patch("deployments", namespace.name, name, {"spec": {"replicas": replicas}})


def admitted_by(replica, pod, namespace):
    """The Pod as one replica patches it. It is not created."""
    url = f"https://127.0.0.1:{replica.port}/mutate"
    answer = httpx.post(url, json=objects.review(pod, namespace), verify=False, trust_env=False, timeout=30)
    patch = answer.json()["response"].get("patch")
    return jsonpatch.apply_patch(pod, json.loads(base64.b64decode(patch))) if patch else pod


@contextlib.contextmanager
def past_the_webhook(product, team):
    """Pods are admitted as they are written, as they would be during an outage with the failure policy Ignore."""
    name, past = NAME, {"matchExpressions": [{"key": "past", "operator": "DoesNotExist"}]}

    def select(selector):
        registration = product.kube.get("mutatingwebhookconfigurations", None, name)
        webhooks = [each | {"objectSelector": selector} for each in registration["webhooks"]]
        product.kube.replace("mutatingwebhookconfigurations", None, registration | {"webhooks": webhooks})

    def create(pod_name, claim, **query):
        claims = {"resourceClaims": [{"name": "channel", "resourceClaimName": claim}]}
        return team.create(objects.pod(pod_name, 1, labels={"past": "yes"}, **claims), **query)

    select(past)
    until(lambda: "affinity" not in create("probe", "none", dryRun="All")["spec"], "the API server to skip us")
    yield create
    select({})
