"""Whatever the route by which a Pod's claim joins a domain, the Pod holds that domain."""

import pytest

from tests.harness import objects
from tests.harness.client import Refused
from tests.harness.waiting import stays, until

VALUES = {"reconciler": {"nodeLabelTimeout": 0}}  # so that only Pods hold a domain


def is_guarded(team):
    try:
        team.kube.delete("computedomains", team.name, objects.DOMAIN, dryRun=["All"])
    except Refused as refusal:
        return "force-delete" in str(refusal)
    return False


def claim_of(team, name):
    statuses = until(lambda: team.pod(name)["status"].get("resourceClaimStatuses"), f"the claim of {name}")
    return statuses[0]["resourceClaimName"]


def naming(claim):
    return objects.pod("user", 0, resourceClaims=[{"name": "channel", "resourceClaimName": claim}])


def copied_template(team):
    team.create(objects.channel_template("copy", team.domain_uid()))
    team.create(objects.pod("user", templates={"channel": "copy"}))
    claim_of(team, "user")


def deleted_template(team):
    copied_template(team)
    team.kube.delete("resourceclaimtemplates", team.name, "copy")


def changed_template(team):
    deleted_template(team)
    team.create(objects.claim_template("copy", objects.request("gpu.nvidia.com")))


def second_config_of_a_claim_made_by_hand(team):
    spec, other = (objects.channel_template("", uid)["spec"]["spec"] for uid in (team.domain_uid(), "other"))
    spec["devices"]["config"][:0] = other["devices"]["config"]
    team.kube.create("resourceclaims", team.name, {"metadata": {"name": "by-hand"}, "spec": spec})
    team.create(naming("by-hand"))


def claim_of_another_pod(team):
    team.create(objects.pod("first"))
    team.running("first")
    team.create(naming(claim_of(team, "first")))
    team.running("user")
    team.delete_pod("first")


ROUTES = [
    copied_template,
    deleted_template,
    changed_template,
    second_config_of_a_claim_made_by_hand,
    claim_of_another_pod,
]


@pytest.mark.parametrize("route", ROUTES)
def test_a_user_by_any_route_holds_the_domain_and_shows_in_the_guard_and_in_status(product, team, route):
    uid = team.domain_uid()
    route(team)
    team.set_flag(True)
    stays(lambda: team.domain_uid() == uid, "the domain stays", 2.5)
    assert is_guarded(team)
    (namespace,) = product.cluster.report("status", "-n", team.name)["namespaces"]
    domains = [(each["name"], each["state"], each["pods"]) for each in namespace["domains"]]
    assert domains == [(objects.DOMAIN, "Draining", ["user"])]
    team.delete_pod("user")
    until(lambda: not team.domain(), "the domain to go")


def test_a_pod_with_an_absurd_quantity_holds_its_domain_through_a_restart(product, team, new_namespace):
    uid = team.domain_uid()
    team.create(objects.pod("holder"))
    team.label(dict.fromkeys(objects.ENROLLED))
    until(lambda: not team.would_claim(), "the webhook to be out of the way")
    team.create(objects.pod("absurd", "1e102", templates={"channel": objects.TEMPLATE}))
    team.delete_pod("holder")
    stays(lambda: product.reconciler.process.poll() is None, "the reconciler runs", 1)
    product.reconciler.stop()
    product.reconciler = product.spawn("reconciler").ready()
    until(new_namespace().domain, "the new leader to work")
    stays(lambda: team.domain_uid() == uid, "the domain stays", 2.5)
    assert is_guarded(team)
