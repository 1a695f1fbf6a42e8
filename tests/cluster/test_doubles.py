"""The doubles do what other tests rely on the real kubelet and NVIDIA's controller to do."""

import json

from tests.harness import objects
from tests.harness.cluster import CLIQUE
from tests.harness.waiting import until


def test_a_deleted_pod_has_a_terminal_phase_before_it_goes(cluster, new_namespace):
    namespace = new_namespace(labels={})
    namespace.create(objects.pod("worker"))
    version = namespace.running("worker")["metadata"]["resourceVersion"]
    namespace.delete_pod("worker")
    query = {"watch": "true", "resourceVersion": version, "timeoutSeconds": "1"}
    lines = cluster.kube.http.get(cluster.kube.path("pods", namespace.name), params=query).text.splitlines()
    seen = [(event["type"], event["object"]["status"]["phase"]) for event in map(json.loads, lines)]
    assert seen[-2:] == [("MODIFIED", "Failed"), ("DELETED", "Failed")]


def test_a_domains_status_follows_its_nodes_and_can_be_made_not_ready(cluster, new_namespace):
    namespace = new_namespace(labels={})
    namespace.create(objects.domain())
    until(namespace.template, "the template")
    namespace.create(objects.pod("worker", templates={"channel": objects.TEMPLATE}))
    node = namespace.running("worker")["spec"]["nodeName"]

    def reports(state):
        expected = {"status": state, "nodes": [{"name": node, "cliqueID": CLIQUE, "status": state}]}
        return until(lambda: namespace.domain().get("status") == expected, f"the domain to be {state}")

    assert reports("Ready")
    cluster.driver.set_ready(namespace.name, objects.DOMAIN, False)
    assert reports("NotReady")
    cluster.driver.set_ready(namespace.name, objects.DOMAIN, True)
    assert reports("Ready")
    namespace.delete_pod("worker")
    until(lambda: namespace.domain()["status"] == {"status": "Ready"}, "the node to leave the domain")
