"""What `explain` finds in each kind of manifest, and whether its Pods look like those that the operators make."""

import copy
import json
from fnmatch import fnmatchcase

import pytest
import yaml

from nvlink_webhook.workloads import registry
from tests.harness import objects
from tests.harness.explaining import annotated, explain, run
from tests.harness.gang_manifests import (
    JOB_SET_EXCLUSIVE,
    LWS,
    job_set,
    leader_worker_set,
    manifest,
    ray_cluster,
    ray_group,
    recorded_pod,
    replicated_job,
    template,
)
from tests.harness.objects import GROUP, pod, workload
from tests.harness.operators import EXAMPLES
from tests.harness.racks import CLIQUE, indexed_job
from tests.harness.tools import ROOT

DATA = ROOT / "tests/data/workloads"
GANG = ["--domain-scope=gang"]
OPT_OUT = objects.workload_config(True)
QUEUED = {"kueue.x-k8s.io/queue-name": "q"}
GPUS = {"limits": {"nvidia.com/gpu": 4}}
MAIN = {"containers": [objects.container(gpus=4)]}


def load(path):
    return [each for each in yaml.safe_load_all(path.read_text()) if each]


def named(name, owner, labels=None):
    return owner | {"metadata": owner["metadata"] | {"name": name, "labels": labels}}


def found(*manifests):
    """Each role of the last manifest, with the GPUs of a Pod and the number of Pods that work together."""
    *others, last = manifests
    by_name = {each["metadata"]["name"]: each for each in others}
    referenced = {each: by_name[each.name] for each in registry.references_in(last) if each.name in by_name}
    rows, workloads = explain(*manifests)["workloads"], registry.workloads_in(last, 4, referenced)
    return {row["role"]: (row["gpus"], each.replicas) for row, each in zip(rows, workloads, strict=True)}


(DISAGGREGATED,) = load(EXAMPLES / "disaggregatedset.yaml")
RUNTIME, TRAIN_JOB = load(EXAMPLES / "trainjob.yaml")
WITH_LEADERS = copy.deepcopy(DISAGGREGATED)
for _role in WITH_LEADERS["spec"]["roles"]:
    _role["spec"]["leaderWorkerTemplate"]["leaderTemplate"] = template()
LLAMA = named("llama", leader_worker_set(3, leaderTemplate=template()))
SUBGROUPS = leader_worker_set(
    4, annotations={f"{LWS}/subgroup-exclusive-topology": CLIQUE}, subGroupPolicy={"subGroupSize": 2}
)
QUEUED_JOB = indexed_job("kj", 2, annotations={"kueue.x-k8s.io/podset-required-topology": CLIQUE})
DEPLOYMENT = workload("Deployment", "dep", 1)
DEPLOYMENT["spec"]["template"]["metadata"]["labels"] = {"a": "dep"}
QUEUED_JOB["spec"]["template"]["metadata"]["labels"] = {}
# No manifest tells these. Kueue decides the first three, and JobSet's own webhook adds the last to exclusive Pods.
UNKNOWABLE = {
    "kueue.x-k8s.io/cluster-queue-name",
    "kueue.x-k8s.io/role-hash",
    "kueue.x-k8s.io/workload",
    "jobset.sigs.k8s.io/priority",
}
SECOND_REPLICA = {"llama-1": "llama-0", 'group-index": "1"': 'group-index": "0"'}
SECOND_POD = {'completion-index": "1"': 'completion-index": "0"'}


@pytest.mark.parametrize(
    ("owner", "role", "recording", "to_the_first"),
    [
        (LLAMA, 0, "lws-leader", SECOND_REPLICA | {'pod-index": "1"': 'pod-index": "0"'}),
        (LLAMA, 1, "lws-worker", SECOND_REPLICA),
        (
            named("excl", leader_worker_set(3, annotations={f"{LWS}/exclusive-topology": CLIQUE})),
            0,
            "lws-exclusive-leader",
            {},
        ),
        (named("sub", SUBGROUPS), 0, "lws-subgroup-worker", {}),
        (WITH_LEADERS, 1, "disaggregated-prefill", {}),
        (WITH_LEADERS, 3, "disaggregated-decode", {}),
        (
            named("train", job_set(replicated_job("w", 2, 2))),
            0,
            "jobset-worker",
            {"w-1-1": "w-0-0", "w-1": "w-0", 'index": "1"': 'index": "0"'},
        ),
        (
            named("racks", job_set(replicated_job("w", 3, 2), annotations={JOB_SET_EXCLUSIVE: CLIQUE})),
            0,
            "jobset-exclusive-worker",
            SECOND_POD | {"w-0-1": "w-0-0"},
        ),
        (named("kj", QUEUED_JOB, QUEUED), 0, "kueue-topology-job", {}),
        (named("dep", DEPLOYMENT, QUEUED), 0, "kueue-deployment", {}),
    ],
)
def test_a_readers_pod_has_the_labels_annotations_owner_and_name_of_the_recorded_one(
    owner, role, recording, to_the_first
):
    text = json.dumps(recorded_pod(recording)["metadata"])
    for old, new in to_the_first.items():
        text = text.replace(old, new)

    def facts(metadata):
        (controller,) = metadata["ownerReferences"]
        marks = {
            (field, key): value
            for field in ("labels", "annotations")
            for key, value in metadata[field].items()
            if key not in UNKNOWABLE
        }
        return marks | {
            "name": metadata.get("name") or metadata["generateName"],
            "owner": "/".join(controller[key] for key in ("apiVersion", "kind", "name")),
        }

    ours, real = facts(registry.workloads_in(owner, 4)[role].pod["metadata"]), facts(json.loads(text))
    assert ours.keys() == real.keys()
    for key, value in ours.items():
        assert fnmatchcase(real[key], value.replace("xxxxx", "?*")), key


def test_gang_labels_see_each_job_of_a_job_set_as_the_webhook_does():
    labels = "--gang-labels=jobset.sigs.k8s.io/jobset-name+jobset.sigs.k8s.io/job-index"
    racks, real_pod = load(DATA / "jobset-segment-labels.yaml")
    report = explain(racks, options=[*GANG, labels])
    assert report["workloads"][0]["domain"] == explain(real_pod, options=[*GANG, labels])["workloads"][0]["domain"]
    assert "get their own" in report["workloads"][0]["domainNote"]
    assert (report["codes"], explain(racks, options=GANG)["codes"]) == ([], ["GangWillSplit"])
    by_uid = explain(racks, options=[*GANG, "--gang-labels=jobset.sigs.k8s.io/jobset-uid"])
    assert "generated later" in by_uid["workloads"][0]["domainNote"]


def test_each_kind_gets_a_row_and_its_gangs_domain():
    report = explain(*load(DATA / "unknown-kinds.yaml"), options=[*GANG, "--extra-gangs=volcano,kserve"])
    kinds = [each["domain"].split("-")[1] for each in report["workloads"]]
    assert (kinds, report["codes"]) == (["ray", "ray", "mpi", "volcano", "kserve", "kserve"], [])


@pytest.mark.parametrize(
    ("row", "manifests"),
    [
        ("llm-d", load(DATA / "prefill-decode-split.yaml")),
        ("disaggregatedset", [DISAGGREGATED]),
        (
            "kserve",
            [
                manifest(
                    "serving.kserve.io/v1alpha2", "LLMInferenceService", {"worker": MAIN, "prefill": {"worker": MAIN}}
                )
            ],
        ),
    ],
)
def test_prefill_and_decode_share_a_domain_only_with_their_row(row, manifests):
    off, on = (explain(*manifests, options=[*GANG, f"--extra-gangs={each}"])["workloads"] for each in ("", row))
    assert [len({each["domain"] for each in rows}) for rows in (off, on)] == [2, 1]
    assert [each["domainNote"] for each in on] == [None, None]


def test_a_set_is_sized_by_one_slice():
    many = DISAGGREGATED | {"spec": DISAGGREGATED["spec"] | {"slices": 9}}
    options = ["--extra-gangs=disaggregatedset", "--nodes-per-clique"]
    assert [explain(many, options=[*options, n])["codes"] for n in (3, 4)] == [["GangWillSplit"], []]


def changed(subject, **spec):
    return subject | {"spec": subject["spec"] | spec}


def test_a_train_job_is_read_with_its_runtime():
    assert found(RUNTIME, TRAIN_JOB) == {"node": (4, 2)}
    assert explain(RUNTIME, TRAIN_JOB)["codes"] == []
    runtime = changed(copy.deepcopy(RUNTIME), mlPolicy={"numNodes": 3}) | {"kind": "ClusterTrainingRuntime"}
    runtime["spec"]["template"]["spec"]["replicatedJobs"][0]["template"]["spec"]["template"] = {
        "metadata": {"annotations": {GROUP: "house"}},
        "spec": {"containers": [objects.container("node", 4)]},
    }
    job = TRAIN_JOB | {"spec": {"runtimeRef": {"name": "whole-nodes"}}}
    assert found(runtime, job) == {"node": (4, 3)}
    assert explain(runtime, job)["workloads"][0]["domain"].startswith("nvl-group-house-")


NONE = {"metadata": {"annotations": {GROUP: "none"}}}
PATCH = {"template": {"spec": {"replicatedJobs": [{"name": "node", "template": {"spec": {"template": NONE}}}]}}}
OVERRIDES = [
    {"runtimePatches": [{"manager": "me", "trainingRuntimeSpec": PATCH}]},
    {"podTemplateOverrides": [{"targetJobs": [{"name": "node"}], **NONE}]},
]


@pytest.mark.parametrize("override", OVERRIDES)
def test_a_train_jobs_patches_reach_its_pods(override):
    report = explain(RUNTIME, changed(TRAIN_JOB, **override))
    assert (report["workloads"][0]["reason"], report["codes"]) == ("GroupNone", ["OptOutMultiNode"])


def test_an_mpi_launcher_that_trains_is_one_of_the_nodes():
    (launcher,) = RUNTIME["spec"]["template"]["spec"]["replicatedJobs"]
    jobs = [launcher | {"name": "launcher"}, {"name": "node", "template": {"spec": launcher["template"]["spec"]}}]
    runtime = changed(
        RUNTIME, mlPolicy={"mpi": {"runLauncherAsNode": True}}, template={"spec": {"replicatedJobs": jobs}}
    )
    job = changed(TRAIN_JOB, trainer={"numNodes": 4, "resourcesPerNode": GPUS})
    assert found(runtime, job) == {"launcher": (4, 1), "node": (4, 3)}


def test_without_its_runtime_a_train_job_is_explained_by_itself_with_a_warning():
    report = explain(*load(DATA / "silent-kinds.yaml"), options=["--strict"])
    assert [(each["gpus"], each["reason"]) for each in report["workloads"]] == [(4, "Claimed"), (1, "Claimed")]
    assert (report["codes"], report["exit"]) == (["UnresolvedReference", "SubNodeClaim"], 1)
    elsewhere = RUNTIME | {"metadata": {"name": "whole-nodes", "namespace": "other"}}
    assert explain(elsewhere, TRAIN_JOB)["codes"] == ["UnresolvedReference"]


def llm(**spec):
    return manifest("serving.kserve.io/v1alpha1", "LLMInferenceService", spec)


def predictor(**spec):
    return manifest("serving.kserve.io/v1beta1", "InferenceService", {"predictor": spec})


BASE = named("base", llm(template=MAIN, worker=MAIN, parallelism={"pipeline": 2})) | {
    "kind": "LLMInferenceServiceConfig"
}
SERVING_RUNTIME = named(
    "house",
    manifest(
        "serving.kserve.io/v1alpha1",
        "ClusterServingRuntime",
        {"containers": [objects.container("kserve-container", 4)]},
    ),
)
WORKERS = {"tensorParallelSize": 4, "pipelineParallelSize": 3, "containers": [{"resources": GPUS}]}
BY_DRA = {"serving.kserve.io/exp-dra-device-class": "gpu.nvidia.com", "serving.kserve.io/exp-dra-device-count": "2"}
KSERVE = [
    ([llm(template=MAIN, replicas=5)], {"": (4, 1)}),
    ([annotated(llm(), BY_DRA)], {"": (2, 1)}),
    ([llm(template=MAIN, worker=MAIN, parallelism={"data": 16, "dataLocal": 4})], {"leader": (4, 1), "worker": (4, 3)}),
    (
        [llm(template=MAIN, prefill={"worker": MAIN, "parallelism": {"pipeline": 2}})],
        {"decode": (4, 1), "prefill worker": (4, 2)},
    ),
    (
        [
            BASE,
            llm(baseRefs=[{"name": "base"}], parallelism={"pipeline": 5}, worker={"containers": [{"name": "main"}]}),
        ],
        {"leader": (4, 1), "worker": (4, 4)},
    ),
    ([predictor(model={"resources": GPUS}, minReplicas=3)], {"predictor": (4, 1)}),
    ([predictor(**MAIN)], {"predictor": (4, 1)}),
    ([SERVING_RUNTIME, predictor(model={"runtime": "house"})], {"predictor": (4, 1)}),
    ([predictor(model={}, workerSpec=WORKERS)], {"predictor": (4, 1), "predictor-worker": (4, 2)}),
    ([predictor(model={}, workerSpec={"pipelineParallelSize": 3})], {"predictor": (1, 1), "predictor-worker": (1, 2)}),
    ([predictor(model={}, workerSpec=WORKERS | {"pipelineParallelSize": 1})], {"predictor": (4, 1)}),
]


@pytest.mark.parametrize(("manifests", "roles"), KSERVE)
def test_kserves_pods_and_their_number(manifests, roles):
    assert found(*manifests) == roles


def test_a_missing_base_is_a_warning_and_a_missing_serving_runtime_a_note():
    reports = [
        explain(each, options=["--strict"])
        for each in (llm(baseRefs=[{"name": "a"}]), predictor(model={"runtime": "a"}))
    ]
    assert [(each["codes"], each["exit"]) for each in reports] == [
        (["UnresolvedReference"], 1),
        (["UnresolvedReference"], 0),
    ]


def custom(spec, kind="Thing", version="acme.io/v1"):
    return manifest(version, kind, spec)


@pytest.mark.parametrize(
    "spec",
    [
        {"a": [{"b": {"resources": GPUS}}]},
        {"limits": {"nvidia.com/gpu": "{{ count }}"}},
        {"executor": {"gpu": {"name": "nvidia.com/gpu", "quantity": 1}}},
        {"sparkConf": {"spark.executor.resource.gpu.amount": "1"}},
        {"gpusPerNode": 4},
        {"num_gpus": "2"},
        {"gpu": {"count": 8}},
        {"accelerators": "GB200:4"},
        {"claim": {"deviceClassName": "gpu.nvidia.com"}},
        {"valuesContent": "resources:\n  limits:\n    nvidia.com/gpu: 4\n"},
    ],
)
def test_any_other_object_that_asks_for_gpus_is_reported(spec):
    assert explain(custom(spec))["codes"] == ["UnknownKind"]


@pytest.mark.parametrize(
    "subject",
    [
        custom({"hard": {"requests.nvidia.com/gpu": 8, "nvidia.com/gpu": 8}}, "ResourceQuota", "v1"),
        custom({"limits": [{"max": {"nvidia.com/gpu": 4}}]}, "LimitRange", "v1"),
        custom({}, "Node", "v1") | {"status": {"capacity": {"nvidia.com/gpu": 4}}},
        custom(
            {"resourceGroups": [{"coveredResources": ["nvidia.com/gpu"]}]}, "ClusterQueue", "kueue.x-k8s.io/v1beta2"
        ),
        custom({"gpus": {"default": 4}, "default": GPUS}, "CustomResourceDefinition", "apiextensions.k8s.io/v1"),
        custom({"capability": {"nvidia.com/gpu": 8}}, "Queue", "scheduling.volcano.sh/v1beta1"),
        objects.config_map("values", {"a": "nvidia.com/gpu: 4", "gpus": "4"}),
        custom({"gpus": 0, "limits": {"nvidia.com/gpu": "0"}, "gpuMemoryUtilization": 0.9, "gpu": False}),
        custom({"tolerations": [{"key": "nvidia.com/gpu"}], "nodeSelector": {"gpu": "1"}}),
        RUNTIME,
        BASE,
        SERVING_RUNTIME,
    ],
    ids=lambda subject: subject["kind"],
)
def test_an_object_that_runs_nothing_on_gpus_is_passed_over(subject):
    report = explain(subject)
    assert (report["workloads"], report["codes"]) == ([], [])


def spanning(*manifests):
    findings = explain(*manifests)["findings"]
    return [each["subject"].partition("(")[2][:-1] for each in findings if each["code"] == "OptOutMultiNode"]


(GROVE,) = load(DATA / "grove-none-false-warning.yaml")
LARGE_EMBEDDER = json.loads(json.dumps(GROVE).replace('gpu": 1', 'gpu": 4'))


@pytest.mark.parametrize(
    ("manifests", "roles"),
    [
        ([GROVE], []),
        ([LARGE_EMBEDDER], []),
        ([OPT_OUT, GROVE], ["worker"]),
        ([OPT_OUT, job_set(replicated_job("w", 1, 2), replicated_job("eval", 1, 1, template(1)))], ["w"]),
        ([leader_worker_set(2, leaderTemplate=template(annotations={GROUP: "none"}))], ["leader"]),
        ([OPT_OUT, leader_worker_set(1, 8)], []),
        ([OPT_OUT, manifest("ray.io/v1", "RayJob", {"rayClusterSpec": ray_cluster(ray_group("g", 2))["spec"]})], ["g"]),
        ([OPT_OUT, llm(template=MAIN, replicas=8)], []),
        ([OPT_OUT, llm(template=MAIN, prefill={"worker": MAIN, "parallelism": {"pipeline": 2}})], ["prefill worker"]),
        ([OPT_OUT, predictor(model={"resources": GPUS}, minReplicas=8)], []),
        ([OPT_OUT, predictor(model={}, workerSpec=WORKERS)], ["predictor", "predictor-worker"]),
        ([OPT_OUT, DISAGGREGATED], ["prefill worker", "decode worker"]),
        ([OPT_OUT, pod(gpus=8)], []),
    ],
)
def test_only_a_role_that_spans_nodes_is_said_to(manifests, roles):
    assert spanning(*manifests) == roles


def test_groves_annotation_on_an_owner_is_told_as_the_webhook_will_see_it():
    whole_set, one_group = load(DATA / "grove-none-on-owner.yaml")
    report = explain(whole_set, one_group)
    assert [each["reason"] for each in report["workloads"]] == ["Claimed"] * 2
    assert report["codes"] == ["AnnotationOnOwner"] * 2
    assert explain(OPT_OUT, whole_set)["codes"] == []
    assert explain(annotated(whole_set, {"grove.io/mnnvl-group": "a"}))["codes"] == ["GroveChannel"]
    assert explain(annotated(one_group, {"grove.io/mnnvl-group": "a"}))["codes"] == ["AnnotationOnOwner"]
    whole_set["spec"]["template"]["cliques"][0]["annotations"] = {"grove.io/mnnvl-group": "none"}
    report = explain(whole_set)
    assert (report["workloads"][0]["reason"], report["codes"]) == ("GroupNone", [])


def places(value):
    for key, each in list(value.items() if isinstance(value, dict) else enumerate(value)):
        yield value, key
        if isinstance(each, dict | list):
            yield from places(each)


@pytest.mark.parametrize(
    "manifests",
    [
        *([each] for each in load(DATA / "unknown-kinds.yaml")),
        *(KSERVE[n][0] for n in (1, 4, 7, 8)),
        [RUNTIME, changed(TRAIN_JOB, **OVERRIDES[0], **OVERRIDES[1])],
        [changed(DISAGGREGATED, placementPolicy={"type": "ExclusiveSlice", "topology": CLIQUE})],
    ],
    ids=lambda manifests: manifests[-1]["kind"],
)
def test_a_value_of_the_wrong_type_in_any_field_gets_no_traceback(manifests):
    documents = copy.deepcopy(manifests)
    for holder, key in list(places(documents)):
        kept = holder[key]
        for holder[key] in ("x", [7], {"x": None}):
            assert run("-", stdin=json.dumps(documents)).exit_code in (0, 1, 2)
        holder[key] = kept
