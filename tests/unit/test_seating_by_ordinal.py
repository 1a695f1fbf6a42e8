"""Gangs whose seats follow from their ordinals, from admission through the planner to their nodes."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nvlink_webhook.fabric._claims import ClaimRecord
from nvlink_webhook.fabric._inquiry import Inquiry
from nvlink_webhook.fabric._sizes import Declared, numbering_in
from nvlink_webhook.fabric._verdict import judge
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.sharing._reseating import PATIENCE, Reseater
from nvlink_webhook.workloads.interface import Owned
from tests.harness import objects
from tests.harness.fabrics import CHANNEL_0, NAMESPACE, key
from tests.harness.gang_manifests import LWS, job_set, manifest, replicated_job, template
from tests.harness.racks import CLIQUE
from tests.harness.seating import HOSTNAME, WAIT, Nodes

SEGMENT, INDEX = "nvlink-webhook.io/segment-size", "batch.kubernetes.io/job-completion-index"
LOST_IMEX = "nvlink-webhook.io/lost-imex"


def sizes(shares):
    return list(Counter(shares).values())


def any_node(data):
    return lambda nodes: data.draw(st.sampled_from(nodes))


def admit_stateful(world, index, replicas=4):
    labels = {"apps.kubernetes.io/pod-index": str(index), "statefulset.kubernetes.io/pod-name": f"web-{index}"}
    annotations, owner = {"nvlink-webhook.io/clique": "required"}, ("apps/v1", "StatefulSet")
    world.sizes[NAMESPACE, Owned("apps/v1", "statefulsets", "web")] = replicas
    return world.admit_by_ordinal(Declared(replicas, replicas), owner=owner, labels=labels, annotations=annotations)


@settings(max_examples=60, deadline=None)
@given(size=st.integers(2, 12), smaller=st.lists(st.integers(1, 3), max_size=2), data=st.data())
def test_a_gang_that_just_fits_is_bound_whatever_the_order_of_its_pods_and_the_schedulers_choice(size, smaller, data):
    whole, rest = divmod(size, 4)
    world = Nodes(a=[4] * whole + [rest] + smaller)
    to_come = data.draw(st.permutations(range(size)))
    while to_come:
        count = data.draw(st.integers(1, len(to_come)))
        world.admit_indexed("job", size, to_come[:count], intent="required")
        world.settle(choose=any_node(data))
        to_come = to_come[count:]
    assert world.spread("job") == {"a": size}


@pytest.mark.parametrize(("segment", "per_share"), [(12, [4] * 6), (6, [4, 2] * 4)])
def test_no_share_crosses_a_segment_and_each_segment_is_in_one_clique(segment, per_share):
    world = Nodes(**dict.fromkeys("ab", [4] * (len(per_share) // 2)))
    shares = []
    for indexes in (range(1), range(1, 24)):
        shares += world.admit_indexed("job", 24, indexes, intent="required", annotations={SEGMENT: str(segment)})
        world.settle(2)
    cliques = [pod["spec"]["nodeName"][0] for pod in world.pods.values()]
    assert sizes(shares) == per_share
    assert {len(set(cliques[first : first + segment])) for first in range(0, 24, segment)} == {1}


@pytest.mark.parametrize("intent", ["preferred", "any"])
def test_a_share_that_no_node_holds_waits_whole_until_one_does(intent):
    world = Nodes(a=[2, 2, 2])
    world.admit_indexed("job", 4, intent=intent)
    world.settle(WAIT + 1)
    world.settle(2)
    assert len(world.unbound()) == 4
    assert judge(key("job"), world.fabric, world.sizes, Inquiry(world.now)).health == "Held"
    world.remove("other-a1")
    world.settle(2)
    assert world.spread("job") == {"a": 4}


def test_on_a_full_cluster_a_share_goes_to_the_scheduler_which_may_preempt():
    world = Nodes(a=[0, 0])
    world.admit_indexed("job", 4, intent="any")
    world.settle()
    assert world.fabric.gated == {}


def test_a_share_is_sized_to_the_nodes_of_the_clique_that_its_pods_select():
    world = Nodes(a=[4] * 3, b=[4])
    daemon = objects.container(resources={"requests": {"cpu": 30}})
    world.put(objects.pod("daemon", containers=[daemon], nodeName="b0"))
    assert sizes(world.admit_indexed("job", 6, cpu=36, nodeSelector={CLIQUE: "b"})) == [3, 3]


@pytest.mark.parametrize("has_a_free_node", [True, False])
@pytest.mark.parametrize("cause", ["taint", "neighbour"])
def test_a_stateful_sets_pod_that_its_node_shuts_out_moves_if_its_clique_has_a_free_node(cause, has_a_free_node):
    world = Nodes(a=[4, 4 * has_a_free_node], b=[0])
    (share,) = {admit_stateful(world, index) for index in range(4)}
    world.settle(choose=min)
    world.remove("other-b0")
    world.remove(list(world.pods)[-1])
    assert admit_stateful(world, 3) == share
    if cause == "taint":
        world.node("a0", "a", {HOSTNAME: "a0"}, taints=[{"key": "repair", "effect": "NoSchedule"}])
    else:
        world.put(objects.pod("neighbour", 1, nodeName="a0"))
    world.settle()
    (waiting,) = world.unbound()

    reseater = Reseater(world.fabric, NAMESPACE, 10)
    due = reseater.due(world.now) + reseater.due(world.now + PATIENCE)
    assert [pod.name for pod in due] == [waiting] * has_a_free_node
    world.remove(waiting)
    assert (admit_stateful(world, 3) != share) == has_a_free_node
    world.settle()
    assert len(world.unbound()) == (not has_a_free_node)


def test_a_stateful_sets_pod_keeps_out_of_a_share_whose_pod_has_lost_imex():
    world = Nodes(a=[4, 4])
    (share,) = {admit_stateful(world, index) for index in range(3)}
    world.settle()
    damaged = next(iter(world.pods.values()))["metadata"]
    world.change(damaged["name"], "metadata", annotations=damaged["annotations"] | {LOST_IMEX: damaged["uid"]})
    assert admit_stateful(world, 3) != share


def test_a_stateful_set_that_shrinks_below_a_node_keeps_its_share():
    world = Nodes(a=[4, 4])
    share = admit_stateful(world, 0)
    assert admit_stateful(world, 1, replicas=2) == share


def test_a_share_has_only_as_many_seats_as_most_nodes_have_cpu_for():
    world = Nodes(a=[4] * 4)
    for node in ("a1", "a2", "a3"):
        daemon = objects.container(resources={"requests": {"cpu": 30}})
        world.put(objects.pod(f"daemon-{node}", containers=[daemon], nodeName=node))
    first = world.admit_indexed("job", 12, range(5), intent="required", cpu=36)
    for node in ("a1", "a2", "a3"):
        world.remove(f"daemon-{node}")
    assert sizes(first + world.admit_indexed("job", 12, range(5, 12), intent="required", cpu=36)) == [3] * 4


@pytest.mark.parametrize("made", [1, 7, 12])
@pytest.mark.parametrize(("a", "b", "second"), [(2, 3, 8), (1, 3, 3), (4, 2, 6), (4, 0, 4)])
def test_a_gang_leaves_to_another_the_room_that_its_pods_to_come_will_need(a, b, second, made):
    world = Nodes(a=[4] * a, b=[4] * b)
    for job, size, indexes in [("first", 12, range(made)), ("second", second, None), ("first", 12, range(made, 12))]:
        world.admit_indexed(job, size, indexes)
        world.settle()
    assert [list(world.spread(job).values()) for job in ("first", "second")] == [[12], [second]]


@pytest.mark.parametrize(("size", "health"), [(24, "Held"), (25, "TooLarge")])
def test_a_gang_is_too_large_only_if_its_shares_outnumber_a_cliques_nodes(size, health):
    world = Nodes(a=[0] * 6)
    world.admit_indexed("job", size, [0, 5, 23], intent="required")
    assert judge(key("job"), world.fabric, world.sizes, Inquiry(world.now)).health == health


def test_a_replacement_rejoins_its_share_unless_that_shares_node_or_claim_is_lost():
    world = Nodes(a=[4, 4])
    (share,) = set(world.admit_indexed("job", 4))
    world.settle(choose=min)

    def replacement():
        world.remove(list(world.pods)[-1])
        return world.admit_indexed("job", 4, [3])[0]

    world.node("a0", "a", {HOSTNAME: "a0"}, unschedulable=True)
    assert replacement() == share
    world.set_ready("a0", False)
    assert (elsewhere := replacement()) != share
    world.set_ready("a0", True)
    world.fabric.put_claim(NAMESPACE, share, ClaimRecord((("a0", CHANNEL_0),), "uid-1", terminating=True))
    assert replacement() == elsewhere


@pytest.mark.parametrize(("jobs", "pods"), [(8, 1), (4, 2), (2, 6), (1, 8)])
def test_a_job_sets_pods_fill_their_nodes_however_they_are_divided_into_jobs(jobs, pods):
    world, prefix = Nodes(a=[4]), "jobset.sigs.k8s.io"
    owner = job_set(replicated_job("workers", jobs, pods, template(1)))
    numbering = numbering_in(owner, Owned("jobset.x-k8s.io/v1alpha2", "jobsets", "a"), Policy())
    labels = {f"{prefix}/jobset-name": "a", f"{prefix}/replicatedjob-name": "workers"}
    shares = [
        world.admit_by_ordinal(
            numbering, labels=labels | {f"{prefix}/job-index": str(job)}, annotations={INDEX: str(pod)}
        )
        for job in range(jobs)
        for pod in range(pods)
    ]
    assert set(sizes(shares)) == {4}


@pytest.mark.parametrize(("masters_gpus", "small"), [(1, {"master": 1, "worker": 7}), (4, {"worker": 8})])
def test_a_master_shares_with_its_first_workers_unless_it_fills_a_node(masters_gpus, small):
    world, prefix = Nodes(a=[4]), "training.kubeflow.org"
    roles = {
        "Master": {"replicas": 1, "template": template(masters_gpus)},
        "Worker": {"replicas": small["worker"], "template": template(1)},
    }
    owner = manifest("kubeflow.org/v1", "PyTorchJob", {"pytorchReplicaSpecs": roles})
    numbering = numbering_in(owner, Owned("kubeflow.org/v1", "pytorchjobs", "a"), Policy())
    labels = [
        {f"{prefix}/job-name": "a", f"{prefix}/replica-type": role, f"{prefix}/replica-index": str(index)}
        for role, count in small.items()
        for index in range(count)
    ]
    assert sizes(world.admit_by_ordinal(numbering, labels=each) for each in labels) == [4, 4]


@pytest.mark.parametrize(("size", "expected"), [(8, [4, 4]), (9, [1, 4, 4]), (4, [4]), (3, None)])
def test_a_leader_worker_sets_group_is_left_to_the_pool_only_if_it_does_not_fill_a_node(size, expected):
    world, labels = Nodes(a=[4]), {f"{LWS}/name": "llama", f"{LWS}/group-index": "0"}
    shares = [
        world.admit_by_ordinal(
            labels=labels | {f"{LWS}/worker-index": str(index)}, annotations={f"{LWS}/size": str(size)}
        )
        for index in range(size)
    ]
    assert (sizes(shares) if any(shares) else None) == expected


def test_no_pod_from_the_pool_joins_a_share_by_ordinal():
    world = Nodes(a=[4])
    shares = world.admit_indexed("job", 2)
    world.settle()
    assert world.admit()[1].share not in shares


@pytest.mark.parametrize("intent", ["preferred", "any"])
def test_the_next_pods_of_a_huge_gang_are_released_together_after_a_rest(intent):
    world = Nodes(a=[4] * 2)
    world.admit_indexed("job", 3000, range(150), intent=intent)
    world.settle(0.5 if intent == "preferred" else 0)
    assert world.fabric.gated == {}
    world.admit_indexed("job", 3000, [150], intent=intent)
    world.settle(0.01)
    assert len(world.fabric.gated) == 1
    world.settle(0.05)
    assert world.fabric.gated == {}
