"""Pods that our claim would leave unschedulable: those that are left alone, and those that are warned of."""

import pytest

from tests.harness import objects
from tests.harness.explaining import explain
from tests.harness.offline import admit

PRODUCT = "nvidia.com/gpu.product"
CHANNELS = "nvlink-webhook.io/channels"


def terms(*alternatives):
    """Each alternative is a key, an operator and values."""
    listed = [
        {"matchExpressions": [{"key": key, "operator": op, "values": values}]} for key, op, values in alternatives
    ]
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": listed}}}
    }


def limited(**limits):
    names = {"whole": "nvidia.com/gpu", "mig": "nvidia.com/mig-1g.23gb", "sliced": "nvidia.com/gpu.shared"}
    resources = {"limits": {names[key]: count for key, count in limits.items()}}
    return {"containers": [objects.container(resources=resources)]}


@pytest.mark.parametrize(
    ("spec", "codes"),
    [
        ({"nodeSelector": {PRODUCT: "NVIDIA-H100-80GB-HBM3"}}, ["SelectsOtherGPUs"]),
        ({"nodeSelector": {"cloud.google.com/gke-accelerator": "nvidia-b200"}}, ["SelectsOtherGPUs"]),
        ({"nodeSelector": {PRODUCT: "NVIDIA-GB200"}}, []),
        ({"nodeSelector": {PRODUCT: "NVIDIA-GH200-480GB"}}, []),
        ({"nodeSelector": {"karpenter.k8s.aws/instance-gpu-name": "b200"}}, []),
        ({"nodeSelector": {"team": "ada"}}, []),
        (terms((PRODUCT, "In", ["NVIDIA-L40S", "Tesla-T4"])), ["SelectsOtherGPUs"]),
        (terms((PRODUCT, "In", ["NVIDIA-H200", "NVIDIA-GB300"])), []),
        (terms((PRODUCT, "In", ["NVIDIA-H200"]), ("pool", "Exists", [])), []),
        (terms((PRODUCT, "NotIn", ["NVIDIA-H200"])), []),
        (limited(whole=8), ["LargerThanNode"]),
        (limited(mig=7), ["SubNodeClaim"]),
        (limited(sliced=4), ["SubNodeClaim"]),
        (limited(whole=4, mig=1), []),
    ],
)
def test_a_pod_that_no_nvlink_node_suits_is_warned_of(spec, codes):
    assert explain(objects.pod(**spec))["codes"] == codes
    assert len(admit(objects.pod(**spec)).warnings) == len(codes)


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"nodeSelector": {PRODUCT: "NVIDIA-H100-80GB-HBM3"}}, "NotForNVLink"),
        ({"nodeSelector": {"pool": "anything"}}, "NotForNVLink"),
        ({"nodeSelector": {PRODUCT: "NVIDIA-GB200"}}, "Claimed"),
        (terms(("pool", "Exists", []), (PRODUCT, "In", ["NVIDIA-H100-NVL"])), "NotForNVLink"),
        (terms((PRODUCT, "Exists", [])), "Claimed"),
        (terms((PRODUCT, "In", ["NVIDIA-H100-NVL", "NVIDIA-GB200"])), "Claimed"),
        (terms(("pool", "DoesNotExist", [])), "Claimed"),
        ({}, "Claimed"),
    ],
)
def test_a_mixed_cluster_names_its_other_nodes(spec, reason):
    admitted = admit(objects.pod(**spec), non_nvlink_selectors=(f"{PRODUCT}=NVIDIA-H100*", "pool"))
    assert (admitted.reason, bool(admitted.patch)) == (reason, reason == "Claimed")


def test_a_pod_that_rules_out_every_clique_is_left_alone_with_no_option():
    assert admit(objects.pod(**terms(("nvidia.com/gpu.clique", "DoesNotExist", [])))).reason == "NotForNVLink"


def test_parts_of_a_gpu_are_not_whole_ones():
    # A member of a running gang that claims must be replaced by one that claims too.
    assert admit(objects.pod(**limited(sliced=4)), sub_node_pods="skip").reason == "Claimed"
    report = explain(objects.workload_config(True), objects.workload("StatefulSet", "slices", 3, **limited(mig=4)))
    assert (report["codes"], report["workloads"][0]["gpuParts"]) == ([], 4)
    assert admit(objects.pod(gpus=0, annotations={"gpu-fraction": "0.5"})).reason == "SharedGPU"


def test_an_own_channel_that_no_container_uses():
    claims = [{"name": "imex", "resourceClaimTemplateName": "ring"}]
    assert explain(objects.domain("ring", "ring"), objects.pod(resourceClaims=claims))["codes"] == ["UnusedChannel"]
    assert explain(objects.domain("ring", "ring"), objects.pod(templates={"imex": "ring"}))["codes"] == []
    on_a_sidecar = [objects.container(gpus=4), objects.container("logs", claims=["imex"])]
    pod = objects.pod(containers=on_a_sidecar, resourceClaims=claims)
    assert explain(objects.domain("ring", "ring"), pod)["codes"] == ["UnusedChannel"]


def test_pods_that_share_one_gpu_claim():
    spec = {"devices": {"requests": [objects.request("gpu.nvidia.com", count=4)]}}
    claim = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": {"name": "gpus"}, "spec": spec}
    fields = {
        "containers": [objects.container(claims=["gpus"])],
        "resourceClaims": [{"name": "gpus", "resourceClaimName": "gpus"}],
    }
    left, declining = objects.pod("left", **fields), objects.pod("right", annotations={objects.GROUP: "none"}, **fields)
    assert explain(claim, left)["codes"] == explain(claim, left, declining)["codes"] == []
    assert explain(claim, left, objects.pod("right", **fields))["codes"] == ["SharedGPUClaim"]
    assert explain(claim, objects.workload("Deployment", "both", 2, **fields))["codes"] == ["SharedGPUClaim"]


@pytest.mark.parametrize("annotations", [{CHANNELS: "all"}, {CHANNELS: "All", objects.GROUP: "slurm"}])
def test_all_channels_needs_a_group_and_the_right_word(annotations):
    admitted = admit(objects.pod(annotations=annotations))
    assert (admitted.reason, CHANNELS in admitted.message) == ("InvalidGroup", True)
