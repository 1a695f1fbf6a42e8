"""Waits that our own patch causes. `doctor` must never call one of them NotNVLink."""

import json
import signal

import pytest
import yaml

from tests.harness import objects
from tests.harness.chart import NAME
from tests.harness.cluster import running_cluster
from tests.harness.diagnosing import diagnosis, doctor, on, post_event, refused_by_scheduler
from tests.harness.tools import ROOT
from tests.harness.waiting import until

VALUES = {"webhook": {"timeoutSeconds": 11}}  # longer than the client waits for any other answer
KUEUE_GATE = [{"name": "kueue.x-k8s.io/admission"}]


@pytest.fixture(scope="module")
def cluster(control_plane_programs):
    with running_cluster(nodes=0) as running:
        yield running


@pytest.fixture
def nodes(cluster):
    """Adds nodes, and removes them after the test."""
    yield cluster.add_node
    cluster.kube.delete("nodes", None)
    cluster.kube.delete("resourceslices", None)


def test_with_no_nvlink_node_our_patch_may_stop_an_autoscaler(product, nodes, team):
    nodes("cpu", None, gpus=0)
    code, message = diagnosis(product, team, refused_by_scheduler(team, objects.pod("waker")))
    assert (code, message.startswith("there is no NVLink node yet")) == ("AutoscalerMayRefuse", True)


def test_an_autoscalers_refusal_is_not_disowned_where_no_present_node_would_do(product, nodes, team):
    nodes("a")
    name = refused_by_scheduler(team, objects.pod("eight", 8))
    assert diagnosis(product, team, name)[0] == "NotNVLink"
    post_event(team, name, "NotTriggerScaleUp", "pod didn't trigger scale-up: 1 node(s) didn't match")
    code, message = diagnosis(product, team, name)
    assert (code, message.endswith("didn't match")) == ("AutoscalerMayRefuse", True)


def test_a_cause_that_we_do_not_model_is_disowned_only_if_our_patch_excludes_no_node(product, nodes, team):
    nodes("a")
    port = objects.container(ports=[{"containerPort": 80, "hostPort": 80}])
    team.create(objects.pod("holder", containers=[port], nodeName="a"))
    name = refused_by_scheduler(team, objects.pod("web", containers=[objects.container(gpus=4, ports=port["ports"])]))
    assert diagnosis(product, team, name)[0] == "NotNVLink"
    nodes("hopper", None)
    code, message = diagnosis(product, team, name)
    assert (code, "our patch keeps it off hopper" in message) == ("CauseUnknown", True)


def test_a_free_channel_on_a_node_without_cpu_does_not_hide_a_held_one(product, nodes, team):
    nodes("a")
    nodes("b")
    team.create(objects.pod("holder", 1, **on("a")))
    team.running("holder")
    team.create(objects.pod("hog", containers=[objects.container(resources={"limits": {"cpu": "140"}})], nodeName="b"))
    needy = objects.container(resources={"limits": {"cpu": "8", "nvidia.com/gpu": "1"}})
    assert (
        diagnosis(product, team, refused_by_scheduler(team, objects.pod("next", containers=[needy])))[0]
        == "ChannelHeld"
    )


def test_preemption_frees_no_channel(product, nodes, team):
    nodes("a")
    product.cluster.run("kubectl", "create", "priorityclass", "urgent", "--value=1000")
    team.create(objects.pod("low"))
    team.running("low")
    code, message = diagnosis(
        product, team, refused_by_scheduler(team, objects.pod("high", priorityClassName="urgent"))
    )
    assert (code, "preemption frees no claim" in message) == ("ChannelHeld", True)


def test_a_pod_that_we_left_alone_may_wait_for_one_that_we_patched(product, nodes, team):
    nodes("a")
    team.create(objects.pod("holder", 1))
    team.running("holder")
    refused_by_scheduler(team, objects.pod("server", 1, labels={"app": "server"}))
    term = {"labelSelector": {"matchLabels": {"app": "server"}}, "topologyKey": "kubernetes.io/hostname"}
    client = objects.pod(
        "client", 0, affinity={"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    )
    code, message = diagnosis(product, team, refused_by_scheduler(team, client))
    assert (code, "depends on Pod server" in message) == ("CauseUnknown", True)


def test_another_scheduler_may_mind_the_claim_and_hold_the_gangs_other_pods_too(product, nodes, team):
    nodes("a")
    team.create(objects.pod("worker", schedulerName="volcano"))
    team.create(objects.pod("launcher", 0, schedulerName="volcano"))
    assert [diagnosis(product, team, name)[0] for name in ("worker", "launcher")] == ["CauseUnknown"] * 2


@pytest.mark.parametrize(
    "resource", ["count/resourceclaims.resource.k8s.io", f"{objects.CHANNEL_CLASS}.deviceclass.resource.k8s.io/devices"]
)
def test_a_quota_refuses_our_claim(product, nodes, team, resource):
    nodes("a")
    none = {resource: "0"}
    team.kube.create("resourcequotas", team.name, {"metadata": {"name": "tight"}, "spec": {"hard": none}})
    team.kube.patch("resourcequotas", team.name, "tight/status", {"status": {"hard": none, "used": none}})
    team.create(objects.pod("pod"))
    team.event("FailedResourceClaimCreation", "exceeded quota")
    code, message = diagnosis(product, team, "pod")
    assert (code, f"tight allows no more than 0 of {resource}" in message) == ("ClaimRefused", True)


def test_a_claim_is_left_by_a_pod_that_is_gone_although_another_has_its_name(product, nodes, team):
    nodes("a")
    team.create(objects.pod("holder"))
    claim = team.running("holder")["status"]["resourceClaimStatuses"][0]["resourceClaimName"]
    with product.cluster.plane.paused("kube-controller-manager"):
        team.delete_pod("holder")
        team.create(objects.pod("holder", 0))
        by_hand = {"metadata": {"name": "mine"}, "spec": team.template()["spec"]["spec"]}
        team.kube.create("resourceclaims", team.name, by_hand)
        waiter = objects.pod("waiter", resourceClaims=[{"name": "channel", "resourceClaimName": "mine"}])
        code, message = diagnosis(product, team, refused_by_scheduler(team, waiter))
        assert (code, f"ResourceClaim {team.name}/{claim}," in message) == ("LeftoverClaim", True)
        team.create(objects.pod("no-claim-yet", 4))
        assert diagnosis(product, team, "no-claim-yet")[0] != "NotNVLink"


def test_a_template_is_missing_because_the_namespace_is_not_enrolled(product, new_namespace):
    outside = new_namespace(labels={})
    outside.create(objects.pod("restored", templates={"channel": objects.TEMPLATE}))
    report = doctor(product.cluster, outside, "restored")
    assert report["code"] == "TemplateMissing"
    product.cluster.shell(report["command"])
    until(outside.template, "the namespace to get its domain")


def test_two_pods_on_one_gpu_claim_cannot_both_have_a_channel(product, nodes, team):
    nodes("a")
    product.cluster.publish("a", "gpu.nvidia.com", "gpu", 4)
    spec = {"devices": {"requests": [objects.request("gpu.nvidia.com")]}}
    team.kube.create("resourceclaims", team.name, {"metadata": {"name": "one-gpu"}, "spec": spec})
    fields = {
        "containers": [objects.container(claims=["gpu"])],
        "resourceClaims": [{"name": "gpu", "resourceClaimName": "one-gpu"}],
    }
    team.create(objects.pod("left", **fields))
    team.running("left")
    assert diagnosis(product, team, refused_by_scheduler(team, objects.pod("right", **fields)))[0] == "SharedGPUClaim"


def test_kueue_has_packed_small_pods_onto_one_node(product, nodes, team):
    nodes("a")
    nodes("b")
    pinned = {"annotations": {"kueue.x-k8s.io/workload": "job-small-1"}, **on("a")}
    team.create(objects.pod("first", 1, **pinned))
    team.running("first")
    assert diagnosis(product, team, refused_by_scheduler(team, objects.pod("next", 1, **pinned)))[0] == "KueuePacksPods"


def test_kueues_refusals_and_the_two_settings_that_mend_them(product, nodes, team):
    """The Workloads were recorded from Kueue's main branch of August 2026, for a Pod that this webhook had patched."""
    nodes("a")
    cluster, kube = product.cluster, product.kube
    assert "Kueue" not in cluster.report("doctor")["checks"]
    for kind, scope in [("Workload", "Namespaced"), ("LocalQueue", "Namespaced"), ("ClusterQueue", "Cluster")]:
        cluster.install_kind("kueue.x-k8s.io/v1beta2", kind, scope)
    uid = team.create(objects.pod("kp", schedulingGates=KUEUE_GATE))["metadata"]["uid"]
    assert diagnosis(product, team, "kp")[0] == "CauseUnknown"

    def record(name):
        workload = json.loads((ROOT / f"tests/data/kueue/{name}.json").read_text())
        workload["metadata"]["ownerReferences"][0]["uid"] = uid
        kube.delete("workloads", team.name)
        team.create(workload)

    def queue(kind, **spec):
        home, plural = team.name if kind == "LocalQueue" else None, f"{kind.lower()}s"
        kube.delete(plural, home, "q")
        kube.create(
            plural,
            home,
            {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": {"name": "q"}, "spec": spec},
        )

    def configure(**resources):
        config = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "integrations": {"frameworks": ["pod"]}}
        text = yaml.safe_dump(config | {"resources": resources})
        team.configure(objects.config_map("manager-config", {"controller_manager_config.yaml": text}))

    def of_the_install():
        findings = cluster.report("doctor")["findings"]
        return [(each["severity"], each["subject"]) for each in findings if each["code"] == "KueueRefusesChannel"]

    record("not-mapped")
    code, text = diagnosis(product, team, "kp", with_remedy=True)
    assert code == "KueueRefusesChannel"
    assert "resources.deviceClassMappings" in text
    assert "ClusterQueue quota" in text
    assert of_the_install() == [("error", "Workloads")]

    record("no-channel-quota")  # here Kueue says nothing, so only its settings can tell
    manager = objects.container(args=["--config=/controller_manager_config.yaml"])
    volumes = [{"name": "config", "configMap": {"name": "manager-config"}}]
    team.create(objects.workload("Deployment", "kueue", 0, containers=[manager], volumes=volumes))
    configure()
    assert of_the_install() == [("warning", "Kueue")]
    configure(deviceClassMappings=[{"name": "imex-channel", "deviceClassNames": [objects.CHANNEL_CLASS]}])
    queue("LocalQueue", clusterQueue="q")
    queue("ClusterQueue", resourceGroups=[{"coveredResources": ["nvidia.com/gpu"]}])
    assert of_the_install() == [("warning", "ClusterQueue/q")]
    assert diagnosis(product, team, "kp")[1].endswith("has quota for GPUs, but none for imex-channel")

    queue("ClusterQueue", resourceGroups=[{"coveredResources": ["nvidia.com/gpu", "imex-channel"]}])
    record("no-gpu-quota")
    assert diagnosis(product, team, "kp")[0] == "OtherGate"
    assert of_the_install() == []


def test_an_api_server_that_gets_no_answer_from_our_port(product, team):
    product.webhook.process.send_signal(signal.SIGSTOP)
    try:
        (finding,) = [
            each for each in product.cluster.report("doctor")["findings"] if each["code"] == "AdmissionFailed"
        ]
    finally:
        product.webhook.process.send_signal(signal.SIGCONT)
    assert finding["message"].startswith("the API server cannot reach port 8443 ")
    assert "firewall" in finding["remedy"]


def test_processes_that_look_for_their_lease_in_another_namespace(product):
    path, name = "/spec/template/spec/containers/0/args", f"{NAME}-reconciler"
    arguments = product.kube.get("deployments", NAME, name)["spec"]["template"]["spec"]["containers"][0]["args"]

    def run_with(*more):
        patch = json.dumps([{"op": "replace", "path": path, "value": [*arguments, *more]}])
        product.cluster.run("kubectl", "patch", "deployment", name, "-n", NAME, "--type=json", "-p", patch)
        return product.cluster.report("doctor")["codes"]

    assert "WrongNamespace" in run_with("--namespace=elsewhere")
    assert "WrongNamespace" not in run_with()


def test_the_drivers_version_and_gate_are_read_from_its_controller(product, team):
    def controller(name, image, gates=""):
        program = objects.container(
            command=["compute-domain-controller"], env=[{"name": "FEATURE_GATES", "value": gates}]
        )
        team.create(objects.workload("Deployment", name, 0, containers=[program | {"image": image}]))

    controller("old", "registry.example:5000/driver:v25.3.2")
    controller("gate-off", "registry.example/driver:v25.8.1", "MPSSupport=true,IMEXDaemonsWithDNSNames=false,")
    controller("renumbered", "registry.example/driver:v0.4.0@sha256:" + "0" * 64, "IMEXDaemonsWithDNSNames=true,")
    controller("untagged", "registry.example/driver")
    findings = product.cluster.report("doctor")["findings"]
    found = {each["subject"].rpartition("/")[2]: each["code"] for each in findings if team.name in each["subject"]}
    assert found == {"old": "DriverUnsuitable", "gate-off": "DriverUnsuitable", "untagged": "CheckSkipped"}
