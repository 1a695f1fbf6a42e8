"""Submits a gang. Kubernetes makes the Pods of Jobs and StatefulSets; the others are replayed from recordings."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from benchmarks.placement.scenario import Gang, Kind
from tests.harness import objects
from tests.harness.client import checked
from tests.harness.cluster import Cluster, Namespace
from tests.harness.racks import indexed_job
from tests.harness.tools import ROOT
from tests.harness.waiting import until

TAINT = {"key": "example.com/reserved", "effect": "NoSchedule"}
POOL_LABEL = "example.com/pool"
MAIN_POOL = "main"
_JOBSET_API = "/apis/jobset.x-k8s.io/v1alpha2"
_LWS = "leaderworkerset.sigs.k8s.io"
_JOBSET = "jobset.sigs.k8s.io"
_COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"

Manifest = dict[str, Any]


def install_jobset_api(cluster: Cluster) -> None:
    crd = yaml.safe_load(Path(__file__).with_name("jobset.yaml").read_text())
    cluster.kube.create("customresourcedefinitions", None, crd)
    until(lambda: cluster.kube.http.get(f"{_JOBSET_API}/jobsets").is_success, "the JobSet API")


def submit(namespace: Namespace, gang: Gang) -> None:
    """Each of the gang's Pods gets the label `app`, with the gang's name."""
    job = indexed_job(gang.name, gang.size, annotations=_annotations(gang), **_constraints(gang))
    if gang.kind is Kind.JOB:
        namespace.create(job)
    elif gang.kind in (Kind.PARALLEL, Kind.ORDERED):
        fields = {"annotations": _annotations(gang), **_constraints(gang)}
        stateful_set = objects.workload("StatefulSet", gang.name, gang.size, **fields)
        stateful_set["spec"]["podManagementPolicy"] = "Parallel" if gang.kind is Kind.PARALLEL else "OrderedReady"
        namespace.create(stateful_set)
    elif gang.kind is Kind.JOBSET:
        per_job = gang.segment_size or 1
        template = {"spec": job["spec"] | {"parallelism": per_job, "completions": per_job}}
        job_set = {
            "apiVersion": "jobset.x-k8s.io/v1alpha2",
            "kind": "JobSet",
            "metadata": {"name": gang.name},
            "spec": {"replicatedJobs": [{"name": "w", "replicas": gang.size // per_job, "template": template}]},
        }
        checked(namespace.kube.http.post(f"{_JOBSET_API}/namespaces/{namespace.name}/jobsets", json=job_set))
    create_due_pods(namespace, gang, [])


def create_due_pods(namespace: Namespace, gang: Gang, pods: Sequence[Manifest]) -> None:
    """Do what the gang's operator would, given that the gang has these Pods."""
    present = {pod["metadata"]["name"]: pod for pod in pods}
    due = []
    if gang.kind is Kind.JOBSET:
        due = [_jobset_pod(gang, index) for index in range(gang.size)]
    elif gang.kind in (Kind.LWS_BOUND, Kind.LWS_READY):
        leader = present.get(f"{gang.name}-0")
        count = gang.size if leader and _lets_workers_start(gang, leader) else 1
        due = [_lws_pod(gang, index) for index in range(count)]
    for pod in due:
        if pod["metadata"]["name"] not in present:
            namespace.create(pod)


def _lets_workers_start(gang: Gang, leader: Manifest) -> bool:
    return leader["status"]["phase"] == "Running" if gang.kind is Kind.LWS_READY else "nodeName" in leader["spec"]


def _lws_pod(gang: Gang, index: int) -> Manifest:
    leader = f"{gang.name}-0"
    labels = {f"{_LWS}/name": gang.name, f"{_LWS}/group-index": "0", f"{_LWS}/worker-index": str(index)}
    annotations = {f"{_LWS}/size": str(gang.size)}
    if index == 0:
        return _replayed("lws-leader", gang, leader, labels, annotations)
    return _replayed("lws-worker", gang, f"{leader}-{index}", labels, annotations | {f"{_LWS}/leader-name": leader})


def _jobset_pod(gang: Gang, index: int) -> Manifest:
    """Each Job of a JobSet has one Pod, or else one segment."""
    per_job = gang.segment_size or 1
    job_index, completion_index = divmod(index, per_job)
    job = f"{gang.name}-w-{job_index}"
    marks = {
        f"{_JOBSET}/jobset-name": gang.name,
        f"{_JOBSET}/job-index": str(job_index),
        f"{_JOBSET}/replicatedjob-replicas": str(gang.size // per_job),
        _COMPLETION_INDEX: str(completion_index),
    }
    labels = marks | {"batch.kubernetes.io/job-name": job, "job-name": job}
    return _replayed("jobset-worker", gang, f"{job}-{completion_index}", labels, marks)


def segment_of(gang: Gang, pod: Manifest) -> int:
    labels = pod["metadata"]["labels"]
    if gang.kind is Kind.JOBSET:
        return int(labels[f"{_JOBSET}/job-index"])
    keys = (f"{_LWS}/worker-index", _COMPLETION_INDEX, "apps.kubernetes.io/pod-index")
    return next(int(labels[key]) for key in keys if key in labels) // gang.segment_size


def _replayed(recording: str, gang: Gang, name: str, labels: dict[str, str], annotations: dict[str, str]) -> Manifest:
    """The recorded owner does not exist here. It is left out, or the garbage collector would delete the Pod."""
    pod = json.loads((ROOT / f"tests/data/operator-reviews/{recording}.json").read_text())["request"]["object"]
    metadata = {
        "name": name,
        "labels": pod["metadata"]["labels"] | labels | {"app": gang.name},
        "annotations": pod["metadata"]["annotations"] | annotations | _annotations(gang),
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod["spec"] | _constraints(gang)}


def _annotations(gang: Gang) -> dict[str, str]:
    annotations = {"nvlink-webhook.io/clique": "required"} if gang.required else {}
    return annotations | ({"nvlink-webhook.io/segment-size": str(gang.segment_size)} if gang.segment_size else {})


def _constraints(gang: Gang) -> Manifest:
    spec: Manifest = {}
    if gang.tolerates:
        spec["tolerations"] = [TAINT | {"operator": "Exists"}]
    if gang.selects:
        spec["nodeSelector"] = {POOL_LABEL: MAIN_POOL}
    if gang.priority_class:
        spec["priorityClassName"] = gang.priority_class
    return spec
