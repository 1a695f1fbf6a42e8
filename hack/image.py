"""Builds the container image. It needs only the standard library, so `make image` makes no virtual environment."""

import argparse
import shutil
import subprocess
import sys
import tomllib

from hack.tools import ROOT, Unavailable

ENGINES = ("docker", "podman", "buildah")


def find_engine(named: str | None = None) -> str:
    """The path of the program that the user has named, or else of the first of ENGINES that is installed."""
    candidates = (named,) if named else ENGINES
    for name in candidates:
        if found := shutil.which(name):
            return found
    raise Unavailable(f"found no {' or '.join(candidates)} in PATH; install one, or name another with ENGINE=PROGRAM")


def default_image() -> str:
    """The name that the chart's default values ask for."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return f"{project['name']}:{project['version']}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m hack.image", description=__doc__)
    parser.add_argument("--image", help=f"the name and tag to give it (default: {default_image()})")
    parser.add_argument("--base", help="the base image (default: the Dockerfile's)")
    parser.add_argument("--engine", help=f"the program that builds (default: the first of {', '.join(ENGINES)})")
    parser.add_argument("options", nargs="*", help="after --, more options for the engine's `build`")
    arguments = parser.parse_args()
    try:
        engine = find_engine(arguments.engine)
    except Unavailable as error:
        sys.exit(f"cannot build the image: {error}")
    command = [engine, "build", f"--tag={arguments.image or default_image()}", *arguments.options]
    if arguments.base:
        command.append(f"--build-arg=BASE_IMAGE={arguments.base}")
    sys.exit(subprocess.run([*command, str(ROOT)]).returncode)


if __name__ == "__main__":
    main()
