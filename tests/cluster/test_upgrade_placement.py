"""Today's chart and processes, started over the gangs, shares and seats that release 2ec1904 stored.

`_play` in tests/harness/stored.py shows what is where. The tests share one cluster, and run in the order of this file.
"""

import copy
import time
from typing import NamedTuple

import msgspec
import pytest
import yaml

from tests.harness import objects, stored
from tests.harness.chart import NAME
from tests.harness.cluster import running_cluster
from tests.harness.product import installed
from tests.harness.racks import CLIQUE, GATE
from tests.harness.sharing import SEAT, admitted_by, domain_uid_of, share_of
from tests.harness.tools import ROOT
from tests.harness.waiting import stays, until

RECORDED = yaml.safe_load((ROOT / "tests/data/release/2ec1904/cluster.yaml").read_text())
PODS = {pod["metadata"]["name"]: pod for pod in (*RECORDED["pods"], *RECORDED["awaited"])}
TO_RELEASE = {"partly-1", "partly-2", "loner-1"}
"""The Pods that the release's reconciler would have released next."""


# These are the types with which 2ec1904 decodes the ledger, so they must never change. It takes a ledger that does not
# fit them for an empty one, and would give its seats away again. A NamedTuple is an array that may have no more items,
# and a Struct is an object whose unknown keys are ignored.
class Requirement(msgspec.Struct):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] | None = None


class Term(msgspec.Struct, rename="camel"):
    match_expressions: tuple[Requirement, ...] | None = None
    match_fields: tuple[Requirement, ...] | None = None


class Toleration(msgspec.Struct):
    key: str = ""
    value: str = ""
    effect: str = ""
    operator: str = "Equal"


class Constraints(NamedTuple):
    labels: tuple[tuple[str, str], ...] = ()
    terms: tuple[Term, ...] | None = None
    tolerations: tuple[Toleration, ...] = ()


class Needs(NamedTuple):
    requests: tuple[tuple[str, int], ...]
    constraints: Constraints


class Sitter(NamedTuple):
    needs: Needs
    gang: str = ""
    required: bool = False
    pin: str | None = None
    steer: Requirement | None = None
    seated_in: str | None = None


class Reservation(msgspec.Struct):
    namespace: str
    pod: str
    share: str
    ticket: str
    sitter: Sitter
    at: float


class Ledger(msgspec.Struct):
    turn: int = 0
    reservations: tuple[Reservation, ...] = ()


def as_the_release_reads(config_map):
    return msgspec.json.decode(config_map["data"]["seats.json"], type=Ledger)


def state(kube):
    """Each recorded object that has no reason to change, less its status, which others write."""
    found = {}
    for plural, key in (("computedomains", "domains"), ("resourceclaims", "shares"), ("pods", "pods")):
        present = {each["metadata"]["name"]: each for each in kube.list(plural, stored.TEAM)}
        for name in {each["metadata"]["name"] for each in RECORDED[key]} - TO_RELEASE:
            metadata = present[name]["metadata"]
            fields = ("uid", "labels", "annotations", "ownerReferences", "deletionTimestamp")
            found[plural, name] = [*map(metadata.get, fields)], present[name]["spec"]
    return found | {"ledger": kube.get("configmaps", NAME, stored.LEDGER)["data"]}


def writes(product):
    """The verb, resource and name of each write that either process has attempted among the workloads."""
    return {
        (entry["verb"], entry["objectRef"]["resource"], entry["objectRef"].get("name"))
        for entry in (*product.requests("webhook"), *product.requests("reconciler"))
        if entry["verb"] not in ("get", "list", "watch")
        and entry["objectRef"].get("namespace") == stored.TEAM
        and entry["objectRef"]["resource"] != "events"
    }


def whereabouts(team, *names):
    """The cliques and the uids of the domains that these Pods have, once they run."""
    pods = [team.running(name) for name in names]
    claims = {each["metadata"]["name"]: each for each in team.kube.list("resourceclaims", team.name)}
    return {(pod["spec"]["nodeName"].partition("-")[0], domain_uid_of(pod, claims)) for pod in pods}


def recorded_domain(team, name):
    """The uid of the domain that the release gave this Pod."""
    return team.domain_uid(PODS[name]["spec"]["resourceClaims"][0]["name"])


def renamed(pod, name):
    return copy.deepcopy(pod) | {"metadata": pod["metadata"] | {"name": name}}


class Upgrade(NamedTuple):
    product: object
    team: object
    before: dict


@pytest.fixture(scope="module")
def upgrade(control_plane_programs):
    with running_cluster(nodes=0) as cluster:
        team = stored.restore(cluster, RECORDED)
        with installed(cluster, stored.VALUES, start=False) as product:
            stored.restore_ledger(cluster.kube, RECORDED)
            before = state(cluster.kube)
            product.start(probe=team.name)
            yield Upgrade(product, team, before)
            assert [daemon.output() for daemon in product.daemons if "Traceback" in daemon.output()] == []


def test_a_partly_released_gang_is_finished_in_its_clique(upgrade):
    team = upgrade.team
    assert whereabouts(team, "partly-0", "partly-1", "partly-2") == {("d", recorded_domain(team, "partly-0"))}
    assert [team.pod(name)["spec"]["nodeSelector"] for name in ("partly-1", "partly-2")] == [{CLIQUE: "d"}] * 2


def test_a_gated_pod_is_released_to_the_seat_that_it_has(upgrade):
    pod = upgrade.team.running("loner-1")
    assert (share_of(pod), pod["spec"]["nodeName"]) == (share_of(PODS["loner-1"]), "c-0")
    assert pod["metadata"]["annotations"][SEAT] == PODS["loner-1"]["metadata"]["annotations"][SEAT]


def test_nothing_else_is_created_changed_released_or_deleted(upgrade):
    product, team, before = upgrade
    releases = {("patch", "pods", name) for name in TO_RELEASE}
    until(lambda: releases <= writes(product), "the audit log to show the releases")
    until(lambda: product.reconciler.metric("nvlink_webhook_held_pods") == 3, "the reconciler to hold the gang")
    # An unused share is deleted after 1 second here, and a Pod is reseated after 2.
    stays(lambda: writes(product) == releases, "nothing else is written", 3)
    assert writes(product) == releases
    assert state(product.kube) == before
    assert "nvlink-webhook.steer" in str(team.pod("loner-0")["spec"]["affinity"])


def test_a_replaced_member_joins_the_clique_and_the_domain_of_its_peer(upgrade):
    """Clique a has room for the whole gang, and b only for the one Pod."""
    team = upgrade.team
    uid = team.pod("running-1")["metadata"]["uid"]
    team.kube.delete("pods", team.name, "running-1")
    until(lambda: (pod := team.pod("running-1")) and pod["metadata"]["uid"] != uid, "the replacement")
    assert whereabouts(team, "running-0", "running-1") == {("b", recorded_domain(team, "running-0"))}
    new, old = team.pod("running-1"), PODS["running-1"]
    for field in ("nodeSelector", "affinity", "resourceClaims"):
        assert new["spec"][field] == old["spec"][field]
    assert new["metadata"]["labels"][objects.PARTITION] == old["metadata"]["labels"][objects.PARTITION]


def test_a_held_gang_is_released_whole_once_there_is_room(upgrade):
    product, team, before = upgrade
    names = ["held-0", "held-1", "held-2"]
    assert [team.pod(name)["spec"].get("schedulingGates") for name in names] == [[GATE]] * 3
    product.cluster.add_node("a-2", "a")
    assert whereabouts(team, *names) == {("a", recorded_domain(team, "held-0"))}
    assert [team.pod(name)["metadata"]["uid"] for name in names] == [before["pods", name][0][0] for name in names]


@pytest.mark.parametrize("awaited", ["loner-2", "pair-2"])
def test_the_release_can_read_what_todays_webhook_writes_to_the_ledger(upgrade, awaited):
    """Replicas of both run side by side during an upgrade. A Pod like a recorded one must be described as that was."""
    product, team, _ = upgrade
    old = as_the_release_reads(stored.restore_ledger(product.kube, RECORDED))
    twin = admitted_by(product.webhook, renamed(PODS[awaited], "twin"), team.name)
    new = as_the_release_reads(product.kube.get("configmaps", NAME, stored.LEDGER))

    assert new.turn > old.turn
    (added,) = [each for each in new.reservations if each not in old.reservations]
    assert len(new.reservations) == len(old.reservations) + 1
    (model,) = [each for each in old.reservations if each.pod == awaited]
    ticket = twin["metadata"]["annotations"][SEAT]
    assert ticket != model.ticket
    assert ticket.partition("@")[2] == model.ticket.partition("@")[2]
    # Today a Pod also asks for one of the node's Pods. The release counts that like any other allocatable resource.
    needs = model.sitter.needs._replace(requests=(("pods", 1000), *model.sitter.needs.requests))
    assert added == Reservation(
        team.name, "twin", model.share, ticket, model.sitter._replace(needs=needs), pytest.approx(time.time(), abs=20)
    )


@pytest.mark.parametrize(
    ("awaited", "annotations", "node"), [("loner-2", {}, "c-0"), ("pair-2", stored.PAIR, "c-1")], ids=["loner", "gang"]
)
def test_a_new_pod_takes_an_old_shares_free_seat_and_the_awaited_seat_is_kept(upgrade, awaited, annotations, node):
    product, team, _ = upgrade
    share, ticket = share_of(PODS[awaited]), PODS[awaited]["metadata"]["annotations"][SEAT]
    stored.restore_ledger(product.kube, RECORDED)
    new = team.create(objects.pod(f"beside-{awaited}", 1, annotations=annotations))
    assert share_of(new) == share

    surplus = admitted_by(product.webhook, objects.pod("surplus", 1, annotations=annotations), team.name)
    assert share_of(surplus) not in (share, None), "the share's last seat is awaited"

    arrived = team.create(PODS[awaited])
    assert (share_of(arrived), arrived["metadata"]["annotations"][SEAT]) == (share, ticket)
    sharers = [pod["metadata"]["name"] for pod in team.pods() if share_of(pod) == share]
    assert whereabouts(team, *sharers) == {("c", recorded_domain(team, awaited))}
    assert [team.pod(name)["spec"]["nodeName"] for name in sharers] == [node] * 4
