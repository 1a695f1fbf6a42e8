"""With its row on, a set of prefill and decode gets one domain and one clique."""

import pytest

from tests.harness import objects
from tests.harness.cluster import running_cluster
from tests.harness.gang_manifests import recorded_pod
from tests.harness.product import installed
from tests.harness.racks import Racks
from tests.harness.waiting import until


@pytest.fixture(scope="module")
def cluster(control_plane_programs):
    with running_cluster(nodes=0) as running:
        yield running


def test_both_halves_of_a_disaggregated_set_share_a_domain_and_a_clique(cluster):
    Racks(cluster, a=1, b=1, c=2)
    with installed(cluster, {"placement": "clique", "webhook": {"domainScope": "gang"}}, start=False) as product:
        reconciler, webhook = (
            product.spawn(each, "--extra-gangs=disaggregatedset") for each in ("reconciler", "webhook")
        )
        reconciler.ready()
        product.route_to(webhook.ready())
        product.wait_for_admissions()
        team = cluster.namespace()
        until(team.would_claim, "the API server to see the namespace")
        for role in ("prefill", "decode"):
            metadata = recorded_pod(f"disaggregated-{role}")["metadata"]
            team.create(objects.pod(role, labels=metadata["labels"], annotations=metadata["annotations"]))
        pods = [team.running(role) for role in ("prefill", "decode")]
        assert [pod["spec"]["nodeSelector"] for pod in pods] == [{"nvidia.com/gpu.clique": "c"}] * 2
        (domain,) = {objects.templates_of(pod)[0] for pod in pods}
        assert domain.startswith("nvl-disagg-pd-0-")
