import pytest

from nvlink_webhook.fabric._inquiry import Inquiry
from nvlink_webhook.fabric._verdict import STALLED, judge
from nvlink_webhook.model._timing import SETTLE
from tests.harness import objects
from tests.harness.fabrics import NAMESPACE, START, World, key

EARLY, SETTLED = 1, SETTLE + 1


def verdict(world, after=SETTLED):
    return judge(key("j"), world.fabric, world.sizes, Inquiry(START + after))


def summary(world, after=SETTLED):
    found = verdict(world, after)
    return found.health, [notice.code for notice in found.findings]


@pytest.mark.parametrize(
    ("nodes", "fields", "after", "health", "codes"),
    [
        (["a-0", "a-1"], {}, EARLY, "Whole", []),
        (["a-0", "b-0"], {}, EARLY, "Split", ["GangSplit"]),
        (["a-0", "b-0"], {"intent": "any"}, SETTLED, "Spanning", []),
        (["a-0"], {"size": 2}, SETTLED, "Starting", []),
        ([None, None], {}, SETTLED, "Pending", []),
        (["a-0", None], {}, EARLY, "Starting", []),
        (["a-0", None], {}, SETTLED, "PartlyBound", ["GangPartlyBound"]),
        (["a-0", "a-1", None], {"intent": "required"}, EARLY, "PartlyBound", ["GangPartlyBound"]),
        (["a-0", "a-1", None, None], {"intent": "required"}, EARLY, "TooLarge", ["GangTooLarge", "GangPartlyBound"]),
        (["a-0", "no-clique"], {}, SETTLED, "NoNVLink", ["NodeWithoutClique"]),
    ],
)
def test_the_verdict(nodes, fields, after, health, codes):
    world = World(a=2, b=3)
    world.node("no-clique", None)
    world.running("j", *nodes, **fields)
    assert summary(world, after) == (health, codes)


def test_a_split_names_the_cliques_and_one_that_has_room_once_the_gang_has_left():
    world = World(a=3, b=3)
    world.fill("a-2")
    world.running("j", "a-0", "b-0", "b-1")
    (notice,) = verdict(world).findings
    assert "2 in b, 1 in a" in notice.message
    assert "all of it fits b now" in notice.remedy
    world.fill("b-2")
    assert "no clique has room for all 3 now" in verdict(world).findings[0].remedy


def test_a_partly_bound_gang_counts_the_gpus_that_it_holds():
    world = World(a=2, b=3)
    world.running("j", "a-0", "a-1", None, intent="required")
    found = verdict(world)
    assert (found.bound, found.waiting, found.cliques, found.idle_gpus) == (2, 1, {"a": 2}, 8)
    assert "holds 8 GPUs idle" in found.findings[0].message


def test_a_held_gang_says_what_it_needs_by_its_declared_size_and_what_each_clique_has():
    world = World(a=3, b=3)
    world.fill("a-0", "b-0", "b-1")
    world.job("j", 3, made=1)
    assert summary(world) == ("Held", ["GangWaiting"])
    assert "3 nodes in one clique, each with 4 GPU(s)" in verdict(world).findings[0].message
    assert "a has 2, b has 1" in verdict(world).findings[0].message


def test_a_rolling_update_through_two_cliques_is_no_split_until_it_has_ended_there():
    world = World(a=2, b=2)
    world.running("j", "a-0", "b-0", labels={"controller-revision-hash": "old"})
    world.member("j", 1, gated=False, nodeName="b-0", labels={"controller-revision-hash": "new"})
    assert summary(world) == ("Updating", [])
    world.member("j", 0, gated=False, nodeName="a-0", labels={"controller-revision-hash": "new"})
    assert summary(world) == ("Split", ["GangSplit"])


def test_a_terminating_pod_does_not_count_and_hides_no_split_for_long():
    world = World(a=2, b=2)
    world.running("j", "a-0", "b-0", "b-1")
    world.terminate("j-2", by=START + 30)
    assert (summary(world, EARLY), verdict(world).cliques) == (("Updating", []), {"a": 1, "b": 1})
    assert summary(world) == ("Split", ["GangSplit"])


def test_a_label_that_is_away_for_a_moment_changes_nothing():
    world = World(a=2)
    world.running("j", "a-0", "a-1")
    assert world.node("a-0", None) == {key("j")}
    assert summary(world) == ("Whole", [])


def test_a_gang_without_channels_is_not_judged_but_one_pod_without_is_a_fault():
    world = World(a=2, b=2)
    world.running("j", "a-0", "b-0", channel=False)
    assert verdict(world) is None
    world.member("j", 1, gated=False, nodeName="a-1")
    assert summary(world) == ("NoNVLink", ["LacksChannel"])


def test_a_domain_that_is_not_ready_is_never_called_whole_and_is_a_fault_once_settled():
    world = World(a=2)
    world.running("j", "a-0", "a-1")
    world.domain(not_ready=True)
    assert (summary(world, EARLY), summary(world)) == (("Starting", []), ("NoNVLink", ["DomainNotReady"]))


def test_a_claim_of_a_replaced_or_deleted_domain_is_stale():
    world = World(a=2)
    world.running("j", "a-0", "a-1")
    world.domain(uid="uid-2")
    assert summary(world, EARLY) == ("NoNVLink", ["StaleClaim"])
    assert world.fabric.put_domain(NAMESPACE, objects.DOMAIN, None) == {key("j")}
    assert summary(world, EARLY) == ("NoNVLink", ["StaleClaim"])


def test_a_template_that_never_comes_is_a_fault_once_settled():
    world = World(a=2)
    world.job("j", 2, gated=False)
    world.change("j-0", "status", resourceClaimStatuses=[])
    world.fabric.put_claim_template(NAMESPACE, objects.TEMPLATE, None)
    assert (summary(world, EARLY), summary(world)) == (("Starting", []), ("NoNVLink", ["TemplateMissing"]))
    assert "NVIDIA's controller" in verdict(world).findings[0].remedy


@pytest.mark.parametrize(
    ("new_pod", "stalled"),
    [
        ({"nodeName": "b-0"}, ("Split", ["GangSplit"])),
        ({"nodeName": "a-1", "channel": False}, ("NoNVLink", ["LacksChannel"])),
        ({"nodeName": "a-1"}, ("Whole", [])),
    ],
)
def test_a_rollout_that_has_long_been_stalled_is_judged_as_it_stands(new_pod, stalled):
    world = World(a=2, b=2)
    world.running("j", "a-0", "a-1", labels={"controller-revision-hash": "old"})
    world.member("j", 1, gated=False, labels={"controller-revision-hash": "new"}, **new_pod)
    world.start("j-1")
    assert (summary(world, STALLED - 1), summary(world, STALLED)) == (("Updating", []), stalled)


def test_a_gang_that_is_too_large_is_told_its_declared_size():
    world = World(a=2, b=3)
    world.job("j", 500, made=1, intent="required")
    too_large, waiting = verdict(world).findings
    assert "its 500 Pods must share a clique, and even when empty none has nodes for more than 3" in too_large.message
    assert "500 nodes in one clique" in waiting.message
