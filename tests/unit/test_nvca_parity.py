"""Reviews recorded from kube-apiserver 1.34.3, against what NVCA's webhook (NVIDIA/nvcf at fadc0f81) made of them."""

import copy
import json

import pytest

from tests.harness import objects
from tests.harness.offline import Admitted, admit
from tests.harness.tools import ROOT

DATA = ROOT / "tests/data"
NVCA = json.loads((DATA / "nvca-results.json").read_text())
REVIEWS = {path.stem: json.loads(path.read_text()) for path in (DATA / "reviews").glob("*.json")}
IN_A_CLIQUE = {"key": "nvidia.com/gpu.clique", "operator": "Exists"}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def with_nvlink_fields(pod, fields):
    pod = copy.deepcopy(pod)
    pod["metadata"].setdefault("labels", {})[objects.PARTITION] = fields["partition"]
    pod["spec"]["affinity"] = copy.deepcopy(fields["affinity"])
    if fields["resourceClaims"]:
        pod["spec"]["resourceClaims"] = fields["resourceClaims"]
    for container in pod["spec"]["containers"] + pod["spec"].get("initContainers", []):
        if claims := fields["containerClaims"][container["name"]]:
            container["resources"]["claims"] = claims
    return pod


def test_every_review_has_a_result():
    assert len(REVIEWS) == 16
    assert REVIEWS.keys() == NVCA.keys()


@pytest.mark.parametrize("name", sorted(REVIEWS))
def test_the_whole_pod_is_nvcas_result(name):
    expected = with_nvlink_fields(REVIEWS[name]["request"]["object"], NVCA[name])
    if name == "own-node-affinity":  # NVCA's third term, ORed with the Pod's two, undoes them
        terms = expected["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
        assert terms.pop() == {"matchExpressions": [IN_A_CLIQUE]}
        for term in terms:
            term.setdefault("matchExpressions", []).append(IN_A_CLIQUE)
    admitted = Admitted(REVIEWS[name], [objects.metadata_config()])
    assert admitted.response["uid"] == REVIEWS[name]["request"]["uid"]
    assert admitted.pod == expected


@pytest.mark.parametrize("name", sorted(REVIEWS))
def test_nvcas_output_gains_only_what_is_missing(name):
    patched = with_nvlink_fields(REVIEWS[name]["request"]["object"], NVCA[name])
    patch = admit(patched, objects.metadata_config()).patch
    assert len(patch) == (2 if name == "own-node-affinity" else 0)


@pytest.mark.parametrize("name", sorted(REVIEWS))
@pytest.mark.parametrize("config", [objects.workload_config(True), objects.metadata_config(True)])
def test_an_opt_out_means_no_patch_at_all(name, config):
    admitted = Admitted(REVIEWS[name], [config], cpu_pod_affinity="always")
    assert (admitted.allowed, admitted.reason) == (True, "OptedOut")
    assert not {"patch", "patchType"} & set(admitted.response)
