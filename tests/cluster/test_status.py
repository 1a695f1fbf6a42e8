import json
import shlex

import pytest

from tests.harness import daemon, objects
from tests.harness.waiting import until

VALUES = {"gpusPerNode": 2, "webhook": {"subNodePods": "skip"}}


def status(product, team):
    report = product.cluster.report("status", "-n", team.name)
    return report | report["namespaces"][0]


def test_pods_that_predate_the_flag_in_either_direction_and_the_command_that_restarts_them(product, team):
    team.create(objects.workload("Deployment", "app", 2, gpus=2))
    job = objects.workload("Job", "job", 1, gpus=2)
    team.create(job | {"spec": job["spec"] | {"backoffLimit": 0}})
    team.create(objects.pod("skipped", 1, nodeSelector={"no": "node"}))  # by the installed webhook's own options
    until(lambda: len(team.bound()) == 3, "the Pods")
    report = status(product, team)
    assert (report["flag"], report["source"], report["outdated"]) == (None, None, [])
    assert [(each["state"], len(each["pods"])) for each in report["domains"]] == [("Ready", 3)]
    assert [each["gpus"] for each in report["stranded"]] == [2, 2, 2]

    for flag in (True, False):
        team.set_flag(flag)
        report = status(product, team)
        assert (report["flag"], report["source"]) == (flag, "nvcf-workload-config")
        difference = "HasChannel" if flag else "LacksChannel"
        assert [(len(each["pods"]), each["difference"]) for each in report["outdated"]] == [
            (2, difference),
            (1, difference),
        ]
        assert not flag or report["domains"][0]["state"] == "Draining"
        for each in report["outdated"]:
            product.cluster.shell(each["command"])
        until(lambda flag=flag: [bool(objects.templates_of(pod)) for pod in team.bound()] == [not flag] * 3, "restarts")
        until(lambda: status(product, team)["outdated"] == [], "nothing to be out of date")


@pytest.mark.parametrize(("replicas", "verb"), [(2, "rollout restart"), (5, "delete pod")])
def test_a_stateful_set_is_restarted_even_with_a_pod_pending(product, team, replicas, verb):
    team.create(objects.workload("StatefulSet", "set", replicas, gpus=2))
    team.running(f"set-{min(replicas, 4) - 1}")
    until(lambda: len(team.pods()) == replicas, "the last Pod")
    team.set_flag(True)
    (outdated,) = status(product, team)["outdated"]
    assert outdated["command"].startswith(f"kubectl {verb}")
    assert ("--wait=false" in outdated["command"]) == (verb == "delete pod")
    product.cluster.shell(outdated["command"])
    until(lambda: [objects.templates_of(pod) for pod in team.bound()] == [[]] * replicas, "the restart")


@pytest.mark.parametrize(
    ("kind", "patch"),
    [
        ("Deployment", {"paused": True}),
        ("StatefulSet", {"updateStrategy": {"type": "OnDelete", "rollingUpdate": None}}),
    ],
)
def test_an_owner_that_does_not_roll_has_its_pods_deleted(product, team, kind, patch):
    team.create(objects.workload(kind, "app", 1))
    team.running(until(team.bound, "the Pod")[0]["metadata"]["name"])
    team.kube.patch(f"{kind.lower()}s", team.name, "app", {"spec": patch})
    team.set_flag(True)
    product.cluster.shell(status(product, team)["outdated"][0]["command"])
    until(lambda: [objects.templates_of(pod) for pod in team.bound()] == [[]], "the restart")


def test_a_rollout_that_finds_no_room_is_followed_by_a_deletion(product, team):
    team.create(objects.workload("Deployment", "app", 1, nodeSelector={"kubernetes.io/hostname": "gb200-1"}))
    team.running(until(team.bound, "the Pod")[0]["metadata"]["name"])
    team.set_flag(True)
    product.cluster.shell(status(product, team)["outdated"][0]["command"])
    until(lambda: len(team.pods()) == 2, "the surge Pod")
    product.cluster.shell(status(product, team)["outdated"][0]["command"])
    until(lambda: [objects.templates_of(pod) for pod in team.bound()] == [[]], "the restart")


def test_a_pod_without_gpus_is_out_of_date_by_its_affinity(product, team):
    team.create(objects.pod("before", 0))
    team.configure(objects.metadata_config())
    until(lambda: "affinity" in team.create(objects.pod("probe", 0), dryRun="All")["spec"], "the metadata")
    team.create(objects.pod("after", 0))
    assert [(each["pods"], each["difference"]) for each in status(product, team)["outdated"]] == [
        (["before"], "LacksAffinity")
    ]
    team.set_flag(True)
    assert [(each["pods"], each["difference"]) for each in status(product, team)["outdated"]] == [
        (["after"], "HasAffinity")
    ]


def test_a_pod_that_named_its_node_is_explained_and_not_out_of_date(product, team):
    team.create(objects.pod("pinned", nodeName="gb200-1"))
    report = status(product, team)
    assert (report["outdated"], report["codes"]) == ([], ["NodeNameSet"])


def test_a_hostile_owner_name_stays_one_word(product, team):
    # The garbage collector cannot look this version up, and so leaves the Pod.
    owner = {"apiVersion": "apps/v0", "kind": "DaemonSet", "name": "a; touch x $(y)", "uid": "1", "controller": True}
    pod = objects.pod("odd")
    pod["metadata"]["ownerReferences"] = [owner]
    team.create(pod)
    team.set_flag(True)
    (outdated,) = status(product, team)["outdated"]
    assert shlex.split(outdated["command"])[3] == "daemonset/a; touch x $(y)"


def test_a_tenant_with_the_stock_view_role_is_told_what_is_left_out(product, team):
    team.create(objects.pod("worker"))
    team.running("worker")
    team.set_flag(True)
    tenant = product.cluster.tenant(team.name)
    report = product.cluster.report("status", "-n", team.name, kubeconfig=tenant)
    (shown,) = report["namespaces"]
    assert (shown["flag"], shown["outdated"][0]["pods"], shown["domains"], report["nodes"]) == (
        True,
        ["worker"],
        [],
        [],
    )
    assert [each["subject"] for each in report["findings"]] == ["Nodes", "computedomains", "Policy"]

    rule = ["--verb=list", "--resource=computedomains.resource.nvidia.com", "-n", team.name]
    product.cluster.run("kubectl", "create", "role", "domains", *rule)
    binding = ["--role=domains", f"--serviceaccount={team.name}:default", "-n", team.name]
    product.cluster.run("kubectl", "create", "rolebinding", "domains", *binding)
    (shown,) = product.cluster.report("status", "-n", team.name, kubeconfig=tenant)["namespaces"]
    assert shown["domains"][0]["state"] == "Draining"


def test_each_namespace_goes_by_the_release_that_serves_it(product, team, new_namespace):
    theirs, home = new_namespace(), new_namespace(labels={})
    second = objects.workload("Deployment", "second", 0, gpus=0)
    second["metadata"]["labels"] = {"app.kubernetes.io/name": "nvlink-webhook"}
    second["spec"]["template"]["spec"]["containers"][0] |= {
        "args": ["serve", "--watch-namespaces", theirs.name],
        "env": [{"name": "NVLINK_WEBHOOK_GPUS_PER_NODE", "value": "1"}],
    }
    home.create(second)
    pods = [objects.pod(gpus=1) | {"metadata": {"name": "a", "namespace": each.name}} for each in (team, theirs)]
    report = product.cluster.report("explain", "-", stdin=json.dumps(pods))
    home.kube.delete("deployments", home.name, "second")
    assert ([each["reason"] for each in report["workloads"]], report["codes"]) == (["SubNode", "Claimed"], [])


def test_explain_takes_the_live_config_unless_the_input_replaces_it(product, team, new_namespace):
    def explain(namespace, *manifests):
        return product.cluster.report("explain", "-", "-n", namespace.name, stdin=json.dumps(manifests))

    team.set_flag(True)
    assert explain(team, objects.pod())["workloads"][0]["reason"] == "OptedOut"
    assert explain(team, objects.pod(gpus=1), objects.workload_config(False))["workloads"][0]["reason"] == "SubNode"
    assert explain(new_namespace(labels={}), objects.pod(gpus=2))["codes"] == ["NamespaceNotEnrolled"]


def test_a_namespace_that_does_not_exist_is_named(product):
    result = daemon.run("status", "-n", "nowhere", f"--kubeconfig={product.cluster.plane.kubeconfig}")
    assert (result.returncode, result.stderr) == (2, "Error: namespace nowhere does not exist\n")


def test_missing_and_foreign_domains_and_an_invalid_config(product, new_namespace):
    product.reconciler.stop()
    team = new_namespace()
    team.create(objects.domain("theirs", "theirs"))
    team.configure(objects.workload_config("maybe"))
    report = product.cluster.report("status", "-A")
    (shown,) = [each for each in report["namespaces"] if each["name"] == team.name]
    assert [(each["name"], each["state"]) for each in shown["domains"]] == [
        (objects.DOMAIN, "Missing"),
        ("theirs", "Foreign"),
    ]
    assert "InvalidConfig" in report["codes"]
