"""`make test` has every program, so it would not notice a cluster test that has slipped into `make test-fast`."""

import subprocess
import sys
from pathlib import Path

import pytest


def test_every_cluster_test_asks_for_the_programs_that_it_needs():
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "-m", "not tools", "cluster"]
    result = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, check=False)
    assert result.returncode == pytest.ExitCode.NO_TESTS_COLLECTED, result.stdout
