import pytest

from tests.harness.product import installed
from tests.harness.waiting import until


@pytest.fixture(scope="module")
def product(cluster, request):
    """The chart with the module's VALUES, running."""
    with installed(cluster, getattr(request.module, "VALUES", {})) as running:
        yield running
        for daemon in running.daemons:
            assert "Traceback" not in daemon.output()
            assert "cannot list resource" not in daemon.output(), "the chart's RBAC falls short"


@pytest.fixture
def team(product, new_namespace):
    """An enrolled namespace whose default domain is ready."""
    namespace = new_namespace()
    until(namespace.template, "the default domain's template")
    until(namespace.would_claim, "the API server to see the namespace")
    return namespace
