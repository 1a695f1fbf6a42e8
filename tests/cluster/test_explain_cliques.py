"""`explain` against real cliques: a has two nodes, and b and c have four."""

import json

import pytest

from tests.harness import objects
from tests.harness.cluster import running_cluster
from tests.harness.racks import CLIQUE, Racks, indexed_job

REQUIRED = {"nvlink-webhook.io/clique": "required"}


@pytest.fixture(scope="module")
def cluster(control_plane_programs):
    with running_cluster(nodes=0) as running:
        running.racks = Racks(running, a=2, b=4, c=4)
        yield running


@pytest.fixture
def racks(cluster):
    yield cluster.racks
    cluster.racks.reset()


def findings(cluster, team, manifest, **how):
    report = cluster.report("explain", "-", "-n", team.name, stdin=json.dumps(manifest), **how)
    return {each["code"]: each["message"] for each in report["findings"]}


@pytest.mark.parametrize(
    ("job", "code", "words"),
    [
        (indexed_job("train", 3), "CliqueRoom", "all its 3 Pods fit c now"),
        (indexed_job("train", 4), "CliqueRoom", "no clique has room for all its 4 Pods now; of free nodes, c has 3"),
        (indexed_job("train", 5), "GangWillSplit", "no clique has more than 4"),
        (indexed_job("train", 5, annotations=REQUIRED), "GangTooLarge", "no clique has more than 4"),
        (indexed_job("train", 3, nodeSelector={CLIQUE: "a"}), "GangTooLarge", "no clique has more than 2"),
        (indexed_job("train", 2, nodeSelector={"pool": "other"}), "CliqueRoom", "no node of a clique can take one"),
    ],
)
def test_it_goes_by_the_real_cliques(cluster, racks, team, job, code, words):
    racks.leave_free(b=1, c=3)
    found = findings(cluster, team, job)
    assert list(found) == [code]
    assert words in found[code]


def test_a_running_gang_does_not_stand_in_its_own_way(cluster, racks, team):
    racks.leave_free(a=0, b=0)
    team.create(indexed_job("train", 4))
    racks.wait_for(team, "train", 4)
    assert findings(cluster, team, indexed_job("train", 4)) == {"CliqueRoom": "all its 4 Pods fit c now"}


def test_a_tenant_who_may_not_see_the_nodes_gets_the_options_answer(cluster, team):
    found = findings(cluster, team, indexed_job("train", 19), kubeconfig=cluster.tenant(team.name))
    assert "a clique is taken to have 18 nodes" in found["CheckSkipped"]
    assert "a clique has 18" in found["GangWillSplit"]


def test_a_tenant_who_may_not_read_the_webhooks_options_is_told_that_a_domains_name_is_a_guess(cluster, team):
    manifests = json.dumps([indexed_job("train", 2), objects.pod(annotations={objects.GROUP: "named"})])
    tenant = cluster.tenant(team.name, "edit")
    report = cluster.report("explain", "-", "-n", team.name, stdin=manifests, kubeconfig=tenant)
    job, named = (each["domainNote"] for each in report["workloads"])
    assert (job.startswith("a guess"), named) == (True, None)
