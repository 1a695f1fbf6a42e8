import contextlib

import pytest

from tests.harness import objects
from tests.harness.client import Refused
from tests.harness.doubles import label_node
from tests.harness.waiting import stays, until

VALUES = {"reconciler": {"nodeLabelTimeout": 6}}
HELD = {"channel": objects.TEMPLATE}


def test_an_enrolled_namespace_gets_the_documented_domain(team):
    domain = team.domain()
    assert domain["metadata"]["labels"] == objects.OURS
    assert domain["metadata"]["finalizers"] == ["resource.nvidia.com/computeDomain"]
    assert domain["spec"]["numNodes"] == 0
    assert domain["spec"]["channel"]["resourceClaimTemplate"] == {"name": objects.TEMPLATE}
    assert team.event("DomainCreated")["involvedObject"]["uid"] == domain["metadata"]["uid"]


def test_a_deleted_domain_comes_back_once_the_old_one_is_gone(product, team):
    old = team.domain_uid()
    product.cluster.driver.pause()
    team.kube.delete("computedomains", team.name, objects.DOMAIN)
    stays(lambda: team.domain()["metadata"]["uid"] == old, "the driver's finalizer is left alone")
    product.cluster.driver.resume()
    assert until(team.domain_uid, "a new domain") != old


def test_a_pod_admitted_just_as_its_domain_is_deleted_still_gets_one(product, team):
    product.cluster.driver.pause()
    team.set_flag(True)
    until(lambda: not team.domain_uid(), "the deletion to begin")
    team.kube.delete("resourceclaimtemplates", team.name, objects.TEMPLATE)  # the driver's first step
    stays(team.domain, "the driver's finalizer holds the old domain", 0.5)
    team.create(objects.pod("late", templates=HELD))  # as patched by a replica that had not seen the opt-out
    product.cluster.driver.resume()
    node = team.kube.get("nodes", None, team.running("late")["spec"]["nodeName"])
    assert node["metadata"]["labels"]["resource.nvidia.com/computeDomain"] == team.domain_uid()


def test_a_pod_admitted_after_its_domain_was_deleted_runs(team):
    team.set_flag(True)
    until(lambda: not team.domain(), "the domain to go")
    team.create(objects.pod("late", templates=HELD))
    assert team.running("late")


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_a_finished_pod_does_not_hold_the_domain(team, phase):
    team.create(objects.pod("job"))
    team.running("job")
    team.set_flag(True)
    team.event("DomainDraining", "job")
    team.finish_pod("job", phase)
    until(lambda: not team.domain(), "the domain to go")
    assert team.pod("job")


def test_a_terminating_pod_holds_the_domain(team):
    team.create(objects.pod("slow", annotations={objects.LINGER: "true"}))
    node = team.running("slow")["spec"]["nodeName"]
    label_node(team.kube, node, None)  # so that only the Pod holds it
    team.kube.delete("pods", team.name, "slow")
    team.set_flag(True)
    stays(team.domain_uid, "the domain stays", 3)
    team.kube.delete("pods", team.name, "slow", gracePeriodSeconds=0)
    until(lambda: not team.domain(), "the domain to go")


def test_a_node_label_holds_the_domain_until_it_goes(team):
    label_node(team.kube, "gb200-1", team.domain_uid())
    team.set_flag(True)
    stays(team.domain_uid, "the domain stays", 2.5)
    label_node(team.kube, "gb200-1", None)
    until(lambda: not team.domain(), "the domain to go")
    team.event("DomainDeleted")
    assert not team.events("NodeLabelStuck")


def test_a_dead_node_holds_the_domain_only_for_a_while(team):
    label_node(team.kube, "gb200-2", team.domain_uid())
    team.set_flag(True)
    until(lambda: not team.domain(), "the domain to go")
    assert team.event("NodeLabelStuck", "gb200-2")["type"] == "Warning"


def test_an_invalid_config_is_reported_and_nothing_is_deleted(team):
    team.create(objects.pod("holder"))
    team.set_flag(True)
    team.event("DomainDraining", "holder")
    team.configure(objects.workload_config("[true"))
    event = team.event("InvalidConfig", "not valid YAML")
    assert (event["type"], event["involvedObject"]["name"]) == ("Warning", "nvcf-workload-config")
    team.label(dict.fromkeys(objects.ENROLLED))
    team.delete_pod("holder")
    stays(team.domain_uid, "the domain stays", 3)


def test_a_config_warning_becomes_an_event(team):
    team.configure(
        objects.config_map("nvcf-workload-config", {"config.yaml": "featureFlags: {DisableNvlinkDomain: true}"})
    )
    assert team.event("ConfigWarning", "did you mean DisableNVLinkComputeDomain?")["type"] == "Warning"


def test_nvcas_domain_is_adopted_and_cleaned_up_on_opt_out(product, new_namespace):
    namespace = new_namespace(labels={})
    uid = namespace.create(objects.domain(annotations=objects.FROM_NVCA))["metadata"]["uid"]
    namespace.label(objects.NVCF)
    stays(lambda: namespace.domain_uid() == uid, "NVCA's domain is kept")
    namespace.configure(objects.metadata_config(True))
    until(lambda: not namespace.domain(), "the domain to go")


def test_a_namespace_that_loses_its_label_drains_only_what_we_created(team, new_namespace):
    nvca = new_namespace(labels={})
    nvca.create(objects.domain(annotations=objects.FROM_NVCA))
    team.create(objects.pod("holder"))
    team.label(dict.fromkeys(objects.ENROLLED))
    team.event("DomainDraining", "no longer enrolled")
    team.delete_pod("holder")
    until(lambda: not team.domain(), "the domain to go")
    assert nvca.domain_uid()


@pytest.mark.parametrize(("name", "template"), [(objects.DOMAIN, "theirs"), ("theirs", objects.TEMPLATE)])
def test_a_foreign_domain_is_reported_and_left_alone(product, new_namespace, name, template):
    namespace = new_namespace(labels={})
    uid = namespace.create(objects.domain(name, template))["metadata"]["uid"]
    namespace.label(objects.ENROLLED)
    assert namespace.event("ForeignDomain")["involvedObject"]["uid"] == uid
    assert namespace.domains() == {name}
    namespace.set_flag(True)
    stays(lambda: namespace.domain_uid(name) == uid, "it outlasts an opt-out", 2.5)
    namespace.set_flag(False)
    namespace.kube.delete("computedomains", namespace.name, name)
    until(lambda: (namespace.domain() or {}).get("metadata", {}).get("labels") == objects.OURS, "our own domain")


def test_a_terminating_namespace_is_skipped(product, team):
    team.create(objects.config_map("anchor", {}) | {"metadata": {"name": "anchor", "finalizers": ["test/hold"]}})
    team.event("DomainCreated")
    team.kube.delete("namespaces", None, team.name)
    until(lambda: not team.domain(), "the namespace controller to delete the domain")
    creates = [
        entry
        for entry in product.requests("reconciler")
        if entry["verb"] == "create" and entry["requestURI"].endswith(f"/{team.name}/computedomains")
    ]
    team.kube.patch("configmaps", team.name, "anchor", {"metadata": {"finalizers": None}})
    assert not [
        line for line in product.reconciler.lines("reconcile failed; retrying") if line["namespace"] == team.name
    ]
    assert len(creates) <= 2  # the first, and one made before the cache showed it


def test_a_failing_namespace_holds_up_no_other_and_recovers(product, new_namespace):
    failing = [new_namespace(labels={}) for _ in range(10)]
    for namespace in failing:  # with no quota controller to fill in its status, a quota refuses everything
        hard = {"count/computedomains.resource.nvidia.com": "0"}
        namespace.kube.create("resourcequotas", namespace.name, {"metadata": {"name": "none"}, "spec": {"hard": hard}})
        namespace.kube.patch("resourcequotas", namespace.name, "none/status", {"status": {"hard": hard, "used": hard}})

        def refuses(namespace=namespace):
            with contextlib.suppress(Refused):
                return not namespace.create(objects.domain(), dryRun="All")
            return True

        until(refuses, "the quota to bite")
        namespace.label(objects.ENROLLED)
    until(new_namespace().domain, "a healthy namespace's domain")
    assert not any(namespace.domain() for namespace in failing)
    assert "quota" in failing[0].event("ReconcileFailed")["message"]
    for namespace in failing:
        namespace.kube.delete("resourcequotas", namespace.name, "none")
    until(lambda: all(namespace.domain() for namespace in failing), "the retries to succeed")


def test_at_rest_there_are_no_requests_but_the_lease_and_watches(product, team):
    team.create(objects.pod("holder"))
    team.running("holder")
    team.set_flag(True)
    team.event("DomainDraining", "holder")

    def count():
        return sum(entry["verb"] != "watch" for each in ("reconciler", "webhook") for entry in product.requests(each))

    stays(team.domain_uid, "the domain stays")
    before = count()
    team.kube.patch("pods", team.name, "holder", {"metadata": {"labels": {"unrelated": "change"}}})
    stays(lambda: count() == before, "nothing is asked", 5)
