"""The annotation nvlink-webhook.io/clique, and the gate that placement adds."""

import pytest

from tests.harness import objects
from tests.harness.gang_manifests import INTENT, REVIEWS, own_affinity, recorded_pod
from tests.harness.objects import GROUP, INDEX, PARTITION, pod
from tests.harness.offline import admit
from tests.harness.racks import CLIQUE, GATE

JOB = {"batch.kubernetes.io/job-name": "train"}
GROVE = {"app.kubernetes.io/part-of": "moe", "grove.io/podcliqueset-replica-index": "1"}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
OTHER_GATE = {"name": "acme.io/quota"}


def job_pod(gpus=4, annotations=None, **spec):
    return pod(gpus=gpus, labels=JOB, annotations=annotations, **spec)


def placed(subject, *manifests, **policy):
    return admit(subject, *manifests, placement="clique", **policy)


def gates(admitted):
    return admitted.pod["spec"].get("schedulingGates", [])


def requires_its_peers(admitted):
    return PARTITION in str(admitted.pod["spec"]["affinity"]["podAffinity"].get(REQUIRED))


def on_nodes(operator):
    term = {"matchExpressions": [{"key": CLIQUE, "operator": operator, "values": ["a"]}]}
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}


@pytest.mark.parametrize(
    ("annotations", "placement", "domain", "required", "gated"),
    [
        ({INTENT: "preferred"}, "off", objects.DOMAIN, False, False),
        ({INTENT: "any"}, "off", objects.DOMAIN, False, False),
        ({INTENT: "required"}, "off", "nvl-job-train-", True, False),
        ({INTENT: "required", GROUP: "a"}, "off", "nvl-group-a-", True, False),
        ({INTENT: "any", INDEX: "0"}, "off", objects.DOMAIN, True, False),
        ({}, "clique", objects.DOMAIN, False, True),
        ({INTENT: "preferred"}, "clique", objects.DOMAIN, False, True),
        ({INTENT: "any"}, "clique", objects.DOMAIN, False, False),
        ({INTENT: "required"}, "clique", "nvl-job-train-", False, True),
        ({INTENT: "any", INDEX: "0"}, "clique", objects.DOMAIN, False, True),
    ],
)
def test_the_annotation_decides_domain_affinity_and_gate(annotations, placement, domain, required, gated):
    admitted = admit(job_pod(annotations=annotations), placement=placement)
    assert admitted.domain.startswith(domain)
    assert (requires_its_peers(admitted), GATE in gates(admitted)) == (required, gated)


@pytest.mark.parametrize("placement", ["off", "clique"])
@pytest.mark.parametrize("value", ["", "Required", "true", "required ", "a\n" * 500])
def test_a_bad_value_is_denied_with_the_rule(value, placement):
    admitted = admit(job_pod(annotations={INTENT: value}), placement=placement)
    assert (admitted.allowed, admitted.reason) == (False, "InvalidClique")
    assert "use preferred, required or any" in admitted.message
    assert admitted.message.isprintable()
    assert len(admitted.message) < 300


def test_an_opt_out_beats_a_bad_value():
    assert admit(job_pod(annotations={INTENT: "x"}), objects.workload_config(True)).reason == "OptedOut"


@pytest.mark.parametrize("scope", ["namespace", "gang"])
@pytest.mark.parametrize(("annotations", "partitions"), [({INTENT: "required"}, 2), ({INDEX: "0"}, 1)])
def test_unlike_an_index_required_never_joins_the_replicas_of_one_template(scope, annotations, partitions):
    one_replica = [recorded_pod(name, annotations) for name in ("lws-leader-before-its-webhook", "lws-worker")]
    another = recorded_pod("lws-worker", annotations)
    another["metadata"]["labels"]["leaderworkerset.sigs.k8s.io/group-index"] = "2"
    admitted = [admit(each, domain_scope=scope) for each in (*one_replica, another)]
    labels = [each.pod["metadata"]["labels"][PARTITION] for each in admitted]
    assert all(map(requires_its_peers, admitted))
    assert (labels[0], len(set(labels))) == (labels[1], partitions)


@pytest.mark.parametrize("placement", ["off", "clique"])
def test_required_without_a_gang_changes_nothing(placement):
    plain, annotated = (pod(owner=("ReplicaSet", "web"), annotations=each) for each in (None, {INTENT: "required"}))
    assert admit(annotated, placement=placement).patch == admit(plain).patch


@pytest.mark.parametrize(("value", "reason"), [("required", "Claimed"), ("preferred", "SubNode"), ("any", "SubNode")])
def test_required_asks_for_a_domain_where_small_pods_are_skipped(value, reason):
    assert admit(job_pod(1, {INTENT: value}), sub_node_pods="skip").reason == reason


GATED_REVIEWS = {
    "disaggregated-decode",
    "disaggregated-prefill",
    "jobset-worker",
    "lws-leader",
    "lws-leader-before-its-webhook",
    "lws-worker",
}


@pytest.mark.parametrize("scope", ["namespace", "gang"])
@pytest.mark.parametrize("name", sorted(path.stem for path in REVIEWS.glob("*.json")))
def test_a_recorded_pod_is_gated_once_unless_its_operator_chooses(name, scope):
    expected = admit(recorded_pod(name), domain_scope=scope).pod
    if name in GATED_REVIEWS:
        expected["spec"]["schedulingGates"] = [GATE]
    once = placed(recorded_pod(name), domain_scope=scope)
    assert once.pod == expected
    assert placed(once.pod, domain_scope=scope).patch == []


@pytest.mark.parametrize(
    ("subject", "gated"),
    [
        pytest.param(job_pod(schedulerName="default-scheduler"), True, id="the default scheduler"),
        pytest.param(job_pod(schedulerName="kai-scheduler"), False, id="another scheduler"),
        pytest.param(pod(labels=GROVE), False, id="Grove"),
        pytest.param(job_pod(4, {"kueue.x-k8s.io/podset-preferred-topology": CLIQUE}), False, id="Kueue prefers"),
        pytest.param(job_pod(4, {"kueue.x-k8s.io/podset-unconstrained-topology": "true"}), False, id="Kueue packs"),
        pytest.param(job_pod(schedulingGates=[OTHER_GATE]), True, id="another gate"),
        pytest.param(job_pod(schedulingGates=[{"name": "kueue.x-k8s.io/topology"}]), True, id="Kueue's gate alone"),
        pytest.param(job_pod(nodeSelector={CLIQUE: "a"}), False, id="names its clique in a selector"),
        pytest.param(job_pod(affinity=on_nodes("In")), False, id="names its clique in an affinity"),
        pytest.param(job_pod(affinity=on_nodes("NotIn")), True, id="only avoids a clique"),
        pytest.param(job_pod(1), False, id="independent small replicas"),
        pytest.param(job_pod(1, {"batch.kubernetes.io/job-completion-index": "0"}), True, id="small but indexed"),
        pytest.param(job_pod(1, {INTENT: "preferred"}), True, id="small but annotated"),
        pytest.param(job_pod(1, {GROUP: "auto"}), True, id="small but grouped"),
        pytest.param(job_pod(0), False, id="no GPUs"),
        pytest.param(job_pod(4, {GROUP: "none"}), False, id="the group none"),
        pytest.param(pod(), False, id="no gang"),
        pytest.param(pod(annotations={GROUP: "a"}), True, id="a named group"),
    ],
)
def test_only_a_gangs_claiming_pods_whose_clique_nobody_else_chooses_are_gated(subject, gated):
    assert (
        gates(placed(subject, cpu_pod_affinity="always")) == subject["spec"].get("schedulingGates", []) + [GATE] * gated
    )


def test_an_opted_out_namespace_gets_no_gate():
    assert placed(job_pod(), objects.workload_config(True)).patch == []


@pytest.mark.parametrize(
    ("subject", "required"),
    [
        pytest.param(job_pod(4, {INDEX: "0"}), False, id="the pin stands in"),
        pytest.param(pod(annotations={INDEX: "0"}), True, id="no declared size"),
        pytest.param(pod(annotations={INDEX: "0"}, affinity=own_affinity()), False, id="no size, and its own affinity"),
        pytest.param(job_pod(4, {INDEX: "0"}, schedulerName="kai"), True, id="no pin will come"),
        pytest.param(job_pod(0, {INDEX: "0"}), True, id="no GPUs, and an index"),
        pytest.param(job_pod(0, {INTENT: "required"}), False, id="no GPUs, and required"),
    ],
)
def test_under_placement_affinity_is_required_only_where_a_pin_may_not_come(subject, required):
    once = placed(subject, cpu_pod_affinity="always")
    assert requires_its_peers(once) == required
    assert placed(once.pod, cpu_pod_affinity="always").patch == []


@pytest.mark.parametrize(
    "change",
    [
        {"schedulerName": "kai-scheduler"},
        {"nodeSelector": {CLIQUE: "a"}},
        {"nodeSelector": {"kubernetes.io/hostname": "a-0"}},
    ],
)
def test_a_later_webhook_that_takes_over_gets_the_gate_removed_and_the_requirement_back(change):
    first = placed(job_pod(4, {INTENT: "required"}, schedulingGates=[OTHER_GATE]))
    first.pod["spec"] |= change
    second = placed(first.pod)
    assert gates(second) == [each for each in gates(first) if each != GATE] != gates(first)
    assert requires_its_peers(second)
    assert placed(second.pod).patch == []


def test_a_later_webhook_that_names_a_node_gets_the_gate_removed():
    """The API server refuses a Pod that has both."""
    first = placed(job_pod())
    first.pod["spec"]["nodeName"] = "a-0"
    assert (gates(first), gates(placed(first.pod))) == ([GATE], [])


@pytest.mark.parametrize(
    ("annotations", "manifests", "placement", "expected"),
    [
        ({}, [], "clique", [GATE]),
        ({}, [], "off", []),
        ({INTENT: "any"}, [], "clique", []),
        ({GROUP: "none"}, [], "off", []),
        ({}, [objects.workload_config(True)], "off", []),
    ],
)
def test_a_copy_of_a_gated_pod_is_placed_afresh_or_set_free(annotations, manifests, placement, expected):
    copy = placed(job_pod()).pod
    copy["metadata"]["annotations"] = annotations
    again = admit(copy, *manifests, placement=placement)
    assert again.pod == copy | {"spec": copy["spec"] | {"schedulingGates": expected}}


@pytest.mark.parametrize("placement", ["off", "clique"])
def test_a_copy_of_a_pinned_pod_is_left_alone(placement):
    copy = placed(job_pod()).pod
    copy["spec"] |= {"schedulingGates": [], "nodeSelector": {CLIQUE: "a"}}
    assert admit(copy, placement=placement).reason == "AlreadyApplied"
