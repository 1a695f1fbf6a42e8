"""The cases of room that the control plane of the tests cannot show. tests/cluster/test_room*.py have the others."""

import pytest

from nvlink_webhook.fabric._claims import template_record
from nvlink_webhook.fabric._devices import Served
from nvlink_webhook.fabric._nodes import ELSEWHERE
from nvlink_webhook.fabric._room import Room
from nvlink_webhook.model.claims import ResourceClaimTemplate
from nvlink_webhook.offline import manifests
from nvlink_webhook.placement._planner import AHEAD_WAIT, Timers, plan_releases
from nvlink_webhook.policy.settings import Policy
from tests.harness import objects
from tests.harness.fabrics import NAMESPACE, START, World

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
