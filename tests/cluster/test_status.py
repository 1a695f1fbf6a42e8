import json
import shlex

from tests.harness import daemon, objects
from tests.harness.client import checked
from tests.harness.waiting import until

VALUES = {"gpusPerNode": 2, "webhook": {"subNodePods": "skip"}}


def status(product, team):
    report = product.cluster.report("status", "-n", team.name)
    return report | report["namespaces"][0]


def test_pods_that_predate_the_flag_in_either_direction_and_the_command_that_restarts_them(product, team):
    team.create(objects.workload("Deployment", "app", 2, gpus=2))
    team.create(objects.workload("Job", "job", 1, gpus=2))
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
        assert [(len(each["pods"]), each["haveChannel"]) for each in report["outdated"]] == [(2, flag), (1, flag)]
        assert not flag or report["domains"][0]["state"] == "Draining"
        for each in report["outdated"]:
            product.cluster.run(*shlex.split(each["command"]))
        until(lambda flag=flag: [bool(objects.templates_of(pod)) for pod in team.bound()] == [not flag] * 3, "restarts")
        until(lambda: status(product, team)["outdated"] == [], "nothing to be out of date")


def test_a_pod_that_named_its_node_is_explained_and_not_out_of_date(product, team):
    team.create(objects.pod("pinned", nodeName="gb200-1"))
    report = status(product, team)
    assert (report["outdated"], report["codes"]) == ([], ["NodeNameSet"])


def test_a_hostile_owner_name_stays_one_word(product, team):
    # The garbage collector cannot look this version up, and so leaves the Pod.
    owner = {"apiVersion": "apps/v0", "kind": "StatefulSet", "name": "a; touch x $(y)", "uid": "1", "controller": True}
    pod = objects.pod("odd")
    pod["metadata"]["ownerReferences"] = [owner]
    team.create(pod)
    team.set_flag(True)
    (outdated,) = status(product, team)["outdated"]
    assert shlex.split(outdated["command"])[3] == "statefulset/a; touch x $(y)"


def test_a_tenant_sees_their_namespace_without_the_map(product, team):
    role = {"metadata": {"name": "read"}, "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]}
    team.kube.create("roles", team.name, role)
    product.cluster.run(
        "kubectl",
        "create",
        "rolebinding",
        "read",
        "--role=read",
        f"--serviceaccount={team.name}:default",
        "-n",
        team.name,
    )
    token = checked(team.kube.http.post(team.kube.path("serviceaccounts", team.name, "default/token"), json={}))
    kubeconfig = product.cluster.plane.write_kubeconfig("tenant", {"token": token["status"]["token"]})
    report = product.cluster.report("status", "-n", team.name, kubeconfig=kubeconfig)
    assert (report["namespaces"][0]["domains"][0]["state"], report["nodes"], report["codes"]) == (
        "Ready",
        [],
        ["CheckSkipped"],
    )


def test_explain_takes_the_live_config_unless_the_input_replaces_it(product, team, new_namespace):
    def explain(namespace, *manifests):
        return product.cluster.report("explain", "-", "-n", namespace.name, stdin=json.dumps(manifests))

    team.set_flag(True)
    assert explain(team, objects.pod())["workloads"][0]["reason"] == "OptedOut"
    assert explain(team, objects.pod(gpus=1), objects.workload_config(False))["workloads"][0]["reason"] == "SubNode"
    assert explain(new_namespace(labels={}), objects.pod())["codes"] == ["NamespaceNotEnrolled"]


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
