"""The reconciler beside others who act on the same objects: NVCA, GitOps tools and admission policies."""

import asyncio
import json

import pytest

from nvlink_webhook.kube._api import Api
from nvlink_webhook.kube.transport import Transport
from nvlink_webhook.model._events import Subject
from nvlink_webhook.reconciler.domains.actions import Mark, Wake
from nvlink_webhook.reconciler.domains.apply import apply
from tests.harness import objects
from tests.harness.client import Refused
from tests.harness.waiting import stays, until

VALUES = {"reconciler": {"onOptOut": "evict"}}
EVICT_UNTIL = "nvlink-webhook.io/evict-until"


def test_nvca_may_make_its_domain_first_and_we_make_it_if_nvca_does_not(product, new_namespace):
    prompt, idle = new_namespace(labels=objects.NVCF), new_namespace(labels=objects.NVCF)
    until(new_namespace().domain, "the reconciler to get past both namespaces")
    uid = prompt.create(objects.domain(annotations=objects.FROM_NVCA))["metadata"]["uid"]
    assert until(idle.domain, "our own domain")["metadata"]["labels"] == objects.OURS
    assert prompt.domain_uid() == uid
    (namespace,) = product.cluster.report("status", "-n", prompt.name)["namespaces"]
    assert [each["state"] for each in namespace["domains"]] == ["Ready"]


def test_in_nvcas_namespace_we_create_the_domain_for_the_first_pod(product, new_namespace):
    namespace = new_namespace(labels=objects.NVCF)
    namespace.create(objects.pod("early", templates={"channel": objects.TEMPLATE}))
    namespace.running("early")
    # A domain that is created for a Pod has the in-use label from the start, and so is never patched.
    path = f"/namespaces/{namespace.name}/computedomains"
    assert [each["verb"] for each in product.requests("reconciler") if path in each["requestURI"]] == ["create"]


def test_an_opt_out_that_is_created_again_evicts_only_once_and_a_new_one_evicts_again(product, team):
    def evictions():
        return len(team.events("PodEvicted"))

    def recorded():
        return team.domain()["metadata"].get("annotations", {}).get(EVICT_UNTIL)

    team.create(objects.workload("Deployment", "stubborn", 1, templates={"channel": objects.TEMPLATE}))
    until(team.bound, "the Pod")
    team.set_flag(True)
    team.event("ClaimedAfterOptOut")
    first, config = recorded(), json.dumps(objects.workload_config(True))

    product.cluster.run("kubectl", "replace", "--force", "-n", team.name, "-f", "-", stdin=config)
    stays(lambda: recorded() == first and evictions() == 1, "one eviction", 3)

    team.kube.delete("configmaps", team.name, "nvcf-workload-config")
    product.reconciler.stop()
    product.reconciler = product.spawn("reconciler").ready()
    until(lambda: product.reconciler.metric("nvlink_webhook_domains", state="Ready"), "the new leader to look")
    stays(lambda: recorded() == first, "the record stays", 1)
    team.set_flag(True)
    stays(lambda: recorded() == first and evictions() == 1, "one eviction", 3)

    team.set_flag(False)
    until(lambda: not recorded(), "the opt-out to be over")
    team.set_flag(True)
    until(lambda: evictions() == 2, "the new opt-out to evict")


def test_a_condition_that_returns_raises_the_count_of_its_event(team):
    def counts():
        return [each["count"] for each in team.events("InvalidConfig")]

    team.create(objects.pod("holder"))
    for times in (1, 2, 3):
        team.configure(objects.workload_config("[true"))
        until(lambda times=times: sum(counts()) == times, "the Event")
        team.set_flag(True)
        until(lambda times=times: sum(each["count"] for each in team.events("DomainDraining")) == times, "the opt-out")
    assert counts() == [3]


@pytest.fixture
def frozen(product, team):
    """An admission policy denies every change to the namespace's domains."""
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["computedomains"]}
    spec = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": f"request.namespace != '{team.name}'", "message": "domains are frozen"}],
    }
    specs = {
        "ValidatingAdmissionPolicy": spec,
        "ValidatingAdmissionPolicyBinding": {"policyName": "frozen", "validationActions": ["Deny"]},
    }
    header = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "frozen"}}
    manifests = "\n".join(json.dumps(header | {"kind": kind, "spec": spec}) for kind, spec in specs.items())

    def denies():
        try:
            team.kube.replace("computedomains", team.name, team.domain())
        except Refused as refusal:
            return refusal.status == 422

    product.cluster.run("kubectl", "create", "-f", "-", stdin=manifests)
    until(denies, "the policy to take effect")
    yield team
    product.cluster.run("kubectl", "delete", "-f", "-", stdin=manifests)


def test_a_label_that_a_policy_denies_is_reported(frozen):
    frozen.create(objects.pod("user"))
    assert frozen.event("ReconcileFailed", "domains are frozen")["involvedObject"]["name"] == objects.DOMAIN


def test_a_patch_for_an_object_that_was_replaced_is_no_error_and_changes_nothing(product, team):
    team.create(objects.pod("pod", 0))
    actions = [
        Mark(Subject.domain(objects.DOMAIN, "earlier-uid"), "annotations", "test/mark", "true"),
        Wake(Subject("v1", "Pod", "pod", "earlier-uid"), "template"),
    ]

    async def send():
        async with Transport(product.cluster.plane.kubeconfig) as transport:
            return [await apply(Api(transport), team.name, action) for action in actions]

    assert asyncio.run(send()) == [None, None]
    assert [each["metadata"].get("annotations") for each in (team.domain(), team.pod("pod"))] == [None, None]
