"""The Pods that operators which cannot run here would make from our examples: their labels, written out."""

import copy

import yaml

from tests.harness import objects
from tests.harness.tools import ROOT

EXAMPLES = ROOT / "manifests/examples"
LWS = "leaderworkerset.sigs.k8s.io"


def _pod(name, spec, labels):
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": labels},
        "spec": copy.deepcopy(spec),
    }


def _lws_group(name, group, size, spec, labels):
    # The leader is shown before LWS's own webhook has given it a group index.
    yield _pod(f"{name}-{group}", spec, {f"{LWS}/name": name, f"{LWS}/worker-index": "0", **labels})
    for worker in range(1, size):
        yield _pod(f"{name}-{group}-{worker}", spec, {f"{LWS}/name": name, f"{LWS}/group-index": str(group), **labels})


def leaderworkerset(name, spec):
    template = spec["leaderWorkerTemplate"]
    for group in range(spec["replicas"]):
        yield from _lws_group(name, group, template["size"], template["workerTemplate"]["spec"], {})


def grove(name, spec):
    for replica in range(spec["replicas"]):
        labels = {"app.kubernetes.io/part-of": name, "grove.io/podcliqueset-replica-index": str(replica)}
        for clique in spec["template"]["cliques"]:
            yield _pod(f"{name}-{replica}-{clique['name']}", clique["spec"]["podSpec"], labels)


def dynamo(name, spec):
    labels = {"nvidia.com/dynamo-graph-deployment-name": name}
    for component, service in spec["services"].items():
        pod_spec = objects.pod(gpus=service.get("resources", {}).get("limits", {}).get("gpu", 0))["spec"]
        if "multinode" in service:
            yield from _lws_group(f"{name}-{component.lower()}", 0, service["multinode"]["nodeCount"], pod_spec, labels)
        else:
            yield _pod(f"{name}-{component.lower()}", pod_spec, labels)


def jobset(name, spec):
    for job in spec["replicatedJobs"]:
        for replica in range(job["replicas"]):
            job_name = f"{name}-{job['name']}-{replica}"
            labels = {"jobset.sigs.k8s.io/jobset-name": name, "batch.kubernetes.io/job-name": job_name}
            yield _pod(f"{job_name}-0", job["template"]["spec"]["template"]["spec"], labels)


def mpijob(name, spec):
    for role, replicas in spec["mpiReplicaSpecs"].items():
        for n in range(replicas["replicas"]):
            yield _pod(
                f"{name}-{role.lower()}-{n}", replicas["template"]["spec"], {"training.kubeflow.org/job-name": name}
            )


def raycluster(name, spec):
    yield _pod(f"{name}-head", spec["headGroupSpec"]["template"]["spec"], {"ray.io/cluster": name})
    for group in spec["workerGroupSpecs"]:
        for replica in range(group["replicas"]):
            labels = {"ray.io/cluster": name, "ray.io/worker-group-replica-name": f"{group['groupName']}-r{replica}"}
            for host in range(group["numOfHosts"]):
                yield _pod(f"{name}-{replica}-{host}", group["template"]["spec"], labels)


OPERATORS = {each.__name__: each for each in (leaderworkerset, grove, dynamo, jobset, mpijob, raycluster)}


def pods_of(example):
    manifest = yaml.safe_load((EXAMPLES / f"{example}.yaml").read_text())
    return list(OPERATORS[example](manifest["metadata"]["name"], manifest["spec"]))
