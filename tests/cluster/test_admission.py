import json

import pytest

from tests.harness import objects
from tests.harness.client import Refused
from tests.harness.product import NAME
from tests.harness.tools import ROOT
from tests.harness.waiting import until


@pytest.mark.parametrize(
    ("labels", "claims"),
    [(objects.ENROLLED, True), (objects.NVCF, True), (objects.ENROLLED | objects.NVCF, True), ({}, False)],
)
def test_either_label_enrols_a_namespace_and_both_call_us_once(product, new_namespace, labels, claims):
    namespace = new_namespace(labels=labels)
    assert namespace.would_claim() is claims
    calls = [line for line in product.webhook.lines("allowed") if line["namespace"] == namespace.name]
    assert len(calls) == int(claims)


@pytest.mark.parametrize("name", ["kube-system", NAME])
def test_kube_system_and_our_own_namespace_cannot_be_enrolled(product, team, name):
    kube = product.kube
    kube.patch("namespaces", None, name, {"metadata": {"labels": objects.ENROLLED}})
    kube.patch("namespaces", None, name, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": None}}})
    try:
        team.set_flag(True)  # once this shows, the label has been seen too
        until(lambda: not team.domain(), "the reconciler to catch up")
        assert not objects.templates_of(kube.create("pods", name, objects.pod(), dryRun="All"))
        assert not kube.list("computedomains", name)
    finally:
        labels = dict.fromkeys(objects.ENROLLED)
        if name == NAME:
            labels["pod-security.kubernetes.io/enforce"] = "restricted"
        kube.patch("namespaces", None, name, {"metadata": {"labels": labels}})


def test_the_api_server_accepts_our_patch_of_every_recorded_pod(team):
    team.configure(objects.metadata_config())
    until(lambda: "affinity" in team.create(objects.pod(gpus=0), dryRun="All")["spec"], "the metadata to be seen")
    for path in sorted((ROOT / "tests/data/reviews").glob("*.json")):
        pod = json.loads(path.read_text())["request"]["object"]
        pod["metadata"]["namespace"] = team.name
        pod["spec"]["serviceAccountName"] = pod["spec"]["serviceAccount"] = "default"
        admitted = team.create(pod, dryRun="All")
        assert objects.PARTITION in admitted["metadata"]["labels"], path.name


def test_a_config_map_created_just_before_the_pod_counts(product, new_namespace):
    for _ in range(10):
        namespace = new_namespace()
        namespace.create(objects.workload_config(True))
        assert not namespace.would_claim()


@pytest.mark.parametrize(
    ("config", "gpus", "reads"),
    [
        (objects.workload_config(False), 4, 0),
        (objects.workload_config(True), 4, 4),
        (objects.workload_config(True), 0, 0),
        (objects.metadata_config(), 4, 2),
        (objects.metadata_config(), 0, 0),
        (None, 4, 2),
        (None, 0, 0),
    ],
    ids=["claims", "opt-out", "opt-out, no GPU", "metadata", "metadata, no GPU", "none", "none, no GPU"],
)
def test_a_pod_costs_a_live_read_only_if_its_channel_is_in_doubt(product, team, config, gpus, reads):
    """A read is one request for each ConfigMap. A GPU Pod that gets no channel comes to both of our webhooks."""

    def cost():
        before = len(product.requests("webhook"))
        team.create(objects.pod(gpus=gpus), dryRun="All")
        return len(product.requests("webhook")) - before

    if config:
        team.configure(config)
    until(lambda: cost() == reads, "the cache to have the config")
    assert [cost() for _ in range(3)] == [reads] * 3


def test_deleting_the_config_map_ends_the_opt_out(team):
    team.set_flag(True)
    team.kube.delete("configmaps", team.name, "nvcf-workload-config")
    until(team.would_claim, "claims to return")


def test_an_invalid_config_denies_gpu_pods_only_and_names_the_cause(team):
    team.configure(objects.workload_config("maybe"))
    with pytest.raises(Refused, match=r'nvcf-workload-config, key config.yaml: line 2, column 31: .* not "maybe"'):
        team.create(objects.pod())
    assert team.create(objects.pod("frontend", gpus=0))


def test_kubectl_shows_our_warnings(product, team):
    pod = json.dumps(objects.pod(nodeName="gb200-1"))
    result = product.cluster.run("kubectl", "create", "-n", team.name, "--dry-run=server", "-f", "-", stdin=pod)
    assert "Warning: nvlink-webhook: this Pod sets nodeName" in result.stderr


def test_the_reason_reaches_the_audit_log(product, team):
    team.create(objects.pod("audited"))

    def annotations():
        entries = product.cluster.plane.audit()
        return [
            each["annotations"]
            for each in entries
            if each.get("objectRef", {}).get("name") == "audited" and "annotations" in each
        ]

    assert until(annotations)[0]["enabled.nvlink-webhook.io/reason"] == "Claimed"


def test_a_dry_run_writes_nothing_and_the_webhook_never_does(product, team):
    team.set_flag(True)
    until(lambda: not team.domain(), "the domain to go")
    team.create(objects.pod(templates={"channel": objects.TEMPLATE}), dryRun="All")
    assert not team.pods()
    assert not team.domains()
    assert {entry["verb"] for entry in product.requests("webhook")} <= {"get", "list", "watch"}


@pytest.mark.parametrize(
    ("component", "request_"),
    [
        ("webhook", "create computedomains -n probe"),
        ("webhook", "get configmaps/other -n probe"),
        ("webhook", "list pods -n probe"),
        ("reconciler", "update configmaps/nvcf-miniservice-metadata -n probe"),
        ("reconciler", "delete pods -n probe"),
        ("reconciler", "list secrets -n probe"),
        ("reconciler", f"list secrets -n {NAME}"),
        ("reconciler", "update mutatingwebhookconfigurations/other"),
    ],
)
def test_rbac_grants_no_more_than_is_needed(product, component, request_):
    account = f"--as=system:serviceaccount:{NAME}:{NAME}-{component}"
    assert product.cluster.run("kubectl", "auth", "can-i", *request_.split(), account, check=False).stdout == "no\n"
