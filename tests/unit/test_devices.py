"""GPUs through DRA, Pods with a channel of their own, and Pods smaller than a node."""

import pytest

from tests.harness import objects
from tests.harness.objects import CHANNEL_CLASS, GROUP, INDEX, claim_template, container, pod, request
from tests.harness.offline import admit

GPU = "gpu.nvidia.com"


def either(*classes):
    return {
        "name": "device",
        "firstAvailable": [{"name": f"n{n}", "deviceClassName": each} for n, each in enumerate(classes)],
    }


def through(*requests, gpus=0, **policy):
    return admit(pod(gpus=gpus, templates={"devices": "wanted"}), claim_template("wanted", *requests), **policy)


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        (request(GPU), "Claimed"),
        (request("mig.nvidia.com"), "Claimed"),
        (request("vfio.gpu.nvidia.com"), "Claimed"),
        ({"name": "v1beta1", "deviceClassName": GPU}, "Claimed"),
        (either(GPU, "mig.nvidia.com"), "Claimed"),
        (either(GPU, "cpu.example.com"), "NoGPU"),
        (request("nic.example.com"), "NoGPU"),
        (request(CHANNEL_CLASS), "OwnChannel"),
        (either("nic.example.com", CHANNEL_CLASS), "OwnChannel"),
    ],
)
def test_a_template_is_judged_by_its_device_classes(asked, reason):
    assert through(asked).reason == reason


def test_device_classes_are_a_setting():
    assert through(request("gpu.example.com"), gpu_device_classes=("gpu.example.com",)).reason == "Claimed"


def test_a_device_class_may_be_asked_for_as_an_extended_resource():
    limits = {f"deviceclass.resource.kubernetes.io/{GPU}": "4"}
    assert admit(pod(containers=[{"name": "main", "resources": {"limits": limits}}])).reason == "Claimed"


def test_only_containers_that_use_the_gpu_request_get_the_channel():
    uses = {
        "all": ["devices"],
        "gpu": [{"name": "devices", "request": "gpu"}],
        "nic": [{"name": "devices", "request": "nic"}],
        "none": [],
    }
    containers = [container(name, claims=claims) for name, claims in uses.items()]
    template = claim_template("wanted", request(GPU, "gpu"), request("nic.example.com", "nic"))
    result = admit(pod(templates={"devices": "wanted"}, containers=containers), template).pod["spec"]["containers"]
    assert [each["name"] for each in result if {"name": objects.DOMAIN} in each["resources"].get("claims", [])] == [
        "all",
        "gpu",
    ]


@pytest.mark.parametrize(("device_class", "reason"), [(GPU, "Claimed"), (CHANNEL_CLASS, "OwnChannel")])
def test_a_claim_named_directly_counts(device_class, reason):
    claim = {
        "kind": "ResourceClaim",
        "metadata": {"name": "shared"},
        "spec": {"devices": {"requests": [request(device_class)]}},
    }
    subject = pod(containers=[container(claims=["c"])], resourceClaims=[{"name": "c", "resourceClaimName": "shared"}])
    assert admit(subject, claim).reason == reason


def test_a_domain_that_names_the_template_is_enough():
    admitted = admit(pod(templates={"any-name": "theirs"}), objects.domain("own", "theirs"))
    assert (admitted.reason, admitted.patch, admitted.warnings) == ("OwnChannel", [], [])
    assert admit(pod(templates={"c": "theirs"}), objects.domain("own", "theirs", namespace="other")).reason == "Claimed"


def test_a_second_channel_added_after_ours_is_called_out():
    admitted = admit(pod(templates={"ours": objects.TEMPLATE, "c": "theirs"}), objects.domain("own", "theirs"))
    assert "two IMEX channels" in admitted.warnings[0]


@pytest.mark.parametrize(("gpus", "reason"), [(4, "Claimed"), (0, "NoGPU")])
def test_an_unresolved_claim_warns_and_the_rest_of_the_pod_decides(gpus, reason):
    admitted = admit(pod(gpus=gpus, templates={"c": "nowhere"}))
    assert admitted.reason == reason
    assert 'cannot find the claim or template "nowhere"' in admitted.warnings[0]


def counted(admitted):
    """The GPUs that the warning speaks of, on nodes large enough that there always is one."""
    return int(admitted.warnings[0].split(" uses ")[1].split()[0])


@pytest.mark.parametrize(
    ("init", "main", "gpus"),
    [
        ([], [1, 2], 3),
        ([3], [1, 1], 3),
        ([1, 2], [1], 2),
        (["sidecar"], [2], 3),
        (["sidecar", 3], [1], 4),
        ([3, "sidecar"], [1], 3),
    ],
)
def test_gpus_are_counted_as_the_scheduler_counts_them(init, main, gpus):
    sidecar = container("sidecar", 1, restartPolicy="Always")
    subject = pod(
        initContainers=[sidecar if each == "sidecar" else container(f"i{n}", each) for n, each in enumerate(init)],
        containers=[container(f"c{n}", each) for n, each in enumerate(main)],
    )
    assert counted(admit(subject, gpus_per_node=8)) == gpus


def test_gpus_in_claims_count_once():
    subject = pod(templates={"c": "wanted"}, containers=[container("a", 1, ["c"]), container("b", 0, ["c"])])
    assert counted(admit(subject, claim_template("wanted", request(GPU, count=2)))) == 3
    assert through(request(GPU, allocationMode="All")).warnings == []


def test_the_warning_says_what_is_lost_and_how_to_opt_out():
    (warning,) = admit(pod(gpus=1)).warnings
    assert "shuts other claiming Pods out of 3" in warning
    assert "DisableNVLinkComputeDomain" in warning
    assert len(warning) <= 256, "the API server may cut a longer one"


@pytest.mark.parametrize(
    ("subject", "reason"),
    [
        (pod(gpus=3), "SubNode"),
        (pod(gpus=4), "Claimed"),
        (pod(gpus=1, labels={"batch.kubernetes.io/job-name": "j"}), "SubNode"),
        (pod(gpus=1, annotations={INDEX: ""}), "SubNode"),
        (pod(gpus=1, annotations={INDEX: "0"}), "Claimed"),
        (pod(gpus=1, annotations={GROUP: "a"}), "Claimed"),
        (pod(gpus=1, annotations={GROUP: "auto"}), "Claimed"),
    ],
)
def test_skip_passes_over_small_pods_unless_they_ask(subject, reason):
    admitted = admit(subject, sub_node_pods="skip", domain_scope="gang")
    assert (admitted.reason, bool(admitted.patch)) == (reason, reason == "Claimed")
