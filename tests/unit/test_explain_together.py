"""What `explain` makes of a Pod's programs, of Kueue, and of Pods that work together across objects."""

import pytest

from tests.harness import objects
from tests.harness.explaining import explain

OPT_OUT = objects.workload_config(True)
QUEUE = {"kueue.x-k8s.io/queue-name": "q"}
TOPOLOGY = {"kueue.x-k8s.io/podset-required-topology": "nvidia.com/gpu.clique"}


def running(env=None, line="", gpus=4, **pod_fields):
    variables = [{"name": name, "value": value} for name, value in (env or {}).items()]
    return objects.pod(containers=[objects.container(gpus=gpus, env=variables, args=line.split())], **pod_fields)


@pytest.mark.parametrize(
    ("name", "on", "off", "library"),
    [
        ("NCCL_MNNVL_ENABLE", "1", "10", "NCCL"),
        ("UCX_CUDA_IPC_ENABLE_MNNVL", "yes", "try", "UCX"),
        ("NVSHMEM_DISABLE_MNNVL", "0", "1", "NVSHMEM"),
        ("MC_FORCE_MNNVL", "True", "", "Mooncake"),
        ("VLLM_DEEPEP_LOW_LATENCY_USE_MNNVL", "1", "0", "DeepEP"),
    ],
)
def test_each_transports_setting_is_known_as_a_variable_and_on_the_command_line(name, on, off, library):
    for pod in (running({name: on}), running(line=f"mpirun -x {name}={on} train")):
        (finding,) = explain(OPT_OUT, pod)["findings"]
        assert (finding["code"], f"{name}={on} " in finding["message"]) == ("OptOutWithMNNVL", True)
        assert library in finding["message"]
    assert explain(OPT_OUT, running({name: off}), running({name: on}, f"{name}={off or 0} train"))["codes"] == []


def test_a_sidecars_setting_says_nothing_of_the_gpu_container():
    sidecar = objects.container("logs", env=[{"name": "NCCL_MNNVL_ENABLE", "value": "1"}])
    assert explain(OPT_OUT, objects.pod(containers=[objects.container(gpus=4), sidecar]))["codes"] == []


@pytest.mark.parametrize(
    ("pod", "spans"),
    [
        (running(line="torchrun --nnodes 2"), True),
        (running(line="torchrun --nnodes=1:4"), True),
        (running(line="torchrun --nnodes=1"), False),
        (running({"PET_NNODES": "4"}), True),
        (running(line="vllm serve --tensor-parallel-size 8"), True),
        (running(line="vllm serve --data-parallel-size 16 --data-parallel-size-local 4"), True),
        (running(line="vllm serve --data-parallel-size 4"), False),
        (running(line="vllm serve -tp 4 -pp 2"), True),
        (running(line="vllm serve --tensor-parallel-size 4"), False),
        (running(line="vllm serve --tensor-parallel-size $(TP)"), False),
        (
            running(
                labels={"kueue.x-k8s.io/pod-group-name": "ring"},
                annotations={"kueue.x-k8s.io/pod-group-total-count": "2"},
            ),
            True,
        ),
    ],
)
def test_the_other_ways_to_span_nodes(pod, spans):
    assert explain(OPT_OUT, pod)["codes"] == ["OptOutMultiNode"] * spans


def test_bare_pods_span_nodes_only_if_a_group_joins_them():
    assert explain(OPT_OUT, objects.pod("a"), objects.pod("b"))["codes"] == []
    grouped = [objects.pod(name, annotations={objects.GROUP: "ring"}) for name in "ab"]
    assert explain(OPT_OUT, *grouped)["codes"] == ["OptOutMultiNode"] * 2


def replica(name, model="kiln", leader=None):
    template = {key: objects.pod(labels={"llm-d.ai/model": model})[key] for key in ("metadata", "spec")}
    group = {"size": 2, "workerTemplate": template} | ({"leaderTemplate": leader} if leader else {})
    kind = {"apiVersion": "leaderworkerset.x-k8s.io/v1", "kind": "LeaderWorkerSet"}
    return kind | {"metadata": {"name": name}, "spec": {"leaderWorkerTemplate": group}}


def test_prefill_and_decode_in_different_domains_are_warned_of_until_their_row_is_on():
    halves, by_gang = [replica("prefill"), replica("decode")], ["--domain-scope=gang"]
    (finding,) = explain(*halves, options=by_gang)["findings"]
    assert (finding["code"], "add llm-d to --extra-gangs" in finding["remedy"]) == ("DomainSplit", True)
    assert explain(*halves)["codes"] == explain(*halves, options=[*by_gang, "--extra-gangs=llm-d"])["codes"] == []
    assert explain(replica("one"), replica("other", "loom"), options=by_gang)["codes"] == []


def test_a_label_on_only_one_template_would_part_a_leader_from_its_workers():
    lopsided = replica("prefill", leader={"spec": objects.pod()["spec"]})
    assert explain(lopsided, options=["--domain-scope=gang", "--extra-gangs=llm-d"])["codes"] == ["DomainSplit"]


@pytest.mark.parametrize(("pods", "gpus", "packed"), [(4, 1, True), (2, 2, True), (2, 3, False), (1, 1, False)])
def test_kueue_packs_pods_of_which_two_fit_a_node(pods, gpus, packed):
    job = objects.workload("Job", "small", pods, gpus, annotations=TOPOLOGY)
    assert ("KueuePacksPods" in explain(job)["codes"]) is packed


@pytest.mark.parametrize(("kind", "noted"), [("Deployment", True), ("StatefulSet", False), ("Job", False)])
def test_kueue_sees_our_claim_only_where_it_reads_the_pod(kind, noted):
    workload = objects.workload(kind, "queued", 1)
    workload["metadata"]["labels"] = QUEUE
    report = explain(workload, options=["--strict"])
    assert (report["codes"], report["exit"]) == (["KueueRefusesChannel"] * noted, 0)


def test_a_pod_beside_the_job_that_made_it_is_not_counted_twice():
    job = objects.workload("Job", "rack", 18)
    assert explain(job, objects.pod(labels={"batch.kubernetes.io/job-name": "rack"}))["codes"] == []


def test_a_ray_group_has_at_least_its_minimum_of_replicas():
    template = {"spec": objects.pod()["spec"]}
    spec = {
        "headGroupSpec": {"template": {"spec": objects.pod(gpus=0)["spec"]}},
        "workerGroupSpecs": [{"groupName": "gpu", "replicas": 1, "minReplicas": 4, "template": template}],
    }
    cluster = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": {"name": "wide"}, "spec": spec}
    assert explain(OPT_OUT, cluster)["codes"] == ["OptOutMultiNode"]


def test_an_operator_whose_group_ends_like_those_of_kubernetes_is_reported_too():
    spark = {"apiVersion": "sparkoperator.k8s.io/v1beta2", "kind": "SparkApplication", "metadata": {"name": "etl"}}
    spark["spec"] = {"executor": {"gpu": {"name": "nvidia.com/gpu", "quantity": 1}}}
    assert explain(spark)["codes"] == ["UnknownKind"]


def test_a_train_jobs_oldest_form_of_override_reaches_its_pods():
    job = {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "TrainJob", "metadata": {"name": "old"}}
    job["spec"] = {
        "runtimeRef": {"name": "absent"},
        "trainer": {"resourcesPerNode": {"limits": {"nvidia.com/gpu": 4}}},
        "podSpecOverrides": [{"targetJobs": [{"name": "node"}], "nodeSelector": {"nvidia.com/gpu.product": "H100"}}],
    }
    assert "SelectsOtherGPUs" in explain(job)["codes"]
