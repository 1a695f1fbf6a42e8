"""Stand-ins for operators, with only what a restart meets: each makes its children, and undoes a change to them."""

import contextlib

from tests.harness import objects
from tests.harness.client import Refused, checked
from tests.harness.gang_manifests import LWS
from tests.harness.waiting import until

VERSIONS = {
    "JobSet": "jobset.x-k8s.io/v1alpha2",
    "TrainJob": "trainer.kubeflow.org/v1alpha1",
    "TrainingRuntime": "trainer.kubeflow.org/v1alpha1",
    "Workload": "kueue.x-k8s.io/v1beta2",
}
_BUILT_IN = {"Job": "batch/v1", "StatefulSet": "apps/v1"}


def path_of(kind, namespace):
    return f"/apis/{(VERSIONS | _BUILT_IN)[kind]}/namespaces/{namespace}/{kind.lower()}s"


def install_kinds(kube):
    """CRDs that accept any content."""
    for kind, api_version in VERSIONS.items():
        (group, version), plural = api_version.split("/"), f"{kind.lower()}s"
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
        spec["versions"] = [{"name": version, "served": True, "storage": True, "schema": schema}]
        if not kube.get("customresourcedefinitions", None, f"{plural}.{group}"):
            kube.create("customresourcedefinitions", None, {"metadata": {"name": f"{plural}.{group}"}, "spec": spec})
    until(lambda: all(kube.http.get(path_of(kind, "default")).is_success for kind in VERSIONS), "the operators' APIs")


class StandIn:
    def __init__(self, namespace):
        self.namespace, self.http = namespace, namespace.kube.http

    def run(self, stop):
        while not stop.wait(0.1):
            with contextlib.suppress(Refused):
                self.sync()

    def all(self, kind):
        return checked(self.http.get(path_of(kind, self.namespace.name)))["items"]

    def ensure(self, child, owner, owner_kind):
        """The child as it is in the cluster, where it is created if need be."""
        path = path_of(child["kind"], self.namespace.name)
        if (found := self.http.get(f"{path}/{child['metadata']['name']}")).is_success:
            return found.json()
        reference = {key: owner["metadata"][key] for key in ("name", "uid")}
        reference |= {"apiVersion": (VERSIONS | _BUILT_IN).get(owner_kind, "v1"), "kind": owner_kind}
        child["metadata"]["ownerReferences"] = [reference | {"controller": True, "blockOwnerDeletion": True}]
        return checked(self.http.post(path, json=child))

    def keep_suspended(self, kind, found, wanted):
        if found["spec"].get("suspend", False) != wanted:
            found["spec"]["suspend"] = wanted
            checked(self.http.put(f"{path_of(kind, self.namespace.name)}/{found['metadata']['name']}", json=found))


def _custom(kind, name, labels=None):
    return {"apiVersion": VERSIONS[kind], "kind": kind, "metadata": {"name": name, "labels": labels}, "spec": {}}


class LeaderWorkerSets(StandIn):
    """Gives each leader Pod a StatefulSet with one worker."""

    def sync(self):
        for pod in self.namespace.pods():
            metadata = pod["metadata"]
            if metadata["labels"].get(f"{LWS}/worker-index") == "0" and "deletionTimestamp" not in metadata:
                name, _, group = metadata["name"].rpartition("-")
                labels = {f"{LWS}/name": name, f"{LWS}/group-index": group, f"{LWS}/worker-index": "1"}
                workers = objects.workload(
                    "StatefulSet", metadata["name"], 1, labels=labels, annotations={f"{LWS}/size": "2"}
                )
                workers["spec"]["ordinals"] = {"start": 1}
                self.ensure(workers, pod, "Pod")


class JobSets(StandIn):
    """Gives each JobSet one Job of two Pods, which fails if a Pod is deleted."""

    def sync(self):
        for job_set in self.all("JobSet"):
            name = job_set["metadata"]["name"]
            job = objects.workload("Job", f"{name}-w-0", 2, labels={"jobset.sigs.k8s.io/jobset-name": name})
            job["spec"]["backoffLimit"] = 0
            self.keep_suspended(
                "Job", self.ensure(job, job_set, "JobSet"), job_set.get("spec", {}).get("suspend", False)
            )


class Trainer(StandIn):
    def sync(self):
        for job in self.all("TrainJob"):
            job_set = self.ensure(_custom("JobSet", job["metadata"]["name"]), job, "TrainJob")
            self.keep_suspended("JobSet", job_set, job.get("spec", {}).get("suspend", False))


class Kueue(StandIn):
    """Admits each Job whose Workload is active."""

    def sync(self):
        for job in self.all("Job"):
            labels = {"kueue.x-k8s.io/job-uid": job["metadata"]["uid"]}
            workload = self.ensure(_custom("Workload", f"job-{job['metadata']['name']}", labels), job, "Job")
            self.keep_suspended("Job", job, not workload["spec"].get("active", True))
