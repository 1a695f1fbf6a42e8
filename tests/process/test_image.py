"""With no container engine, the Dockerfile's build stage is replayed in a folder, and its command is run."""

import json
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.harness.daemon import Daemon
from tests.harness.tools import ROOT

pytestmark = pytest.mark.tools  # it installs every dependency afresh, which is too slow for `make test-fast`

PREFIX = "/opt/nvlink-webhook"
STEPS = [line.split(" ", 1) for line in (ROOT / "Dockerfile").read_text().splitlines() if line[:1].isupper()]


def replay_build_stage(work, prefix):
    build, final = (index for index, (instruction, _) in enumerate(STEPS) if instruction == "FROM")
    for instruction, argument in STEPS[build + 1 : final]:
        words = shlex.split(argument.replace(PREFIX, str(prefix)))
        if instruction == "COPY":
            for source in words[:-1]:
                (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(ROOT / source, work / words[-1])
        elif instruction == "RUN":
            result = subprocess.run(
                [sys.executable if words[0] == "python" else words[0], *words[1:]],
                cwd=work,
                capture_output=True,
                text=True,
            )
            assert result.returncode == 0, result.stdout + result.stderr
        else:
            assert instruction == "WORKDIR"


def test_the_build_steps_give_a_command_that_serves_and_writes_nothing(local, tmp_path_factory):
    work, prefix, home = (tmp_path_factory.mktemp(name) for name in ("src", "opt", "home"))
    replay_build_stage(work, prefix)
    shutil.rmtree(work)
    package = next(prefix.glob("lib/*/site-packages/nvlink_webhook"))
    assert len(list(package.rglob("*.pyc"))) == len(list(package.rglob("*.py"))) > 0

    (entrypoint,) = json.loads(dict(STEPS)["ENTRYPOINT"])
    before, untouched = set(prefix.rglob("*")), home.stat().st_mtime_ns
    arguments = ["serve", f"--config-dir={local.config}", f"--tls-dir={local.tls}"]
    with Daemon(
        local.folder, *arguments, command=[prefix / "bin" / entrypoint], HOME=str(home), TMPDIR=str(home)
    ) as server:
        assert local.reason(server) == "Claimed"
        assert home.stat().st_mtime_ns == untouched, "it made a temporary file"
    assert set(prefix.rglob("*")) == before
    assert int(dict(STEPS)["USER"].split(":")[0]) > 0, "runAsNonRoot needs a numeric user"
