"""`explain` says of small Pods what the webhook would do with them."""

import json
import random
import re

import pytest
from click.testing import CliRunner

from nvlink_webhook.cli.main import main
from tests.harness import objects
from tests.harness.explaining import explain, run
from tests.harness.fabrics import NAMESPACE
from tests.harness.racks import indexed_job
from tests.harness.seating import Nodes
from tests.harness.tools import ROOT

SHARING = ("--placement", "clique", "--sub-node-pods", "share")
ONE_GANG = {objects.GROUP: "serving", "nvlink-webhook.io/clique": "required"}


def test_small_pods_fill_the_nodes_of_the_large_ones_before_them():
    report = json.loads(run(ROOT / "tests/data/workloads/three-and-one.yaml", "-o", "json", *SHARING).stdout)
    assert ([each["shared"] for each in report["workloads"]], report["findings"]) == ([True, True], [])


@pytest.mark.parametrize("seed", range(20))
def test_a_gang_needs_as_many_nodes_as_the_webhook_opens_shares(seed):
    rng, world = random.Random(seed), Nodes(a=[4] * 3)
    owners = [(rng.randint(1, 3), rng.randint(4, 9)) for _ in range(4)]
    for gpus, replicas in owners:
        for _ in range(replicas):
            world.admit(gpus, annotations=ONE_GANG)
    manifests = [
        objects.workload("Deployment", f"d{number}", replicas, gpus, annotations=ONE_GANG)
        for number, (gpus, replicas) in enumerate(owners)
    ]
    findings = explain(*manifests, options=(*SHARING, "--nodes-per-clique", "3"))["findings"]
    (finding,) = [each for each in findings if each["code"] == "GangTooLarge"]
    pods, nodes = re.match(r"its (\d+) Pods need (?:(\d+) nodes|a node each)", finding["message"]).groups()
    assert int(nodes or pods) == len(world.fabric.sharers.in_namespace(NAMESPACE))


def test_of_a_huge_gang_only_the_first_pods_are_seated():
    (finding,) = explain(objects.workload("Deployment", "d", 10**6, 1, annotations=ONE_GANG), options=SHARING)[
        "findings"
    ]
    assert "its 1000000 Pods need at least 125 nodes" in finding["message"]


@pytest.mark.parametrize("command", [["serve"], ["explain", "-"]], ids=lambda command: command[0])
def test_sharing_without_placement_is_refused_alike(command):
    pod = json.dumps(objects.pod(gpus=1))
    result = CliRunner().invoke(main, [*command, "--sub-node-pods", "share"], input=pod)
    assert (result.exit_code, "--sub-node-pods share needs --placement clique" in result.output) == (2, True)


def test_no_pod_shares_where_no_share_is_allowed():
    report = explain(objects.pod(gpus=1), options=(*SHARING, "--max-shares", "0"))
    assert (report["workloads"][0]["shared"], report["codes"]) == (False, ["SubNodeClaim"])
    assert "--max-shares" in report["findings"][0]["message"]


@pytest.mark.parametrize(
    ("fields", "shared", "codes"),
    [
        ({}, True, ["SelectsOtherGPUs", "GPUsForOneDomain"]),
        ({"hostNetwork": True}, False, ["SelectsOtherGPUs", "SubNodeClaim"]),
    ],
)
def test_another_warning_does_not_decide_whether_a_small_pod_shares(fields, shared, codes):
    pod = objects.pod(gpus=1, nodeSelector={"nvidia.com/gpu.product": "NVIDIA-B200"}, **fields)
    report = explain(pod, options=SHARING)
    assert (report["workloads"][0]["shared"], report["codes"]) == (shared, codes)


@pytest.mark.parametrize(
    ("manifest", "code", "said"),
    [
        (objects.workload("Job", "one", 1, 1), "SubNodeClaim", "runs to completion"),
        (indexed_job("one", 1, gpus=1), "GPUsStranded", "3 idle GPU(s)"),
        (indexed_job("six", 6, gpus=1), "GPUsStranded", "2 idle GPU(s)"),
        (objects.workload("Deployment", "web", 5, 1), "GPUsForOneDomain", "3 GPU(s) idle"),
    ],
)
def test_explain_counts_the_gpus_that_small_pods_will_leave_idle(manifest, code, said):
    (finding,) = explain(manifest, options=SHARING)["findings"]
    assert (finding["code"], said in finding["message"]) == (code, True)


@pytest.mark.parametrize(("segment", "codes"), [(72, []), (144, ["GangWillSplit"])])
def test_a_segment_of_small_pods_is_counted_by_its_shares(segment, codes):
    job = indexed_job("train", 144, gpus=1, annotations={"nvlink-webhook.io/segment-size": str(segment)})
    assert explain(job, options=SHARING)["codes"] == codes
