import os

import pytest

from hack.nodes.namespaces import HOLDER_VARIABLE
from tests.harness.nodes.cluster import CLIQUES, STEADY_LABEL, running_nodes
from tests.harness.nodes.driver import CLIQUE_LABEL
from tests.harness.nodes.release import Release
from tests.harness.nodes.reports import Reports
from tests.harness.waiting import until


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Add the state of the cluster to a failure, because nothing of it is left afterwards."""
    report = yield
    if report.failed and (cluster := item.funcargs.get("cluster")):
        report.sections.append((f"The cluster after the {call.when}", cluster.describe()))
    return report


@pytest.fixture(scope="session")
def cluster(control_plane_programs):
    """Four real nodes of four GPUs and one channel each, in two cliques."""
    if HOLDER_VARIABLE not in os.environ:
        pytest.fail("run these tests with `make test-nodes`, which makes their namespaces", pytrace=False)
    with running_nodes() as running:
        yield running


@pytest.fixture(scope="session")
def helm_release(cluster):
    return Release(cluster)


@pytest.fixture
def release(cluster, helm_release, request):
    """The chart with the module's VALUES, running."""
    helm_release.ensure(request.module.VALUES)
    yield helm_release
    helm_release.check()
    assert not cluster.driver.crashes


@pytest.fixture
def new_namespace(cluster, release):
    """Makes namespaces. After the test their Pods end in the ordinary way, which must leave the nodes idle."""
    made = []

    def make(*args, **kwargs):
        made.append(cluster.namespace(*args, **kwargs))
        return made[-1]

    yield make
    for namespace in made:
        cluster.clear(namespace)
    cluster.wait_until_idle()


@pytest.fixture
def team(new_namespace):
    """An enrolled namespace."""
    namespace = new_namespace()
    until(namespace.would_claim, "the API server to see the namespace")
    return namespace


@pytest.fixture
def reports(release, team):
    return Reports(release, team)


@pytest.fixture
def node(cluster):
    """The node of the first clique on which none of our own Pods run."""
    (found,) = cluster.kube.list("nodes", labelSelector=f"{CLIQUE_LABEL}={CLIQUES[0]},!{STEADY_LABEL}")
    return cluster.nodes[found["metadata"]["name"]]
