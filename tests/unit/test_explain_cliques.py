"""What `explain` says of gangs and cliques, with no cluster."""

import json

import pytest

from tests.harness import objects
from tests.harness.explaining import annotated, explain, run
from tests.harness.gang_manifests import (
    INTENT,
    JOB_SET_EXCLUSIVE,
    LWS,
    job_set,
    leader_worker_set,
    own_affinity,
    pod_clique_set,
    ray_cluster,
    ray_group,
    replicated_job,
    template,
)
from tests.harness.objects import GROUP, INDEX, pod, workload
from tests.harness.offline import admit
from tests.harness.operators import EXAMPLES
from tests.harness.racks import CLIQUE, indexed_job
from tests.harness.tools import ROOT

INDEXED, REQUIRED, ANY = {INDEX: "0"}, {INTENT: "required"}, {INTENT: "any"}
EXCLUSIVE_JOBS, EXCLUSIVE_GROUPS = {JOB_SET_EXCLUSIVE: CLIQUE}, {f"{LWS}/exclusive-topology": CLIQUE}
KUEUE = "kueue.x-k8s.io/podset-"
TOO_LARGE, WILL_SPLIT = ["GangTooLarge"], ["GangWillSplit"]


def warnings(*manifests, options=()):
    report = explain(*manifests, options=["--strict", "--ignore=SubNodeClaim", *options])
    assert report["exit"] == bool(report["codes"])
    return report["codes"]


def in_subgroups(size, subgroup_size, policy_type="LeaderWorker", **group):
    policy = {"subGroupSize": subgroup_size, "subGroupPolicyType": policy_type}
    annotations = {f"{LWS}/subgroup-exclusive-topology": CLIQUE}
    return leader_worker_set(size, annotations=annotations, subGroupPolicy=policy, **group)


def in_slices(size):
    return {f"{KUEUE}slice-required-topology": CLIQUE} | ({f"{KUEUE}slice-size": str(size)} if size else {})


@pytest.mark.parametrize(
    ("case", "code"),
    [
        ("larger-than-rack", "GangTooLarge"),
        ("on-lws-replicas", "IndexJoinsReplicas"),
        ("with-exclusive-topology", "TopologyConflict"),
        ("with-own-affinity", "AffinityConflict"),
    ],
)
def test_each_known_mistake_with_an_index_fails_strict(case, code):
    result = run(ROOT / f"tests/data/index-mistakes/{case}.yaml", "--strict", "-o", "json")
    assert ([each["code"] for each in json.loads(result.stdout)["findings"]], result.exit_code) == ([code], 1)


@pytest.mark.parametrize("options", [[], ["--domain-scope=gang", "--placement=clique"]])
def test_the_examples_have_no_findings(options):
    assert json.loads(run(EXAMPLES, "-o", "json", "--extra-gangs=disaggregatedset", *options).stdout)["findings"] == []


@pytest.mark.parametrize(
    ("manifest", "codes"),
    [
        (indexed_job("a", 18, annotations=REQUIRED), []),
        (indexed_job("a", 19, annotations=REQUIRED), TOO_LARGE),
        (indexed_job("a", 19, nodeSelector={CLIQUE: "a"}), TOO_LARGE),
        (indexed_job("a", 19), WILL_SPLIT),
        (indexed_job("a", 10**12), WILL_SPLIT),
        (indexed_job("a", 19, annotations=ANY), []),
        (indexed_job("a", 19, annotations=ANY | INDEXED), TOO_LARGE),
        (indexed_job("a", 19, gpus=1), WILL_SPLIT),
        (indexed_job("a", 19, gpus=0), []),
        (workload("Job", "a", 19, gpus=1), []),
        (workload("StatefulSet", "a", 19, gpus=1), []),
        (workload("StatefulSet", "a", 19), WILL_SPLIT),
        (workload("Deployment", "a", 19), []),
        (workload("Deployment", "a", 19, annotations=INDEXED), TOO_LARGE),
        (leader_worker_set(18, replicas=5, worker=template(annotations=REQUIRED)), []),
        (leader_worker_set(10, replicas=2, worker=template(annotations={GROUP: "g"})), WILL_SPLIT),
        (leader_worker_set(19, leaderTemplate=template(0)), []),
        (leader_worker_set(19, leaderTemplate=template()), WILL_SPLIT),
        (leader_worker_set(19, annotations=EXCLUSIVE_GROUPS), TOO_LARGE),
        (leader_worker_set(19, annotations={f"{LWS}/exclusive-topology": "zone"}), WILL_SPLIT),
        (leader_worker_set(36, subGroupPolicy={"subGroupSize": 18}), WILL_SPLIT),
        (in_subgroups(36, 18), []),
        (in_subgroups(36, 18, leaderTemplate=template()), []),
        (in_subgroups(37, 18), TOO_LARGE),
        (in_subgroups(37, 18, leaderTemplate=template()), TOO_LARGE),
        (in_subgroups(37, 18, leaderTemplate=template(0)), []),
        (in_subgroups(37, 18, "LeaderExcluded", leaderTemplate=template()), []),
        (job_set(replicated_job("w", 2, 18)), WILL_SPLIT),
        (job_set(replicated_job("w", 2, 18), annotations=EXCLUSIVE_JOBS), []),
        (job_set(replicated_job("w", 2, 18, annotations=EXCLUSIVE_JOBS)), []),
        (job_set(replicated_job("w", 2, 19), annotations=EXCLUSIVE_JOBS), TOO_LARGE),
        (job_set(replicated_job("w", 2, 18, template(annotations=in_slices(None)))), []),
        (job_set(*(replicated_job(n, 2, 9, template(4, {f"{KUEUE}required-topology": CLIQUE})) for n in "ab")), []),
        (job_set(replicated_job("w", 2, 10, template(4, {f"{KUEUE}required-topology": CLIQUE}))), TOO_LARGE),
        (indexed_job("a", 36, annotations=in_slices(18)), []),
        (indexed_job("a", 38, annotations=in_slices(19)), TOO_LARGE),
        (indexed_job("a", 19, annotations={f"{KUEUE}preferred-topology": CLIQUE}), WILL_SPLIT),
        (ray_cluster(ray_group("g", 10, hosts=18)), []),
        (ray_cluster(ray_group("g", 10), ray_group("h", 10)), WILL_SPLIT),
        (pod_clique_set(9, replicas=5, scaled=2), []),
        (pod_clique_set(9, scaled=3), WILL_SPLIT),
    ],
)
def test_a_gang_or_its_operators_unit_must_fit_a_clique(manifest, codes):
    assert warnings(manifest) == codes


def test_the_option_sets_the_size_of_a_clique():
    (finding,) = explain(indexed_job("a", 5), options=["--nodes-per-clique=4"])["findings"]
    assert "its 5 Pods need a node each, and a clique has 4" in finding["message"]
    assert warnings(indexed_job("a", 36), options=["--nodes-per-clique=36"]) == []
    assert run("-", "--nodes-per-clique=0", stdin=json.dumps(pod())).exit_code == 2


def test_an_index_adds_up_the_objects_of_one_namespace():
    one, other = (workload("StatefulSet", name, 10, annotations=INDEXED) for name in "ab")
    (finding,) = explain(one, other)["findings"]
    assert (finding["code"], finding["subject"]) == ("GangTooLarge", "StatefulSet/a, StatefulSet/b")
    assert warnings(one, annotated(other, "elsewhere", "namespace")) == []


def test_a_users_own_labels_make_a_gang_of_a_deployment():
    assert warnings(workload("Deployment", "a", 19), options=["--gang-labels=app"]) == WILL_SPLIT


def test_an_opted_out_gang_is_not_measured():
    assert warnings(objects.workload_config(True), indexed_job("a", 19, annotations=INDEXED)) == ["OptOutMultiNode"]


@pytest.mark.parametrize(
    ("manifest", "codes"),
    [
        (leader_worker_set(2, 1, template(annotations=INDEXED)), []),
        (leader_worker_set(2, 2, template(annotations=REQUIRED)), []),
        (leader_worker_set(10, 2, template(annotations=INDEXED)), ["IndexJoinsReplicas", "GangTooLarge"]),
        (ray_cluster(ray_group("g", 2, 2, template(annotations=INDEXED))), ["IndexJoinsReplicas"]),
        (pod_clique_set(2, 2, INDEXED), ["IndexJoinsReplicas"]),
        (workload("StatefulSet", "a", 4, annotations=INDEXED), []),
        (leader_worker_set(2, 1, template(annotations=INDEXED), EXCLUSIVE_GROUPS), ["TopologyConflict"]),
        (leader_worker_set(2, 2, template(annotations=REQUIRED), EXCLUSIVE_GROUPS), []),
        (job_set(replicated_job("w", 2, 2, template(4, REQUIRED)), annotations=EXCLUSIVE_JOBS), ["TopologyConflict"]),
        (workload("Deployment", "a", 2, annotations=REQUIRED), ["RequiredWithoutGang"]),
        (workload("Deployment", "a", 2, annotations=REQUIRED | {GROUP: "g"}), []),
        (annotated(indexed_job("a", 2), REQUIRED), ["AnnotationOnOwner"]),
        (indexed_job("a", 2, labels=REQUIRED), ["AnnotationAsLabel"]),
        (indexed_job("a", 2, annotations={INTENT: "yes"}), ["InvalidClique"]),
    ],
)
@pytest.mark.parametrize("placement", ["off", "clique"])
def test_a_mistake_in_asking_for_one_clique_is_named(manifest, codes, placement):
    assert warnings(manifest, options=[f"--placement={placement}"]) == codes


@pytest.mark.parametrize(
    ("manifest", "without_placement", "with_placement"),
    [
        (pod(annotations=INDEXED, affinity=own_affinity()), True, False),
        (indexed_job("a", 2, annotations=REQUIRED, affinity=own_affinity()), True, False),
        (indexed_job("a", 2, annotations=REQUIRED, affinity=own_affinity(), schedulerName="kai"), True, True),
        (indexed_job("a", 2, affinity=own_affinity()), False, False),
        (
            pod(annotations=INDEXED, affinity=own_affinity("preferredDuringSchedulingIgnoredDuringExecution")),
            False,
            False,
        ),
        (admit(pod(annotations=INDEXED)).pod, False, False),
    ],
)
def test_required_affinity_conflicts_with_the_pods_own_unless_a_pin_replaces_it(
    manifest, without_placement, with_placement
):
    assert warnings(manifest) == ["AffinityConflict"] * without_placement
    assert warnings(manifest, options=["--placement=clique"]) == ["AffinityConflict"] * with_placement


@pytest.mark.parametrize(
    ("manifest", "gated"),
    [
        (indexed_job("a", 2, gpus=1), True),
        (workload("Job", "a", 2, gpus=1), False),
        (workload("StatefulSet", "a", 2), True),
        (workload("StatefulSet", "a", 2, gpus=1), False),
        (leader_worker_set(2), True),
        (leader_worker_set(2, annotations=EXCLUSIVE_GROUPS), False),
        (job_set(replicated_job("w", 2, 2), annotations=EXCLUSIVE_JOBS), False),
    ],
)
def test_it_shows_which_pods_placement_would_gate(manifest, gated):
    assert not explain(manifest)["workloads"][0]["gated"]
    assert explain(manifest, options=["--placement=clique"])["workloads"][0]["gated"] == gated
    assert ("Claimed (gated)" in run("-", "--placement=clique", stdin=json.dumps(manifest)).stdout) == gated
