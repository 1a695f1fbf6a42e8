"""Commands that run the built image as its own user, on this machine's network."""

import contextlib
import json
import subprocess
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path


def _output(*command: str) -> str:
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@contextlib.contextmanager
def container(engine: str, image: str, mounts: Mapping[Path, str], variables: Mapping[str, str]) -> Iterator[list[str]]:
    """A command that runs the image's entrypoint with the arguments that follow it. The image is never pulled."""
    name = f"nvlink-webhook-test-{uuid.uuid4().hex[:8]}"
    options = ["--network=host", *(f"--env={key}={value}" for key, value in variables.items())]
    options += [f"--volume={source}:{target}:ro" for source, target in mounts.items()]
    if Path(engine).name == "buildah":
        _output(engine, "from", "--pull-never", f"--name={name}", image)
        try:
            # `buildah run` takes the image's user and environment, but not its entrypoint.
            entrypoint = json.loads(_output(engine, "inspect", name))["OCIv1"]["config"]["Entrypoint"]
            yield [engine, "run", *options, name, "--", *entrypoint]
        finally:
            _output(engine, "rm", name)
    else:
        confined = ["--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges"]
        try:
            yield [engine, "run", "--rm", "--pull=never", f"--name={name}", *confined, *options, image]
        finally:
            subprocess.run([engine, "rm", "--force", name], capture_output=True, timeout=300)
