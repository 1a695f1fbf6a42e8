import os

import pytest
from hypothesis import HealthCheck, settings

from tests.harness import tools
from tests.harness.cluster import running_cluster

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=300, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

SKIPPED = pytest.StashKey[str]()


def require(config, programs):
    try:
        for name in programs:
            tools.program(name)
    except tools.Unavailable as error:
        if os.environ.get("CI", "").lower() == "true":
            pytest.fail(f"CI=true, and {error}", pytrace=False)
        config.stash[SKIPPED] = str(error)
        pytest.skip(str(error))


def pytest_terminal_summary(terminalreporter, config):
    if reason := config.stash.get(SKIPPED, None):
        terminalreporter.section("THE TESTS ON A REAL CONTROL PLANE DID NOT RUN", red=True, bold=True)
        terminalreporter.line(reason)


@pytest.fixture(scope="session")
def helm(pytestconfig):
    require(pytestconfig, ["helm"])
    return tools.program("helm")


@pytest.fixture(scope="session")
def control_plane_programs(pytestconfig):
    require(pytestconfig, tools.PROGRAMS)


@pytest.fixture(scope="session")
def cluster(control_plane_programs):
    """Four nodes of four GPUs and one channel each, in one clique."""
    with running_cluster() as running:
        yield running


@pytest.fixture
def new_namespace(cluster):
    made = []

    def make(*args, **kwargs):
        made.append(cluster.namespace(*args, **kwargs))
        return made[-1]

    yield make
    cluster.driver.resume()
    cluster.kubelet.resume()
    for namespace in made:
        namespace.remove()
