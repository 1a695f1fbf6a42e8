import pytest

from tests.harness import objects
from tests.harness.client import Refused
from tests.harness.cluster import running_cluster
from tests.harness.product import installed
from tests.harness.proxy import Gateway
from tests.harness.waiting import stays, until

VALUES = {"webhook": {"domainScope": "gang"}, "reconciler": {"deleteGrace": 4, "maxGroupDomains": 3}}
WOKEN = "nvlink-webhook.io/template-uid"


def member(name, group, gpus=4):
    return objects.pod(name, gpus, annotations={objects.GROUP: group})


def domain_of(pod):
    return objects.templates_of(pod)[0]


def test_two_gangs_get_two_domains_and_removing_one_removes_only_its_own(team):
    team.create(objects.workload("Job", "train", 2))
    team.create(objects.workload("StatefulSet", "serve", 2))
    until(lambda: len(team.bound()) == 4, "all four Pods to be bound")
    job, serve = (
        {domain_of(pod) for pod in team.pods() if pod["metadata"]["labels"]["app"] == app} for app in ("train", "serve")
    )
    assert len(job) == len(serve) == 1
    assert team.domains() == {objects.DOMAIN, *job, *serve}
    assert len({pod["metadata"]["labels"][objects.PARTITION] for pod in team.pods()}) == 2

    kept = team.domain_uid(*serve)
    team.kube.delete("jobs", team.name, "train", propagationPolicy="Background")
    until(lambda: team.domains() == {objects.DOMAIN, *serve}, "the Job's domain to go")
    assert team.domain_uid(*serve) == kept


def test_a_domain_goes_when_its_last_pod_has_finished(team):
    domain = domain_of(team.create(member("a", "pair")))
    team.create(member("b", "pair"))
    team.running("a"), team.running("b")
    team.finish_pod("a")
    stays(lambda: team.domain_uid(domain) and not team.events("DomainDraining"), "one Pod is enough", 1)
    team.finish_pod("b")
    until(lambda: not team.domain(domain), "the domain to go")


def test_a_gang_that_restarts_within_the_grace_keeps_its_domain(team):
    domain = domain_of(team.create(member("first", "restarts")))
    team.running("first")
    uid = team.domain_uid(domain)
    team.delete_pod("first")
    team.event("DomainDraining", domain)
    team.create(member("second", "restarts"))
    stays(lambda: team.domain_uid(domain) == uid, "the same domain", 5)


def test_only_pods_older_than_their_template_are_woken(product, team):
    product.cluster.driver.pause()
    domain = domain_of(team.create(member("early", "slow")))
    until(lambda: team.domain(domain), "the domain")
    stays(lambda: WOKEN not in team.pod("early")["metadata"]["annotations"], "no template, no waking", 3)
    product.cluster.driver.resume()
    assert team.running("early")["metadata"]["annotations"][WOKEN] == team.template(domain)["metadata"]["uid"]
    stays(lambda: team.template(domain), "a second passes", 1.1)
    team.create(member("late", "slow"))
    assert WOKEN not in team.running("late")["metadata"]["annotations"]


def test_a_pod_cannot_conjure_a_domain_by_naming_a_template(team):
    real = domain_of(team.create(member("real", "real")))
    for number, template in enumerate(["anything", "nvl-group-x-0123456789abcdef", real.replace("real", "fake")]):
        team.create(objects.pod(f"forger-{number}", gpus=0, templates={"channel": template}))
    team.running("real")
    stays(lambda: team.domains() == {objects.DOMAIN, real}, "only the real domains", 1)


def test_past_the_limit_a_group_waits_with_a_warning(team):
    for number in range(4):
        team.create(member(f"pod-{number}", f"group-{number}"))
    event = team.event("DomainLimitReached", "limit of 3")
    assert (event["type"], event["involvedObject"]["name"]) == ("Warning", "pod-3")
    stays(lambda: len(team.domains() - {objects.DOMAIN}) == 3, "the limit holds", 1)
    team.delete_pod("pod-0")
    assert team.running("pod-3")


def test_an_unusable_group_name_is_denied_with_the_rule(team):
    with pytest.raises(Refused, match=r'"My_Group".*1 to 63 lower-case letters'):
        team.create(member("pod", "My_Group"))


def test_a_pod_with_its_own_domain_is_left_alone_before_the_template_exists(product, team):
    product.cluster.driver.pause()
    for number in range(3):
        team.create(objects.domain(f"own-{number}", f"channel-{number}"))
        pod = team.create(objects.pod(f"pod-{number}", templates={"mnnvl-claim": f"channel-{number}"}))
        assert objects.templates_of(pod) == [f"channel-{number}"]
        assert "affinity" not in pod["spec"]
    product.cluster.driver.resume()
    assert team.running("pod-0")


def test_a_handwritten_claim_is_a_channel_and_holds_our_domain(team):
    spec = team.template()["spec"]["spec"]
    team.kube.create("resourceclaims", team.name, {"metadata": {"name": "mine"}, "spec": spec})
    pod = objects.pod("pod", resourceClaims=[{"name": "c", "resourceClaimName": "mine"}], nodeSelector={"no": "node"})
    assert len(team.create(pod)["spec"]["resourceClaims"]) == 1
    team.set_flag(True)
    team.event("DomainDraining", "1 Pod(s) hold it: pod")


def test_a_sub_node_claim_by_a_controllers_pod_becomes_an_event(team):
    team.create(objects.workload("Deployment", "small", 1, gpus=1))
    assert team.event("GPUsStranded", "shuts other claiming Pods out of 3")["type"] == "Warning"


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
def test_an_older_dra_api_is_used_where_it_is_the_one_served(control_plane_programs, version):
    flags = [f"--runtime-config=resource.k8s.io/v1=false,resource.k8s.io/{version}=true", "--emulated-version=1.33"]
    flags += ["--feature-gates=DynamicResourceAllocation=true"]
    options = {"nodes": 0, "doubles": False, "scheduler": False, "controllers": None, "apiserver_flags": flags}
    with (
        running_cluster(dra_version=version, **options) as cluster,
        Gateway(cluster.plane) as link,
        installed(cluster, start=False) as product,
    ):
        product.start(webhook=link.url)
        assert cluster.kube.http.get("/apis/resource.k8s.io/v1").status_code == 404
        team = cluster.namespace()
        request = objects.request("gpu.nvidia.com")
        template = objects.claim_template(
            "gpu", {"name": "gpu", **request["exactly"]} if version == "v1beta1" else request
        )
        until(team.would_claim, "the API server to see the namespace")
        link.blackhole_watches()  # so that the template is read live
        team.create(template | {"apiVersion": f"resource.k8s.io/{version}"})
        pod = team.create(objects.pod(gpus=0, templates={"gpu": "gpu"}))
        assert objects.templates_of(pod) == ["gpu", objects.TEMPLATE]
        assert not product.webhook.lines("the cluster does not serve this resource")
