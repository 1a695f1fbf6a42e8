"""The annotation nvlink-webhook.io/segment-size: at admission, in the planner, in verdicts and in `explain`."""

import pytest

from nvlink_webhook.fabric._gangs import Gang
from nvlink_webhook.fabric._inquiry import Inquiry
from nvlink_webhook.fabric._verdict import judge_segments
from nvlink_webhook.placement._timers import PROMISE
from tests.harness import objects
from tests.harness.explaining import annotated, explain
from tests.harness.fabrics import START, World, key
from tests.harness.gang_manifests import (
    INTENT,
    LWS,
    job_set,
    leader_worker_set,
    manifest,
    ray_cluster,
    ray_group,
    replicated_job,
    template,
)
from tests.harness.offline import admit
from tests.harness.planning import WAIT, Leader
from tests.harness.racks import GATE, indexed_job

SEGMENT = "nvlink-webhook.io/segment-size"
INDEX = "batch.kubernetes.io/job-completion-index"
JOB = {"batch.kubernetes.io/job-name": "train"}


def of(size):
    return {SEGMENT: str(size)}


def segmented_job(world, size, per_segment, made=None, name="j", **fields):
    world.job(name, size, made, annotations=of(per_segment), **fields)
    world.declare(indexed_job(name, size, annotations=of(per_segment)))


@pytest.mark.parametrize("placement", ["off", "clique"])
@pytest.mark.parametrize(
    ("annotations", "cause"),
    [
        *(
            ({SEGMENT: value, INDEX: "0"}, "a whole number")
            for value in ("0", "", "-1", "1.5", "four", "4 ", "9" * 500)
        ),
        (of(4), "this Pod has none"),
        (of(4) | {INDEX: "0", objects.INDEX: "0"}, "ties it to one"),
    ],
)
def test_a_bad_value_or_a_pod_with_no_ordinal_is_refused(placement, annotations, cause):
    admitted = admit(objects.pod(labels=JOB, annotations=annotations), placement=placement)
    assert (admitted.allowed, admitted.reason, cause in admitted.message) == (False, "InvalidSegment", True)
    assert len(admitted.message) < 300


@pytest.mark.parametrize("placement", ["off", "clique"])
def test_all_segments_have_one_domain_and_no_affinity_requires_one_clique_of_them(placement):
    pods = (objects.pod(labels=JOB, annotations=of(16) | {INDEX: each, INTENT: "required"}) for each in ("0", "31"))
    first, last = (admit(each, placement=placement) for each in pods)
    assert first.domain == last.domain != objects.DOMAIN
    assert list(last.pod["spec"]["affinity"]["podAffinity"]) == ["preferredDuringSchedulingIgnoredDuringExecution"]
    assert (GATE in last.pod["spec"].get("schedulingGates", [])) == (placement == "clique")
    assert any("only with placement" in each for each in last.warnings) == (placement == "off")


@pytest.mark.parametrize("intent", [None, "required", "any"])
def test_a_job_of_32_lands_as_16_and_16(intent):
    world = World(a=18, b=18, c=10)
    segmented_job(world, 32, 16, intent=intent)
    Leader(world).settle()
    assert world.pins("j-") == ["a"] * 16 + ["b"] * 16


def test_segments_share_a_clique_and_the_last_may_be_short():
    world = World(a=9, b=18)
    segmented_job(world, 9, 4)
    Leader(world).settle()
    assert world.pins("j-") == ["a"] * 9


def test_a_required_gang_starts_only_when_all_its_segments_have_room():
    world = World(a=4, b=4)
    world.fill("b-0")
    segmented_job(world, 8, 4, made=2, intent="required")
    leader = Leader(world)
    leader.settle(10 * WAIT)
    assert len(world.fabric.gated) == 2
    message = leader.verdict(key("j")).findings[0].message
    assert "4 nodes in one clique for each of 2 segment(s)" in message
    assert "nearest to fitting b, which lacks 1 node(s)" in message
    world.remove("filler-b-0")
    leader.settle()
    assert world.pins("j-") == ["a", "a"]


def test_after_its_wait_a_preferred_gang_has_the_segments_pinned_that_fit():
    world = World(a=4, b=4, c=4)
    world.fill("b-0", "c-0")
    segmented_job(world, 8, 4)
    leader = Leader(world)
    leader.settle(WAIT - 1)
    assert len(world.fabric.gated) == 8
    leader.settle()
    assert (world.pins("j-"), world.fabric.gated) == (["a"] * 4 + [None] * 4, {})


@pytest.mark.parametrize("new_leader", [False, True])
def test_room_is_kept_for_a_segment_that_has_no_pod_yet(new_leader):
    world = World(a=4, b=4)
    segmented_job(world, 8, 4, made=1, intent="required")
    leader = Leader(world)
    leader.settle(), world.bind()
    leader = Leader(world) if new_leader else leader
    world.job("other", 2, intent="required")
    assert (leader.step(), leader.step(PROMISE), leader.step()) == ({}, {}, {"other": "a"})


@pytest.mark.parametrize("intent", [None, "required"])
def test_a_replaced_pod_rejoins_its_segment(intent):
    world = World(a=4, b=6, c=1)
    segmented_job(world, 8, 4, intent=intent)
    leader = Leader(world)
    leader.settle(), world.bind()
    for number in (1, 6):
        world.remove(f"j-{number}")
        world.member("j", number, intent=intent, annotations=of(4))
    leader.settle()
    assert (world.pins("j-1"), world.pins("j-6")) == (["a"], ["b"])


@pytest.mark.parametrize(
    ("nodes", "health", "segments"),
    [
        (["a-0", "a-1", "b-0", "b-1"], "Whole", ["Whole", "Whole"]),
        (["a-0", "a-1", "a-2", "b-1"], "Split", ["Whole", "Split"]),
    ],
)
def test_without_placement_each_segment_is_judged(nodes, health, segments):
    world = World(a=3, b=3)
    world.running("j", *nodes, annotations=of(2))
    verdict = Leader(world, now=START + 60).verdict(key("j"))
    gang = Gang(world.fabric.gangs[key("j")].values(), world.fabric, world.sizes)
    judged = judge_segments(gang, world.fabric, Inquiry(START + 60), set())
    assert (verdict.health, [each.health for _, each in judged]) == (health, segments)
    assert [each.message.startswith("the Pods of its segment 1 ") for each in verdict.findings] == [True] * (
        health == "Split"
    )


@pytest.mark.parametrize(
    ("size", "per_segment", "cause"), [(8, 5, "the 5 Pods of a segment"), (9, 3, "all its 9 Pods")]
)
def test_a_required_gang_whose_segments_could_never_fit_is_too_large(size, per_segment, cause):
    world = World(a=4, b=4)
    segmented_job(world, size, per_segment, intent="required")
    verdict = Leader(world).verdict(key("j"))
    assert (verdict.health, cause in verdict.findings[0].message) == ("TooLarge", True)


def kubeflow(kind, version, field, **roles):
    specs = {role: {"replicas": count, "template": template(annotations=of(4))} for role, count in roles.items()}
    return manifest(f"kubeflow.org/{version}", kind, {field: specs})


def job_set_pods(role, jobs, per_job):
    marks = {"jobset.sigs.k8s.io/jobset-name": "a", "jobset.sigs.k8s.io/replicatedjob-name": role}
    return [
        (marks | {"jobset.sigs.k8s.io/job-index": str(job)}, {INDEX: str(index)}, None)
        for job in range(jobs)
        for index in range(per_job)
    ]


def lws_pods(size, first=0):
    labels = {f"{LWS}/name": "a", f"{LWS}/group-index": "0"}
    # A worker is shown before the operator's webhook has given it its index.
    own = [
        {"apps.kubernetes.io/pod-index": str(each)} if each else {f"{LWS}/worker-index": "0"} for each in range(size)
    ]
    return [(labels | each, {f"{LWS}/size": str(size)}, None) for each in own[first:]]


def kubeflow_pods(owner, label, role, numbers):
    labels = {"training.kubeflow.org/job-name": "a", f"training.kubeflow.org/{label}": role}
    return [(labels | {"training.kubeflow.org/replica-index": str(each)}, {}, owner) for each in numbers]


PYTORCH, MPI = ("kubeflow.org/v1", "PyTorchJob"), ("kubeflow.org/v2beta1", "MPIJob")
SEGMENTED = template(annotations=of(4))
SHARDS = objects.workload("StatefulSet", "a", 8, annotations=of(4))
SHARDS["spec"]["ordinals"] = {"start": 3}
RAY = {"ray.io/cluster": "a", "ray.io/group": "g"}
OPERATORS = {
    "JobSet of 2 by 4": (job_set(replicated_job("w", 2, 4, SEGMENTED)), job_set_pods("w", 2, 4)),
    "JobSet of 4 by 2": (job_set(replicated_job("w", 4, 2, SEGMENTED)), job_set_pods("w", 4, 2)),
    "JobSet of two roles": (
        job_set(*(replicated_job(role, 1, 4, SEGMENTED) for role in "pq")),
        job_set_pods("p", 1, 4) + job_set_pods("q", 1, 4),
    ),
    "LeaderWorkerSet of 8": (leader_worker_set(8, worker=SEGMENTED), lws_pods(8)),
    "LeaderWorkerSet whose leader has no GPUs": (
        leader_worker_set(9, worker=SEGMENTED, leaderTemplate=template(0)),
        lws_pods(9, first=1),
    ),
    "StatefulSet from ordinal 3": (
        SHARDS,
        [({"apps.kubernetes.io/pod-index": str(each)}, {}, ("apps/v1", "StatefulSet")) for each in range(3, 11)],
    ),
    "PyTorchJob": (
        kubeflow("PyTorchJob", "v1", "pytorchReplicaSpecs", Worker=7, Master=1),
        kubeflow_pods(PYTORCH, "replica-type", "master", [0])
        + kubeflow_pods(PYTORCH, "replica-type", "worker", range(7)),
    ),
    "MPIJob": (
        kubeflow("MPIJob", "v2beta1", "mpiReplicaSpecs", Worker=8),
        kubeflow_pods(MPI, "job-role", "worker", range(8)),
    ),
    "a Ray replica": (
        ray_cluster(ray_group("g", 1, 8, SEGMENTED)),
        [
            (RAY | {"ray.io/worker-group-replica-name": "g-x", "ray.io/replica-host-index": str(n)}, {}, None)
            for n in range(8)
        ],
    ),
}


def add_pods(world, pods, annotations, first=0):
    for number, (labels, own, owner) in enumerate(pods, first):
        channel = {"channel": objects.TEMPLATE}
        pod = objects.pod(
            f"p{number}", labels=labels, annotations=own | annotations, templates=channel, schedulingGates=[GATE]
        )
        if owner:
            pod["metadata"]["ownerReferences"] = [
                {"apiVersion": owner[0], "kind": owner[1], "name": "a", "controller": True}
            ]
        world.put(pod)


@pytest.mark.parametrize("at_once", [True, False], ids=["at once", "in turn"])
@pytest.mark.parametrize("operator", OPERATORS)
def test_each_operators_pods_are_cut_by_their_ordinals(operator, at_once):
    owner, pods = OPERATORS[operator]
    world = World(a=5, b=5)
    leader = Leader(world)
    for first in [0] if at_once else range(len(pods)):
        add_pods(world, pods if at_once else pods[first : first + 1], of(4) | {INTENT: "required"}, first)
        world.declare(owner)
        leader.settle(), world.bind()
    assert world.pins("p") == ["a"] * 4 + ["b"] * 4
    assert explain(owner, options=["--strict", "--placement=clique", "--nodes-per-clique=5"])["codes"] == []


def test_a_leader_that_is_apart_from_the_segments_takes_no_room_for_more_pods():
    world, pods = World(a=4, b=4, c=1), lws_pods(9)
    leader = Leader(world)
    for first, some in ((0, pods[:1]), (1, pods[1:])):
        add_pods(world, some, of(4) | {INTENT: "required"}, first)
        leader.settle(), world.bind()
    assert world.pins("p") == ["c"] + ["a"] * 4 + ["b"] * 4


def test_segments_of_unlike_sizes_are_spread_evenly_if_only_that_fits():
    world = World(a=18, b=18)
    for size in (8, 6, 4):
        world.job(f"j{size}", 2 * size, intent="required", annotations=of(size) | {objects.GROUP: "g"})
    Leader(world).settle()
    assert sorted(world.pins("j")) == ["a"] * 18 + ["b"] * 18


def test_a_gang_whose_pods_are_all_replaced_does_not_wait_for_room_that_was_promised_to_itself():
    world = World(a=4, b=4)
    leader = Leader(world)
    segmented_job(world, 8, 4, intent="required")
    leader.settle()
    world.fill("b-0")
    segmented_job(world, 8, 4, intent="required")
    leader.settle()
    assert (len(world.fabric.gated), leader.last.kept.promised) == (8, {})
    world.remove("filler-b-0")
    leader.settle()
    assert world.fabric.gated == {}


def test_a_running_gang_that_is_scaled_beyond_the_room_is_parked_until_one_more_segment_fits():
    world = World(a=4, b=4)
    world.fill("b-0")
    leader = Leader(world)
    segmented_job(world, 4, 4, intent="required")
    leader.settle(), world.bind()
    for number in range(4, 40):
        world.member("j", number, intent="required", annotations=of(4))
    leader.settle()
    assert list(leader.timers.parked) == [key("j")]
    world.remove("filler-b-0")
    leader.settle()
    assert world.pins("j")[:9] == ["a"] * 4 + ["b"] * 4 + [None]


def test_rays_unlabelled_replicas_each_get_a_clique_and_a_replaced_pod_fills_the_gap():
    world, owner = World(a=18, b=18), ray_cluster(ray_group("g", 2, 12))
    leader = Leader(world)
    add_pods(world, [(RAY, {}, None)] * 5, {})
    world.declare(owner)
    leader.settle()
    add_pods(world, [(RAY, {}, None)] * 19, {}, first=5)
    leader.settle(), world.bind()
    assert sorted(world.pins("p")) == ["a"] * 12 + ["b"] * 12
    for name in ("p0", "p23", "p9"):
        world.remove(name)
    add_pods(world, [(RAY, {}, None)] * 3, {}, first=24)
    leader.settle()
    assert sorted(world.pins("p")) == ["a"] * 12 + ["b"] * 12


@pytest.mark.parametrize(("size", "offered"), [(32, 16), (36, 18), (37, 18), (20, 10)])
def test_explain_offers_segments_for_a_gang_larger_than_a_rack_and_is_content_with_them(size, offered):
    (finding,) = explain(indexed_job("big", size))["findings"]
    assert (finding["code"], f'{SEGMENT}: "{offered}"' in finding["remedy"]) == ("GangWillSplit", True)
    assert "turn on --placement clique" in finding["remedy"]
    report = explain(indexed_job("big", size, annotations=of(offered)), options=["--strict"])
    assert (report["exit"], report["codes"]) == (0, ["NoCliqueAffinity"])


@pytest.mark.parametrize(
    ("subject", "codes"),
    [
        (indexed_job("big", 40, annotations=of(20)), ["GangWillSplit"]),
        (objects.workload("Job", "plain", 4, annotations=of(2)), ["InvalidSegment"]),
        (annotated(indexed_job("a", 4), of(2)), ["AnnotationOnOwner"]),
        (indexed_job("a", 4, annotations={"nvlink-webhook.io/segmentsize": "2"}), ["MisspeltField"]),
        (indexed_job("a", 4, annotations={SEGMENT: 2}), ["InvalidManifest"]),
    ],
)
def test_explain_finds_mistakes_in_the_annotation(subject, codes):
    assert explain(subject, options=["--placement=clique"])["codes"] == codes
