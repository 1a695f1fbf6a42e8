"""On NVCF a chart update changes only the MiniService. NVCA's metadata keeps the flag that it was written with."""

import pytest
import yaml

from tests.harness import objects
from tests.harness.cluster import running_cluster
from tests.harness.product import installed
from tests.harness.proxy import Gateway
from tests.harness.tools import ROOT
from tests.harness.waiting import stays, until

NVCF_VALUES = yaml.safe_load((ROOT / "manifests/values-nvcf.yaml").read_text())


@pytest.fixture(scope="module")
def cluster(control_plane_programs):
    """A cluster of its own, because it starts without NVCA's API."""
    with running_cluster() as running:
        running.namespace("probe").create(objects.metadata_config())
        yield running


@pytest.fixture(scope="module")
def without_the_crd(cluster):
    with installed(cluster, NVCF_VALUES) as product:
        team = cluster.namespace(labels=objects.ENROLLED)
        team.create(objects.metadata_config(False))
        until(team.domain, "a domain")
        said = [each.lines("the cluster does not serve this resource") for each in product.daemons]
        return [[line["resource"] for line in lines] for lines in said], team.would_claim()


@pytest.fixture(scope="module")
def product(cluster, without_the_crd):
    cluster.install_nvca_api()
    with installed(cluster, NVCF_VALUES) as running:
        yield running
        assert not [each for each in running.daemons if "Traceback" in each.output() or "forbidden" in each.output()]


@pytest.fixture
def function(product, new_namespace):
    return new_namespace(labels=objects.NVCF)


def test_without_the_crd_both_processes_say_so_once_and_go_on(without_the_crd):
    assert without_the_crd == ([["miniservices"], ["miniservices"]], True)


def redeploy(namespace, claims):
    """Replace the function's 8 one-GPU Pods, and wait until the scheduler has bound all that it can."""
    namespace.kube.delete("pods", namespace.name)
    bound = 4 if claims else 8

    def settled():
        pods = namespace.pods()
        replaced = len(pods) == 8 and all(bool(objects.templates_of(pod)) is claims for pod in pods)
        return replaced and len(namespace.bound()) == bound

    until(settled, f"8 new Pods, {bound} of them bound")


@pytest.mark.parametrize("opted_out_at_first", [False, True])
def test_the_whole_story_in_both_directions(function, opted_out_at_first):
    function.set_mini_service(opted_out_at_first or None)
    function.create(objects.metadata_config(opted_out_at_first or None))
    until(lambda: function.would_claim() is not opted_out_at_first, "the first config")
    function.create(objects.workload("Deployment", "embedder", 8, gpus=1))
    until(lambda: len(function.bound()) == (8 if opted_out_at_first else 4), "the first Pods")

    for opted_out in (not opted_out_at_first, opted_out_at_first):
        uid = function.domain_uid()
        function.set_mini_service(opted_out or None)  # NVCA removes workloadConfig when the chart drops it
        until(lambda opted_out=opted_out: function.would_claim() is not opted_out, "admissions to follow")
        if opted_out:
            function.event("DomainDraining", "8 Pod(s)")
            stays(lambda uid=uid: function.domain_uid() == uid, "the domain outlasts its grace period")
        redeploy(function, claims=not opted_out)
        until(lambda opted_out=opted_out: bool(function.domain()) is not opted_out, "the domain to follow")


def test_it_decides_ahead_of_the_workload_config_map_and_until_it_is_deleted(function):
    function.create(objects.workload_config(True))
    name = function.set_mini_service(None)["metadata"]["name"]
    until(function.would_claim, "the MiniService to decide")
    function.event("ConfigWarning", f"MiniService {name} disagrees and wins")
    function.kube.delete("miniservices", None, name)
    until(lambda: not function.would_claim(), "the ConfigMap to decide")


def test_a_flag_that_is_no_boolean_is_reported_on_the_mini_service(function):
    name = function.set_mini_service("maybe")["metadata"]["name"]
    event = function.event("InvalidConfig", f"MiniService {name}, spec.workloadConfig")
    assert (event["involvedObject"]["kind"], event["involvedObject"]["name"]) == ("MiniService", name)


@pytest.mark.parametrize("cached", [True, False], ids=["changed", "created"])
def test_a_mini_service_that_the_watch_has_not_delivered_ends_an_opt_out(product, function, cached):
    metadata = objects.metadata_config(True)
    metadata["metadata"]["labels"] = {"nvca.nvcf.nvidia.io/miniservice-name": f"{function.name}-miniservice"}
    function.create(metadata)
    if cached:
        function.set_mini_service(True)
    with Gateway(product.cluster.plane) as link, product.spawn("webhook", server=link.url) as webhook:
        until(lambda: len(link.watched_at) == 7, "its watches")
        link.blackhole_watches()
        assert webhook.ask(function.name) == ("OptedOut", [])
        function.set_mini_service(None)
        assert webhook.ask(function.name) == ("Claimed", [])


def test_a_label_that_names_another_namespaces_mini_service_counts_for_nothing(function, new_namespace):
    other = new_namespace(labels=objects.NVCF).set_mini_service(True)["metadata"]["name"]
    metadata = objects.metadata_config()
    metadata["metadata"]["labels"] = {"nvca.nvcf.nvidia.io/miniservice-name": other}
    function.create(metadata)
    until(function.would_claim, "the API server to see the namespace")
    stays(function.would_claim, "the other namespace's opt-out is not ours", 1)
