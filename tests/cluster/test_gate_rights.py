"""What the reconciler may do to a Pod, and that no fault leaves a Pod behind our gate."""

import contextlib

import pytest

from tests.harness import daemon, objects
from tests.harness.chart import NAME
from tests.harness.client import Client, Refused
from tests.harness.cluster import running_cluster
from tests.harness.doubles import DOMAIN_KEY
from tests.harness.racks import CLIQUE, GATE, Racks, indexed_job
from tests.harness.waiting import until

# No test lasts as long as this wait, so a gang that is released was not held.
VALUES = {"placement": "clique", "reconciler": {"cliqueWait": 3600, "leaseDuration": 6}}
REQUIRED = {"nvlink-webhook.io/clique": "required"}
QUOTA = {"name": "example.com/quota"}
RELEASE = {"schedulingGates": [QUOTA], "nodeSelector": {CLIQUE: "a"}}


@pytest.fixture(scope="module")
def cluster(control_plane_programs):
    with running_cluster(nodes=0) as running:
        running.racks = Racks(running, a=4, b=4)
        yield running


@pytest.fixture
def racks(cluster):
    yield cluster.racks
    cluster.racks.reset()


def refusal(kube, namespace, name, patch):
    """Why the patch is refused, or None. It is only tried."""
    headers = {"Content-Type": "application/merge-patch+json"}
    response = kube.http.patch(
        kube.path("pods", namespace, name), json=patch, headers=headers, params={"dryRun": "All"}
    )
    return None if response.is_success else str(Refused(response))


@pytest.fixture(scope="module")
def ours(cluster, product):
    """The reconciler's own client. The Pod `gated` stays so, because it waits for another gate first."""
    namespace = cluster.namespace("confined", labels={})
    fields = {"labels": {"app": "a"}, "annotations": {"note": "a"}, "automountServiceAccountToken": False}
    namespace.create(objects.pod("gated", 0, schedulingGates=[GATE, QUOTA], **fields))
    namespace.create(objects.pod("ungated", 0, schedulingGates=[QUOTA], **fields))
    with cluster.plane.client(product.token("reconciler")) as http:
        kube = Client(http)
        until(lambda: refusal(kube, "confined", "ungated", {"spec": RELEASE}), "the policy to load")
        yield kube


@pytest.mark.parametrize(
    ("spec", "metadata", "cause"),
    [
        ({"containers": [objects.container(image="registry.example/app:2")]}, {}, "nothing else in a Pod's spec"),
        ({"activeDeadlineSeconds": 1}, {}, "nothing else in a Pod's spec"),
        ({"schedulingGates": None}, {}, "its own gate, and no other"),
        ({"schedulingGates": [GATE]}, {}, "its own gate, and no other"),
        ({"schedulingGates": [GATE, QUOTA]}, {}, "its own gate, and no other"),
        ({"nodeSelector": {"kubernetes.io/hostname": "a-0"}}, {}, "only the clique"),
        ({}, {"labels": {"app": "b"}}, "metadata"),
        ({}, {"labels": None}, "metadata"),
        ({}, {"annotations": {"other": "b"}}, "metadata"),
        ({}, {"finalizers": ["example.com/keep"]}, "metadata"),
    ],
)
def test_a_release_can_change_nothing_else(cluster, ours, spec, metadata, cause):
    patch = {"spec": RELEASE | spec, "metadata": metadata}
    assert refusal(cluster.kube, "confined", "gated", patch) is None, "an administrator may"
    assert cause in refusal(ours, "confined", "gated", patch)


def test_a_release_cannot_add_a_toleration(ours, cluster):
    tolerations = [*cluster.kube.get("pods", "confined", "gated")["spec"]["tolerations"], {"operator": "Exists"}]
    patch = {"spec": RELEASE | {"tolerations": tolerations}}
    assert "nothing else in a Pod's spec" in refusal(ours, "confined", "gated", patch)


@pytest.mark.parametrize(
    ("key", "operator", "allowed"),
    [(DOMAIN_KEY, "NotIn", True), (DOMAIN_KEY, "In", False), ("kubernetes.io/hostname", "NotIn", False)],
)
def test_a_release_can_narrow_the_node_affinity_only_to_avoid_a_domains_label(cluster, ours, key, operator, allowed):
    def affinity(*more):
        terms = [{"matchExpressions": [{"key": CLIQUE, "operator": "Exists"}, *more]}]
        return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}

    namespace = cluster.namespace(labels={})
    namespace.create(objects.pod("gated", 0, schedulingGates=[GATE, QUOTA], affinity=affinity()))
    patch = {"spec": RELEASE | {"affinity": affinity({"key": key, "operator": operator, "values": ["a"]})}}
    said = refusal(ours, namespace.name, "gated", patch)
    assert said is None if allowed else "only to avoid a domain's label" in said


def test_only_a_pod_behind_our_gate_can_be_pinned_but_any_can_be_woken(cluster, ours):
    assert refusal(ours, "confined", "gated", {"spec": RELEASE}) is None
    assert refusal(ours, "confined", "gated", {"spec": {"schedulingGates": [QUOTA]}}) is None
    assert "behind its gate" in refusal(ours, "confined", "ungated", {"spec": RELEASE})
    wake = {"metadata": {"annotations": {"nvlink-webhook.io/template-uid": "1"}}}
    assert refusal(ours, "confined", "ungated/status", wake) is None


def let_through(team, *pods):
    """Remove the other gate, so that only ours is left."""
    for pod in pods:
        team.kube.patch("pods", team.name, pod["metadata"]["name"], {"spec": {"schedulingGates": [GATE]}})


def test_the_next_leader_finishes_a_gang_in_the_same_clique(product, racks, team):
    racks.leave_free(a=4, b=0)
    team.create(indexed_job("train", 3, schedulingGates=[QUOTA]))
    first, *others = until(lambda: len(pods := team.pods()) == 3 and pods, "its Pods")
    let_through(team, first)
    assert racks.wait_for(team, "train", 1) == {"a": 1}
    product.reconciler.kill()
    racks.leave_free(b=2)  # now the fullest clique that has room for the rest
    let_through(team, *others)
    product.reconciler = product.spawn("reconciler").ready()
    assert racks.wait_for(team, "train", 3) == {"a": 3}
    assert [pod["spec"]["nodeSelector"] for pod in team.pods()] == [{CLIQUE: "a"}] * 3


def is_released(team, count):
    pods = team.pods()
    return len(pods) == count and not any("schedulingGates" in pod["spec"] for pod in pods)


def test_a_gang_whose_owner_we_may_not_read_is_not_held(ours, product, racks, team):
    def set_rules(rules, status):
        product.kube.patch("clusterroles", None, f"{NAME}-reconciler-workloads", {"rules": rules})
        until(lambda: ours.http.get(ours.path("jobs", team.name, "none")).status_code == status, "RBAC to follow")

    racks.leave_free(a=2, b=2)
    rules = product.kube.get("clusterroles", None, f"{NAME}-reconciler-workloads")["rules"]
    set_rules([rule for rule in rules if "jobs" not in rule["resources"]], 403)
    try:
        team.create(indexed_job("train", 3, annotations=REQUIRED))
        until(lambda: is_released(team, 3), "its release")
    finally:
        set_rules(rules, 404)
    assert len({pod["spec"]["nodeSelector"][CLIQUE] for pod in team.pods()}) == 1


def test_a_gang_whose_owner_is_gone_is_not_held(racks, team):
    racks.leave_free(a=2, b=2)
    team.create(indexed_job("train", 3, schedulingGates=[QUOTA]))
    pods = until(lambda: len(pods := team.pods()) == 3 and pods, "its Pods")
    team.kube.delete("jobs", team.name, "train", propagationPolicy="Orphan")
    until(lambda: not team.kube.get("jobs", team.name, "train"), "the Job to go")
    let_through(team, *pods)
    assert sum(racks.wait_for(team, "train", 3).values()) == 3


@contextlib.contextmanager
def refusing_pins(cluster, team):
    """A tenant's admission policy, which lets nobody change a Pod's nodeSelector."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["UPDATE"]}
    scope = {"resourceRules": [rule], "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": team.name}}}
    check = {"expression": "has(object.spec.nodeSelector) == has(oldObject.spec.nodeSelector)", "message": "no pins"}
    specs = {
        "validatingadmissionpolicies": {"matchConstraints": scope, "validations": [check]},
        "validatingadmissionpolicybindings": {"policyName": "no-pins", "validationActions": ["Deny"]},
    }
    with contextlib.ExitStack() as stack:
        for plural, spec in specs.items():
            cluster.kube.create(plural, None, {"metadata": {"name": "no-pins"}, "spec": spec})
            stack.callback(cluster.kube.delete, plural, None, "no-pins")
        team.create(objects.pod("canary", 0, schedulingGates=[QUOTA]))
        until(lambda: refusal(cluster.kube, team.name, "canary", {"spec": RELEASE}), "the policy to load")
        team.delete_pod("canary")
        yield


def test_where_a_policy_refuses_the_pin_only_a_required_gang_stays_gated_and_its_owner_is_told(
    cluster, product, racks, team
):
    racks.leave_free(a=4, b=4)
    with refusing_pins(cluster, team):
        team.create(indexed_job("strict", 2, annotations=REQUIRED))
        assert team.event("ReconcileFailed", "no pins")["involvedObject"]["name"] == "strict"
        assert product.reconciler.metric("nvlink_webhook_releases_total", result="refused") > 0
        team.create(indexed_job("train", 2))
        assert sum(racks.wait_for(team, "train", 2).values()) == 2
        assert len(team.bound()) == 2

        result = daemon.run("ungate", "-n", team.name, f"--kubeconfig={cluster.plane.kubeconfig}")
        assert result.returncode == 1
        assert "2 Pod(s) are still gated" in result.stdout
        assert "no pins" in result.stdout
    assert len(racks.wait_for(team, "strict", 2)) == 1
