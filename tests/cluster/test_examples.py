import re
from collections import Counter

import pytest

from tests.harness import objects
from tests.harness.cluster import Namespace
from tests.harness.operators import EXAMPLES, OPERATORS, pods_of
from tests.harness.waiting import until

VALUES = {"webhook": {"domainScope": "gang"}}

# For each example, its Pods by the templates that they end up with, less the hash.
EXPECTED = {
    "job": {"nvl-job-pretrain": 2},
    "statefulset": {"nvl-sts-shards": 2},
    "leaderworkerset": {"nvl-lws-llama-0": 2, "nvl-lws-llama-1": 2},
    "disaggregatedset": {"nvl-lws-pd-0-3fb481b2-prefill-0": 2, "nvl-lws-pd-0-3fb481b2-decode-0": 2},
    "trainjob": {"nvl-jobset-distil": 2},
    "grove": {"nvl-grove-mixtral-0": 2, "nvl-grove-mixtral-1": 2},
    "dynamo": {"nvl-dynamo-deepseek": 4, "": 1},
    "jobset": {"nvl-jobset-finetune": 2},
    "mpijob": {"nvl-mpi-allreduce": 2, "": 1},
    "raycluster": {"nvl-ray-rollout-gpu-r0": 2, "nvl-ray-rollout-gpu-r1": 2, "": 1},
    "group": {"nvl-group-rlhf": 2},
    "dra-gpus": {"four-gpus nvcf-cd-channel-0": 1},
    "own-channel": {"handmade-channel": 1},
    "opt-out": {"": 16},
}


@pytest.fixture(scope="module", autouse=True)
def dra_gpus(cluster):
    cluster.publish("gb200-1", "gpu.nvidia.com", "gpu", 4)
    yield
    cluster.kube.delete("resourceslices", None, "gb200-1-gpu")


@pytest.mark.parametrize("example", sorted(path.stem for path in EXAMPLES.glob("*.yaml")))
def test_every_pod_of_the_example_runs_in_the_right_domain(product, team, request, example):
    if example == "opt-out":
        team = Namespace(team.kube, "embeddings")
        request.addfinalizer(team.remove)
    if example in OPERATORS:
        for pod in pods_of(example):
            team.create(pod)
    else:
        product.cluster.run("kubectl", "apply", "-n", team.name, "-f", EXAMPLES / f"{example}.yaml")

    count = sum(EXPECTED[example].values())
    until(lambda: [pod["status"]["phase"] for pod in team.pods()] == ["Running"] * count, f"{count} running Pods")
    templates = [" ".join(objects.templates_of(pod)) for pod in team.pods()]
    assert Counter(re.sub(r"-[0-9a-f]{16}$", "", each) for each in templates) == EXPECTED[example]
    assert len(set(templates)) == len(EXPECTED[example])
    claims = team.kube.list("resourceclaims", team.name)
    assert sum("allocation" in claim["status"] for claim in claims) == len(" ".join(templates).split())
