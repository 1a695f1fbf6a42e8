"""Seats at admission, what a Pod can make the reconciler create, and how shares go."""

import json

import pytest

from tests.harness import objects, sharing
from tests.harness.chart import NAME
from tests.harness.client import Client, Refused
from tests.harness.diagnosing import diagnosis
from tests.harness.proxy import Gateway
from tests.harness.sharing import SEAT, all_bound, past_the_webhook, share_of, shares
from tests.harness.waiting import stays, until

VALUES = sharing.VALUES | {"maxShares": 3}
HELD = {"schedulingGates": [{"name": "example.com/hold"}]}


def ledger(team):
    found = team.kube.get("configmaps", NAME, f"{NAME}-seats")
    return json.loads(found["data"]["seats.json"]) if found else {}


def as_new(pod, name):
    metadata = {key: pod["metadata"][key] for key in ("labels", "annotations")}
    spec = {key: value for key, value in pod["spec"].items() if key != "nodeName"}
    return {"kind": "Pod", "metadata": metadata | {"name": name}, "spec": spec}


def test_a_dry_run_shows_a_seat_and_takes_none(team):
    first = team.create(objects.pod("first", 1, **HELD))
    before = ledger(team)["turn"]
    assert {share_of(team.create(objects.pod("try", 1), dryRun="All")) for _ in range(6)} == {share_of(first)}
    assert ledger(team)["turn"] == before


def test_a_second_pass_keeps_the_seat_also_on_another_replica(product, team):
    other = product.spawn("webhook").ready()
    pod = objects.pod("pod", 1)
    once = sharing.admitted_by(product.webhook, pod, team.name)
    turn = ledger(team)["turn"]
    assert sharing.admitted_by(other, once, team.name) == sharing.admitted_by(product.webhook, once, team.name) == once
    assert (share_of(once) is not None, ledger(team)["turn"]) == (True, turn)
    other.stop()


def test_a_copied_or_restored_pod_gets_a_seat_of_its_own(team, new_namespace):
    for number in range(4):
        team.create(objects.pod(f"p{number}", 1))
    all_bound(team, 4)
    original = team.pod("p0")
    copy = team.create(as_new(original, "copy"))
    assert share_of(copy) not in (None, share_of(original))
    assert copy["metadata"]["annotations"][SEAT] != original["metadata"]["annotations"][SEAT]
    assert all_bound(team, 5) == {team.domain_uid()}

    elsewhere = new_namespace()
    until(elsewhere.would_claim, "the API server to see the namespace")
    elsewhere.create(as_new(original, "p0"))
    assert all_bound(elsewhere, 1) == {elsewhere.domain_uid()}

    team.set_flag(True)
    assert objects.templates_of(team.create(as_new(original, "after-the-opt-out"))) == [objects.TEMPLATE]


def test_with_the_api_server_away_a_pod_gets_a_claim_of_its_own(product, team):
    with Gateway(product.cluster.plane) as gateway:
        replica = product.spawn("webhook", server=gateway.url).ready()
        assert share_of(sharing.admitted_by(replica, objects.pod("before", 1), team.name))
        gateway.mute = True
        pod = sharing.admitted_by(replica, objects.pod("during", 1), team.name)
        replica.kill()
    assert (objects.templates_of(pod), "schedulingGates" in pod["spec"]) == ([objects.TEMPLATE], False)


def test_a_share_of_a_replaced_domain_is_never_handed_out(team):
    old = share_of(team.create(objects.pod("old", 1)))
    team.running("old")
    uid, force = team.domain_uid(), {"metadata": {"annotations": {"nvlink-webhook.io/force-delete": "true"}}}
    team.kube.patch("computedomains", team.name, objects.DOMAIN, force)
    team.kube.delete("computedomains", team.name, objects.DOMAIN)
    until(lambda: team.domain_uid() not in (None, uid) and team.template(), "a new domain, since a sharer uses it")
    assert share_of(team.create(objects.pod("new", 1))) not in (None, old)
    assert sharing.domain_uid_of(team.running("new"), shares(team)) == team.domain_uid()


def test_beyond_the_most_shares_a_pod_gets_a_claim_of_its_own(team):
    pods = [team.create(objects.pod(f"p{number}", 3, **HELD)) for number in range(4)]
    assert [bool(share_of(pod)) for pod in pods] == [True, True, True, False]


def test_a_pod_can_make_us_create_no_other_claim_and_no_more_than_the_most(product, team):
    ours = [f"{objects.TEMPLATE}-share-{number:016x}" for number in range(5)]
    with past_the_webhook(product, team) as create:
        for number, claim in enumerate(["mine", f"mine-share-{0:016x}", f"{objects.TEMPLATE}-share-x", *ours]):
            create(f"p{number}", claim)
    assert "--max-shares" in team.event("ShareMissing")["message"]
    until(lambda: len(shares(team)) == 3, "three shares")
    stays(
        lambda: {each["metadata"]["name"] for each in team.kube.list("resourceclaims", team.name)} == set(ours[:3]),
        "no more",
    )
    assert diagnosis(product, team, "p7")[0] == "ShareMissing"
    (owner,) = shares(team)[ours[0]]["metadata"]["ownerReferences"]
    assert (owner["uid"], shares(team)[ours[0]]["spec"]) == (team.domain_uid(), team.template()["spec"]["spec"])


def test_a_template_that_a_tenant_has_swapped_is_not_copied(product, team):
    product.cluster.driver.pause()
    greedy = objects.channel_template(objects.TEMPLATE, team.domain_uid())
    greedy["spec"]["spec"]["devices"]["requests"].append(objects.request("gpu.nvidia.com", "gpus", count=4))
    team.kube.delete("resourceclaimtemplates", team.name, objects.TEMPLATE)
    team.create(greedy)
    team.create(objects.pod("pod", 1))
    assert "is not for one channel" in team.event("ShareMissing")["message"]
    assert shares(team) == {}


def test_the_policy_confines_the_reconcilers_new_rights(product, team):
    team.create(objects.workload("Deployment", "web", 1, 1))
    all_bound(team, 1)
    team.create(objects.pod("bare", 1, **HELD))
    with product.cluster.plane.client(product.token("reconciler")) as http:
        reconciler, claim = Client(http), {"metadata": {"name": "other"}, "spec": {"devices": {}}}
        for forbidden in (
            *(lambda name=pod["metadata"]["name"]: reconciler.delete("pods", team.name, name) for pod in team.pods()),
            lambda: reconciler.create("resourceclaims", team.name, claim),
        ):
            with pytest.raises(Refused, match="nvlink-webhook may"):
                forbidden()

        terms = team.pod("bare")["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
        terms["nodeSelectorTerms"][0]["matchExpressions"].append({"key": "pool", "operator": "Exists"})
        affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
        with pytest.raises(Refused, match="by host names for a Pod in a share"):
            reconciler.patch("pods", team.name, "bare", {"spec": HELD | {"affinity": affinity}})


def test_after_an_opt_out_the_shares_drain_and_go_and_then_the_domain(product, team):
    team.create(objects.workload("Deployment", "web", 5, 1))
    all_bound(team, 5)
    team.set_flag(True)
    assert "5 Pod(s)" in team.event("DomainDraining", "Pod(s) hold it")["message"]
    stays(lambda: len(shares(team)) == 2 and team.domain_uid(), "its Pods keep the shares and the domain")
    (outdated,) = product.cluster.report("status", "-n", team.name)["namespaces"][0]["outdated"]
    product.cluster.shell(outdated["command"])
    until(lambda: not (shares(team) or team.domain()), "the shares and the domain to go")
    assert not any("resourceClaims" in pod["spec"] for pod in team.pods())


def test_with_the_option_off_again_the_shares_drain_and_go(product, team):
    team.create(objects.workload("Deployment", "web", 2, 1))
    all_bound(team, 2)
    product.stop()
    product.upgrade({})
    product.start()
    assert len(shares(team)) == 1
    product.cluster.run("kubectl", "rollout", "restart", "deployment/web", "-n", team.name)
    until(lambda: not shares(team), "the share to go")
    assert all_bound(team, 2) == {team.domain_uid()}
    assert [objects.templates_of(pod) for pod in team.pods()] == [[objects.TEMPLATE]] * 2
