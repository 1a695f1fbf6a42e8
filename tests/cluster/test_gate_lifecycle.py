"""Switching placement off, and uninstalling, while Pods are behind our gate."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import daemon, objects
from tests.harness.chart import NAME
from tests.harness.cluster import Namespace, running_cluster
from tests.harness.product import installed
from tests.harness.racks import CLIQUE, GATE, Racks, indexed_job
from tests.harness.waiting import until

REQUIRED = {"nvlink-webhook.io/clique": "required"}
QUOTA = {"name": "example.com/quota"}
HOOK = f"{NAME}-ungate"


@pytest.fixture(scope="module")
def cluster(control_plane_programs):
    """No clique has room for three Pods now, and only b could ever hold them."""
    with running_cluster(nodes=0) as running:
        Racks(running, a=2, b=3).leave_free(a=2, b=2)
        yield running


def hold_a_required_gang(team):
    team.create(indexed_job("train", 3, annotations=REQUIRED))
    until(lambda: gates_and_pins(team) == [([GATE], None)] * 3, "three gated Pods")


def gates_and_pins(namespace):
    specs = [pod["spec"] for pod in namespace.pods()]
    return [(spec.get("schedulingGates"), spec.get("nodeSelector", {}).get(CLIQUE)) for spec in specs]


def may_patch_pods_and_is_confined(kube):
    rules = kube.get("clusterroles", None, f"{NAME}-reconciler-workloads")["rules"]
    may = any(rule["resources"] == ["pods"] and "patch" in rule["verbs"] for rule in rules)
    return may, bool(kube.get("validatingadmissionpolicybindings", None, f"{NAME}-reconciler"))


def test_the_upgrade_that_switches_placement_off_releases_every_pod_and_the_next_drops_the_right(
    cluster, new_namespace
):
    with installed(cluster, {"placement": "clique"}) as product:
        team = new_namespace()
        until(team.would_claim, "the API server to see the namespace")
        hold_a_required_gang(team)
        product.reconciler.stop()
        product.upgrade({"placement": False})
        assert may_patch_pods_and_is_confined(cluster.kube) == (True, True)
        product.spawn("reconciler")
        until(lambda: gates_and_pins(team) == [(None, "b")] * 3, "the gang's release")

        # A replica of the webhook that has not been replaced yet still gates Pods.
        late = team.create(objects.pod("late", annotations={objects.GROUP: "late"}))
        assert late["spec"]["schedulingGates"] == [GATE]
        until(lambda: "schedulingGates" not in team.pod("late")["spec"], "the late Pod's release")

        product.upgrade({"placement": False})
        assert may_patch_pods_and_is_confined(cluster.kube) == (False, False)


def hook_objects(kube):
    kinds = dict.fromkeys(("serviceaccounts", "jobs"), NAME) | dict.fromkeys(
        ("clusterroles", "clusterrolebindings", "roles", "rolebindings", "validatingadmissionpolicies")
    )
    listed = ((plural, each) for plural, namespace in kinds.items() for each in kube.list(plural, namespace))
    return {plural for plural, each in listed if each["metadata"]["name"].startswith(HOOK)}


@pytest.mark.parametrize("restricted", [False, True], ids=["all namespaces", "watchNamespaces"])
def test_uninstalling_releases_every_pod_with_rights_that_last_only_as_long_as_the_hook(
    cluster, new_namespace, restricted
):
    team, other, own = new_namespace(), new_namespace(), Namespace(cluster.kube, NAME)
    values = {"placement": "clique", "watchNamespaces": [team.name, other.name] if restricted else []}
    with installed(cluster, values, start=False) as product, ThreadPoolExecutor() as background:
        product.start(probe=team.name)
        hold_a_required_gang(team)
        other.create(objects.pod("queued", annotations={objects.GROUP: "queued"}, schedulingGates=[QUOTA]))
        assert gates_and_pins(other) == [([QUOTA, GATE], None)]
        product.stop()
        assert hook_objects(cluster.kube) == set()

        uninstall = background.submit(cluster.run, "helm", "uninstall", NAME, "-n", NAME, "--timeout=100s")
        (pod,) = until(lambda: cluster.kube.list("pods", NAME, labelSelector=f"job-name={HOOK}"), "the hook's Pod")
        assert not cluster.kube.get("mutatingwebhookconfigurations", None, NAME)
        assert "validatingadmissionpolicies" in hook_objects(cluster.kube)
        assert pod["spec"]["serviceAccountName"] == HOOK
        kubeconfig = cluster.plane.write_kubeconfig("hook", {"token": product.token("ungate")})
        result = daemon.run(*pod["spec"]["containers"][0]["args"], f"--kubeconfig={kubeconfig}")
        own.finish_pod(pod["metadata"]["name"])
        uninstall.result()

    assert result.returncode == 0, result.stdout + result.stderr
    assert "Removed the gate from 4 Pod(s)." in result.stdout
    assert gates_and_pins(team) == [(None, "b")] * 3
    assert [gates for gates, _ in gates_and_pins(other)] == [[QUOTA]]
    assert hook_objects(cluster.kube) == set()


def test_ungate_keeps_to_its_namespace_and_a_dry_run_changes_nothing(cluster, new_namespace):
    def ungate(*options):
        result = daemon.run("ungate", *options, "-o", "json", f"--kubeconfig={cluster.plane.kubeconfig}")
        assert result.returncode == 0, result.stderr
        return [(each["namespace"], each["clique"]) for each in json.loads(result.stdout)["pods"]]

    team, other = new_namespace(), new_namespace()
    team.create(indexed_job("train", 3, annotations=REQUIRED, schedulingGates=[GATE]))
    other.create(objects.pod("copy", 0, schedulingGates=[GATE]))
    until(lambda: len(team.pods()) == 3, "its Pods")
    assert ungate("-A", "--dry-run") == [(team.name, "b")] * 3 + [(other.name, None)]
    assert ungate("-n", team.name) == [(team.name, "b")] * 3
    assert (gates_and_pins(team), gates_and_pins(other)) == ([(None, "b")] * 3, [([GATE], None)])
    assert ungate("-n", team.name) == []
