"""Manifests of the operators that make gangs, and the admission requests recorded from some of them."""

import json

from tests.harness import objects
from tests.harness.tools import ROOT

INTENT = "nvlink-webhook.io/clique"
LWS = "leaderworkerset.sigs.k8s.io"
JOB_SET_EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
REVIEWS = ROOT / "tests/data/operator-reviews"


def recorded_pod(name, annotations=None):
    pod = json.loads((REVIEWS / f"{name}.json").read_text())["request"]["object"]
    pod["metadata"]["annotations"] |= annotations or {}
    return pod


def renamed_pod(recording, replacements):
    """A recorded Pod with each of these texts replaced in its metadata, as if its owner had another name."""
    pod = recorded_pod(recording)
    text = json.dumps(pod["metadata"])
    for old, new in replacements.items():
        text = text.replace(old, new)
    return pod | {"metadata": json.loads(text)}


def template(gpus=4, annotations=None, **spec):
    pod = objects.pod(None, gpus, annotations=annotations, **spec)
    return {"metadata": pod["metadata"], "spec": pod["spec"]}


def manifest(api_version, kind, spec, annotations=None):
    metadata = {"name": "a", "annotations": annotations or {}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def leader_worker_set(size, replicas=1, worker=None, annotations=None, **group):
    spec = {
        "replicas": replicas,
        "leaderWorkerTemplate": {"size": size, "workerTemplate": worker or template(), **group},
    }
    return manifest("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", spec, annotations)


def replicated_job(name, replicas, parallelism, pod=None, annotations=None, **spec):
    spec = {"parallelism": parallelism, "template": pod or template(), **spec}
    return {"name": name, "replicas": replicas, "template": {"metadata": {"annotations": annotations}, "spec": spec}}


def job_set(*jobs, annotations=None):
    return manifest("jobset.x-k8s.io/v1alpha2", "JobSet", {"replicatedJobs": list(jobs)}, annotations)


def ray_group(name, replicas, hosts=1, pod=None):
    return {"groupName": name, "replicas": replicas, "numOfHosts": hosts, "template": pod or template()}


def ray_cluster(*groups):
    spec = {"headGroupSpec": {"template": template(0)}, "workerGroupSpecs": list(groups)}
    return manifest("ray.io/v1", "RayCluster", spec)


def pod_clique_set(pods, replicas=1, annotations=None, scaled=1):
    clique = {"name": "w", "annotations": annotations, "spec": {"replicas": pods, "podSpec": template()["spec"]}}
    scaling_group = {"name": "g", "cliqueNames": ["w"], "replicas": scaled}
    spec = {"replicas": replicas, "template": {"cliques": [clique], "podCliqueScalingGroups": [scaling_group]}}
    return manifest("grove.io/v1alpha1", "PodCliqueSet", spec)


def own_affinity(kind="requiredDuringSchedulingIgnoredDuringExecution"):
    term = {"labelSelector": {"matchLabels": {"app": "cache"}}, "topologyKey": "nvidia.com/gpu.clique"}
    return {"podAffinity": {kind: [term if kind.startswith("required") else {"weight": 1, "podAffinityTerm": term}]}}
