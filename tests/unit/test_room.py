"""The cases of room that the control plane of the tests cannot show. tests/cluster/test_room*.py have the others."""

import pytest

from nvlink_webhook.fabric import _repulsions
from nvlink_webhook.fabric._claims import ClaimRecord, template_record
from nvlink_webhook.fabric._devices import Device, Offer, Served
from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._needs import CLAIMED_GPUS
from nvlink_webhook.fabric._nodes import ELSEWHERE, host_record
from nvlink_webhook.fabric._pods import record_of
from nvlink_webhook.fabric._room import Room
from nvlink_webhook.fabric._usage import Prospects, use_of
from nvlink_webhook.model._full_pod import FullPod
from nvlink_webhook.model.claims import ResourceClaimTemplate
from nvlink_webhook.model.scheduling import Node
from nvlink_webhook.offline import manifests
from nvlink_webhook.placement._planner import plan_releases
from nvlink_webhook.placement._steps import AHEAD_WAIT
from nvlink_webhook.placement._timers import Timers
from nvlink_webhook.policy.settings import Policy
from tests.harness import objects
from tests.harness.fabrics import CHANNEL_0, NAMESPACE, START, World
from tests.harness.offline import admit

GPU = "nvidia.com/gpu"


def asked(*requests, **devices):
    return template_record(
        manifests.view(objects.claim_template("t", *requests, **devices), ResourceClaimTemplate), Policy()
    )


def pins(world, wait=30, after=1, **options):
    timers = plan_releases(world.fabric, world.sizes, Timers(), START, wait, **options).timers
    plan = plan_releases(world.fabric, world.sizes, timers, START + after, wait, **options)
    return [each.clique for each in plan.releases]


@pytest.mark.parametrize(
    ("operator", "bound", "value", "room"),
    [
        ("Gt", "900", "950", 1),
        ("Gt", "950", "950", 0),
        ("Lt", "951", "950", 1),
        ("Lt", "950", "950", 0),
        ("Gt", "1", "x", 0),
    ],
)
def test_a_toleration_can_compare_numbers(operator, bound, value, room):
    world = World()
    world.node("a-0", "a", taints=[{"key": "sla", "value": value, "effect": "NoSchedule"}])
    world.job("j", 1, tolerations=[{"key": "sla", "operator": operator, "value": bound}])
    assert len(Room(world.fabric).nodes("a", world.fabric.member(NAMESPACE, "j-0").needs)) == room


@pytest.mark.parametrize(
    ("template", "clique"),
    [
        (asked(objects.request("gpu.nvidia.com", count=4)), "a"),
        (asked(objects.request("gpu.nvidia.com", selectors=[{"cel": {"expression": "true"}}])), None),
        (asked(objects.request("gpu.nvidia.com", count=2), constraints=[{"matchAttribute": "a/numa"}]), None),
        (asked(objects.request("gpu.nvidia.com"), objects.request("rdma.example.com", "nic")), None),
        (None, None),
    ],
    ids=["plain GPUs", "a selector", "a constraint", "other devices", "not found"],
)
def test_a_gang_is_pinned_only_if_we_follow_all_that_its_claims_ask_for(template, clique):
    world = World(a=2, b=3)
    claims = [
        {"name": "channel", "resourceClaimTemplateName": objects.TEMPLATE},
        {"name": "more", "resourceClaimTemplateName": "t"},
    ]
    world.job("j", 2, intent="preferred")
    for name in ("j-0", "j-1"):
        world.change(name, "spec", resourceClaims=claims, containers=[objects.container(claims=["channel", "more"])])
    world.fabric.put_claim_template(NAMESPACE, "t", template)
    assert pins(world) == [clique] * 2


def test_a_resource_that_an_unknown_class_serves_holds_no_gang_and_gets_no_pin():
    world = World(a=2)
    world.job(
        "j", 2, intent="required", containers=[objects.container(resources={"limits": {GPU: 4, "example.com/nic": 1}})]
    )
    assert pins(world) == []
    world.fabric.put_class("nic", Served("example.com/nic", None))
    assert pins(world) == [None]


@pytest.mark.parametrize(
    ("fields", "clique"),
    [
        ({"volumes": [{"name": "scratch", "emptyDir": {}}, {"name": "host", "hostPath": {"path": "/"}}]}, "a"),
        ({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "everywhere"}}]}, "a"),
        ({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "local"}}]}, None),
        ({"volumes": [{"name": "data", "ephemeral": {"volumeClaimTemplate": {}}}]}, None),
        ({"topologySpreadConstraints": [{"whenUnsatisfiable": "ScheduleAnyway"}]}, "a"),
        ({"containers": [objects.container(gpus=4, ports=[{"hostPort": 80, "hostIP": "192.0.2.1"}])]}, None),
        ({"nodeSelector": {f"key-{number}": "x" * 60 for number in range(200)}}, None),
    ],
)
def test_only_what_could_contradict_a_pin_costs_a_gang_its_pin(fields, clique):
    world = World(a=2, b=3)
    world.job("j", 2, **fields)
    assert pins(world, free_volumes={(NAMESPACE, "everywhere")}) == [clique] * 2


def test_with_placement_off_a_gang_waits_only_briefly_for_the_pod_that_went_ahead():
    world = World(a=3)
    world.job("j", 3, intent="required", topologySpreadConstraints=[{"whenUnsatisfiable": "DoNotSchedule"}])
    assert (pins(world, wait=None), pins(world, wait=None, after=AHEAD_WAIT)) == ([None], [None] * 3)


def test_a_node_whose_gpus_dra_serves_stays_in_its_clique_while_its_label_is_away():
    world = World(a=1)
    world.fabric.put_node("a-0", ELSEWHERE)
    world.fabric.put_node("cpu-0", ELSEWHERE)
    assert [(host.name, host.clique, host.usable) for host in world.fabric.hosts.values()] == [("a-0", "a", False)]


def gpus_through_dra(world, node, allocatable):
    status = {"allocatable": {"pods": "110", **allocatable}, "conditions": [{"type": "Ready", "status": "True"}]}
    manifest = {"metadata": {"name": node, "labels": {"nvidia.com/gpu.clique": "a"}}, "status": status}
    world.fabric.put_node(node, host_record(manifests.view(manifest, Node), Policy()))
    gpus = tuple(Device("gpu.nvidia.com", f"gpu-{number}", CLAIMED_GPUS) for number in range(2))
    world.fabric.put_slice(node, Offer(node, gpus))
    world.fabric.put_class("gpu.nvidia.com", Served(GPU, CLAIMED_GPUS))
    return world.fabric.hosts[node]


@pytest.mark.parametrize(
    ("allocatable", "resource", "free"),
    [({}, GPU, 2), ({GPU: "0"}, GPU, 2), ({GPU: "4"}, GPU, 4), ({GPU: "4"}, CLAIMED_GPUS, 2)],
)
def test_dra_serves_gpus_wherever_no_device_plugin_offers_any(allocatable, resource, free):
    world = World()
    world.fabric = Fabric(4, slices_known=True)
    assert world.fabric.resources.free(gpus_through_dra(world, "a-0", allocatable), resource) == 1000 * free


@pytest.mark.parametrize("allocatable", [{}, {GPU: "0"}])
def test_without_slices_such_a_node_is_taken_to_have_the_usual_gpus(allocatable):
    world = World()
    host = gpus_through_dra(world, "a-0", allocatable)
    world.fabric.put_class("gpu.nvidia.com", None)
    assert (world.fabric.resources.free(host, GPU), use_of(world.fabric, host, Prospects(world.fabric, {})).gpus) == (
        4000,
        4,
    )


def test_a_pod_with_our_channel_and_no_gpus_strands_them_all():
    world = World(a=1)
    world.put(objects.pod("cpu", 0, templates={"channel": objects.TEMPLATE}, nodeName="a-0"))
    world.fabric.put_claim(NAMESPACE, "claim", ClaimRecord((("a-0", CHANNEL_0),), users=("cpu",)))
    assert use_of(world.fabric, world.fabric.hosts["a-0"], Prospects(world.fabric, {})).stranded == 4


def test_the_room_that_is_kept_for_a_gangs_nominated_pod_is_its_own():
    world = World(a=2)
    world.job("j", 2)
    world.change("j-0", "spec", schedulingGates=[], nodeSelector={"nvidia.com/gpu.clique": "a"})
    world.change("j-0", "status", nominatedNodeName="a-0")
    assert pins(world) == ["a"]
    assert Room(world.fabric).nodes("a", world.fabric.member(NAMESPACE, "j-1").needs) == ["a-1"]


def repelling(world, node, name="touchy", namespace="other", **term):
    """A Pod without GPUs that keeps every Pod away."""
    term = {"labelSelector": {}, "topologyKey": "kubernetes.io/hostname"} | term
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    pod = objects.pod(name, 0, nodeName=node, affinity=affinity)
    pod["metadata"]["namespace"] = namespace
    world.fabric.put_pod(namespace, name, record_of(manifests.view(pod, FullPod), Policy()))


@pytest.mark.parametrize(
    ("node", "term", "clique"),
    [
        ("a-0", {}, "a"),
        ("a-0", {"namespaces": ["other", "third"]}, "a"),
        ("a-0", {"namespaces": [NAMESPACE]}, "b"),
        ("a-0", {"namespaceSelector": {}}, "b"),
        ("a-0", {"namespaceSelector": {}, "labelSelector": {"matchLabels": {"app": "web"}}}, "a"),
        ("cpu-0", {"namespaceSelector": {}}, "a"),
        ("cpu-0", {"namespaceSelector": {}, "topologyKey": "no-such-label"}, "a"),
        ("cpu-0", {"namespaceSelector": {}, "topologyKey": "zone"}, None),
    ],
)
def test_another_pods_anti_affinity_counts_only_where_it_reaches(node, term, clique):
    world = World()
    for name in ("a-0", "a-1", "b-0", "b-1", "b-2"):
        world.node(name, name[0], {"zone": "one"})
    repelling(world, node, **term)
    world.job("j", 2)
    assert pins(world) == [clique] * 2
    world.fabric.put_pod("other", "touchy", None)
    assert pins(world) == ["a"] * 2


def test_where_anti_affinity_reaches_the_only_room_the_scheduler_places_the_first_pod():
    world = World(a=3, b=2)
    world.fill("b-0")
    repelling(world, "a-0", namespace=NAMESPACE)
    world.job("j", 2, intent="required")
    assert pins(world) == [None]
    world.change("j-0", "spec", schedulingGates=[])
    world.remove("filler-b-0")
    assert pins(world) == [], "the other Pod waits to see where the first is bound"


def test_a_tenants_many_terms_are_not_all_checked_against_anothers_gang(monkeypatch):
    world, checked = World(a=2), []
    for number in range(1000):
        repelling(world, "cpu-0", str(number), namespaceSelector={}, labelSelector={"matchLabels": {"n": str(number)}})
    world.job("j", 2)
    monkeypatch.setattr(_repulsions, "labels_meet", lambda *arguments: checked.append(arguments))
    assert (pins(world), len(checked)) == (["a"] * 2, 2 * _repulsions.MOST_TERMS)


def test_a_pod_group_is_the_schedulers_to_place():
    pod = objects.pod(annotations={objects.GROUP: "g"}, schedulingGroup={"podGroupName": "g"})
    assert "schedulingGates" not in admit(pod, placement="clique").pod["spec"]
