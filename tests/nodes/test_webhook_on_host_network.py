"""The webhook on its nodes' own addresses."""

from tests.harness import objects
from tests.harness.chart import NAME
from tests.harness.stream import Stream

VALUES = {"webhook": {"hostNetwork": True}}


def test_each_replica_listens_on_its_node_and_a_rollout_with_no_spare_node_fails_no_admission(cluster, release, team):
    before = release.pods("webhook")
    assert len({pod["spec"]["nodeName"] for pod in before}) == 2
    slices = cluster.kube.http.get(f"/apis/discovery.k8s.io/v1/namespaces/{NAME}/endpointslices").json()["items"]
    addresses = [endpoint["addresses"][0] for each in slices for endpoint in each["endpoints"]]
    assert sorted(addresses) == sorted(cluster.node_of(pod).address for pod in before)

    with Stream(team) as stream:
        release.ensure({"webhook": VALUES["webhook"] | {"podAnnotations": {"test/revision": "2"}}})
        stream.flows()
    assert stream.failures == []
    assert [pod["metadata"]["annotations"]["test/revision"] for pod in release.pods("webhook")] == ["2"] * 2

    team.create(objects.pod("trainer"))
    (pod,) = cluster.with_imex(team, 1)
    assert cluster.imex_of(pod) == team.domain_uid()
