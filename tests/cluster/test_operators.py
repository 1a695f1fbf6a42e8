"""Other operators on the control plane: the domain of a gang, a runtime in the cluster, and the printed restarts."""

import json
import threading

import pytest
import yaml

from tests.harness import objects
from tests.harness.client import checked
from tests.harness.gang_manifests import LWS, recorded_pod
from tests.harness.operators import EXAMPLES
from tests.harness.standins import JobSets, Kueue, LeaderWorkerSets, Trainer, install_kinds, path_of
from tests.harness.waiting import until

VALUES = {"webhook": {"domainScope": "gang"}}
# What the release before --extra-gangs gave these Pods.
RELEASED = {
    "disaggregated-prefill": "nvl-lws-pd-0-3fb481b2-prefill-0-043bbfcb84dc030f",
    "disaggregated-decode": "nvl-lws-pd-0-3fb481b2-decode-0-19b1f2829434c116",
    "kueue-pod-group": "nvcf-cd-index-0",
}


@pytest.fixture(scope="module", autouse=True)
def kinds(cluster):
    install_kinds(cluster.kube)


@pytest.fixture
def run(team):
    """Starts a stand-in for an operator in the test's namespace."""
    stop, threads = threading.Event(), []

    def start(operator):
        threads.append(threading.Thread(target=operator(team).run, args=(stop,)))
        threads[-1].start()

    yield start
    stop.set()
    for thread in threads:
        thread.join()


def create(team, manifest):
    return checked(team.kube.http.post(path_of(manifest["kind"], team.name), json=manifest))


def running(team, count):
    def pods():
        found = [pod for pod in team.bound() if pod["status"]["phase"] == "Running"]
        return len(found) == count and found

    return until(pods, f"{count} running Pods")


def restart(product, team, count):
    """Opt out, run the one printed command, and return it once every Pod has been replaced."""
    running(team, count)
    team.set_flag(True)
    (outdated,) = product.cluster.report("status", "-n", team.name)["namespaces"][0]["outdated"]
    product.cluster.shell(outdated["command"])
    until(lambda: [objects.templates_of(pod) for pod in team.bound()] == [[]] * count, "the new Pods")
    return outdated["command"]


def as_recorded(name, pod_name):
    metadata = recorded_pod(name)["metadata"]
    return objects.pod(pod_name, labels=metadata["labels"], annotations=metadata["annotations"])


def test_a_replaced_member_joins_the_domain_that_its_gang_had_before_the_upgrade(team):
    for name, domain in RELEASED.items():
        earlier = as_recorded(name, f"{name}-old")
        template = objects.TEMPLATE if domain == objects.DOMAIN else domain
        earlier["spec"] = objects.pod(templates={domain: template})["spec"]
        team.create(earlier)
        assert objects.templates_of(team.create(as_recorded(name, f"{name}-new"))) == [template]
    until(lambda: team.domains() == set(RELEASED.values()), "those domains and no others")


def test_explain_reads_a_runtime_from_the_cluster(product, team):
    runtime, job = yaml.safe_load_all((EXAMPLES / "trainjob.yaml").read_text())
    template = runtime["spec"]["template"]["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]
    template["metadata"] = {"annotations": {objects.GROUP: "house"}}

    def explain():
        return product.cluster.report("explain", "-", "-n", team.name, stdin=json.dumps(job))

    assert "UnresolvedReference" in explain()["codes"]
    create(team, runtime)
    report = explain()
    assert "UnresolvedReference" not in report["codes"]
    assert report["workloads"][0]["domain"].startswith("nvl-group-house-")


def test_a_leader_worker_set_is_restarted_one_replica_at_a_time(product, team, run):
    labels = {f"{LWS}/name": "llama", f"{LWS}/worker-index": "0"}
    leaders = objects.workload("StatefulSet", "llama", 2, labels=labels, annotations={f"{LWS}/size": "2"})
    leaders["spec"]["podManagementPolicy"] = "Parallel"
    team.create(leaders)
    run(LeaderWorkerSets)
    running(team, 4)
    since = checked(team.kube.http.get(team.kube.path("pods", team.name)))["metadata"]["resourceVersion"]
    restart(product, team, 4)

    query = {"watch": "true", "resourceVersion": since, "timeoutSeconds": 1}
    down, most = set(), 0
    for line in team.kube.http.get(team.kube.path("pods", team.name), params=query).text.splitlines():
        pod = json.loads(line)["object"]
        is_up = pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
        (down.discard if is_up else down.add)(pod["metadata"]["name"])
        most = max(most, len({name.split("-")[1] for name in down}))
    assert most == 1


def test_a_train_job_is_restarted_although_it_resumes_its_job_set(product, team, run):
    create(team, {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "TrainJob", "metadata": {"name": "a"}})
    run(Trainer), run(JobSets)
    assert restart(product, team, 2).startswith("kubectl patch trainjob/a ")


def test_a_job_set_is_restarted_although_it_resumes_its_jobs(product, team, run):
    create(team, {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": {"name": "a"}})
    run(JobSets)
    assert restart(product, team, 2).startswith("kubectl patch jobset/a ")


def test_a_job_is_restarted_although_kueue_resumes_it(product, team, run):
    job = objects.workload("Job", "a", 2)
    job["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "q"}
    job["spec"]["backoffLimit"] = 0
    team.create(job)
    run(Kueue)
    assert "workloads.kueue.x-k8s.io" in restart(product, team, 2)


def test_a_deployment_that_an_operator_owns_is_not_rolled(product, team):
    owner = team.create(objects.config_map("operator", {}))
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "operator", "uid": owner["metadata"]["uid"]}
    deployment = objects.workload("Deployment", "a", 2)
    deployment["metadata"]["ownerReferences"] = [reference | {"controller": True}]
    team.create(deployment)
    assert "rollout status" in restart(product, team, 2)
    assert team.kube.get("deployments", team.name, "a")["metadata"]["generation"] == 1
