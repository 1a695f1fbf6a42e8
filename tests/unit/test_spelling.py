"""`explain` points out a slip that changes its answer, and no valid name."""

import json
import re

import pytest
import yaml

from nvlink_webhook.inspection.explain.spelling import misspellings
from nvlink_webhook.offline import manifests
from nvlink_webhook.policy.settings import Policy
from tests.harness import objects
from tests.harness.explaining import explain
from tests.harness.operators import EXAMPLES
from tests.harness.tools import ROOT

POD = "apiVersion: v1\nkind: Pod\n"
DEPLOYMENT = "apiVersion: apps/v1\nkind: Deployment\n"
DYNAMO = "apiVersion: nvidia.com/v1alpha1\nkind: DynamoGraphDeployment\n"
SERVICE = "apiVersion: nvca.nvcf.nvidia.io/v1alpha1\nkind: MiniService\n"


def slips(text, **options):
    return [str(notice) for each in manifests.parse(text) for notice in misspellings(each, Policy(**options))]


def limits(name):
    return f"{POD}spec: {{containers: [{{resources: {{limits: {{{name}: 1}}}}}}]}}"


def test_a_misspelt_kind_that_drops_the_opt_out_fails_strict():
    report = explain(objects.workload_config(True) | {"kind": "Configmap"}, objects.pod(), options=["--strict"])
    assert (report["codes"], report["exit"]) == (["MisspeltKind"], 1)
    assert report["findings"][0]["remedy"] == "write kind: ConfigMap"


@pytest.mark.parametrize(
    ("example", "right", "wrong"),
    [
        ("own-channel", "ComputeDomain\n", "ComputeDomian\n"),
        ("own-channel", "resourceClaims:", "resourceClaim:"),
        ("own-channel", "resourceClaimTemplateName:", "resourceClaimTemplate_name:"),
        ("own-channel", "channel:", "chanel:"),
        ("dra-gpus", "ResourceClaimTemplate\n", "ResourceClaimsTemplate\n"),
        ("dra-gpus", "deviceClassName:", "deviceClassname:"),
        ("leaderworkerset", "LeaderWorkerSet\n", "LeaderWorkerset\n"),
        ("leaderworkerset", "size:", "Size:"),
        ("leaderworkerset", "workerTemplate:", "workersTemplate:"),
        ("statefulset", "replicas:", "replica:"),
        ("raycluster", "numOfHosts:", "numOfHost:"),
        ("jobset", "limits:", "limit:"),
        ("job", "containers:", "contianers:"),
        ("grove", "resources:", "resouces:"),
        ("dynamo", "nodeCount:", "nodecount:"),
        ("dynamo", "gpu:", "gpus:"),
        ("group", "annotations:", "anotations:"),
        ("group", "nvlink-webhook.io/group:", "nvlink-webhook/group:"),
        ("opt-out", "data:", "Data:"),
    ],
)
def test_a_slip_in_an_example_is_found_and_mended(example, right, wrong):
    text = (EXAMPLES / f"{example}.yaml").read_text()
    found = slips(re.sub(rf"(?<=[\s{{]){re.escape(right)}", wrong, text))
    assert found
    assert all(each.endswith(right[:-1]) and wrong[:-1] in each for each in found), found


@pytest.mark.parametrize(
    "name", ["nvidia.com/gpus", "nvidia.com/GPU", "nvidia/gpu", "nvidia.io/gpu", "nvida.com/gpu", "gpu"]
)
def test_a_slip_in_the_gpus_name(name):
    (found,) = slips(limits(name))
    assert found.endswith("write nvidia.com/gpu")
    assert slips(limits(name), gpu_resources=(name,)) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (POD + "metadata: {namepsace: a}", '"namepsace" in metadata looks like a slip for namespace'),
        (POD + "namespace: a", "namespace does not belong at the top level"),
        (POD + "spec: {containers: [{limits: {}}]}", "limits does not belong in spec.containers[0]"),
        (POD + "spec: {containers: [{resources: {nvidia.com/gpu: 1}}]}", "under a container's resources.limits"),
        (POD + "spec: {resources: {limits: {nvidia.com/gpu: 1}}}", "under a container's resources.limits"),
        (POD + "spec: {containers: [{resourceClaims: []}]}", "into the Pod's spec"),
        (POD + "spec: {resourceClaims: [{source: {}}]}", "beside name"),
        (DEPLOYMENT + "spec: {template: {annotations: {}, spec: {containers: []}}}", "in spec.template,"),
        (DEPLOYMENT + "spec: {template: {spec: {replicas: 2, containers: []}}}", "spec of the Pods' owner"),
        (DEPLOYMENT + "spec: {resourceClaims: []}", "into the Pod's spec"),
        ("apiVersion: v1\nkind: ConfigMap\nmetadata: {data: {}}", "beside metadata"),
        (SERVICE + "spec: {workloadconfig: {}}", "write workloadConfig"),
        (
            "apiVersion: leaderworkerset.x-k8s.io/v1\nkind: LeaderWorkerSet\n"
            "spec: {size: 2, leaderWorkerTemplate: {workerTemplate: {}}}",
            "move it into spec.leaderWorkerTemplate",
        ),
    ],
)
def test_a_field_in_the_wrong_place_or_spelling(text, message):
    (found,) = slips(text)
    assert message in found


@pytest.mark.parametrize(
    "text",
    [
        "apiVersion: acme.io/v1\nkind: Configmap",
        "apiVersion: acme.io/v1\nkind: Run\nspec: {replica: 1, containers: [{limits: {}, resource: a}]}",
        "apiVersion: kubeflow.org/v1\nkind: MXJob",
        "apiVersion: resource.k8s.io/v1alpha2\nkind: ResourceClass",
        "apiVersion: v1\nkind: ConfigMap\ndata: {Data: a, namespace: b, limit: c}",
        POD
        + "metadata: {labels: {Namespace: a, replicas: b}, annotations: {resource: a, nvlink-webhook.io/in-use: b}}",
        POD + "spec: {nodeSelector: {nvidia.com/gpus: a}, resources: {limits: {cpu: 1}}}",
        DYNAMO + "spec: {services: {Replica: {resources: {limits: {cpu: '1'}}}, resource: {}}}",
        *(limits(f"nvidia.com/{name}") for name in ("pgpu", "vgpu", "gpumem", "gpu.shared", "mig-1g.5gb", "GB200")),
        limits("amd.com/gpu"),
    ],
)
def test_a_valid_name_is_no_slip(text):
    assert slips(text) == []


def test_the_examples_the_install_and_recorded_pods_have_no_slip():
    texts = [path.read_text() for path in (*EXAMPLES.glob("*.yaml"), ROOT / "manifests/install.yaml")]
    reviews = (ROOT / "tests/data").glob("*reviews/*.json")
    texts += [yaml.safe_dump(json.loads(path.read_text())["request"]["object"]) for path in reviews]
    assert len(texts) > 30
    assert [each for text in texts for each in slips(text)] == []
