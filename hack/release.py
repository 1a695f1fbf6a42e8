"""Checks a release's tag, and writes its chart and install.yaml, both pointing to the release's image."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import yaml

from hack.manifests import CHART, HelmError, install_yaml
from hack.tools import ROOT, Unavailable, program

_IMAGE = re.compile(r"[a-z0-9][-.a-z0-9]*(:\d+)?(/[a-z0-9][-._a-z0-9]*)+")
# The comment above the value tells the reader to build an image, so it is replaced together with the value.
_REPOSITORY_VALUE = re.compile(r"(?:^  #.*\n)*^  repository: .*$", re.MULTILINE)


class ReleaseError(Exception):
    """The release must not be published as it is."""


def check_tag(tag: str, root: Path = ROOT) -> None:
    """The image is tagged with the version, and the chart finds it by its appVersion, so all must be equal."""
    chart = yaml.safe_load((root / "manifests/chart/Chart.yaml").read_text())
    versions = {
        "version in pyproject.toml": tomllib.loads((root / "pyproject.toml").read_text())["project"]["version"],
        "version in Chart.yaml": chart["version"],
        "appVersion in Chart.yaml": chart["appVersion"],
    }
    if wrong := [f"{where} is {version}" for where, version in versions.items() if tag != f"v{version}"]:
        raise ReleaseError(f"the tag is {tag!r}, but {', '.join(wrong)}; the tag must be v and the version")


def package(image: str, destination: Path) -> None:
    if not _IMAGE.fullmatch(image):
        raise ReleaseError(f"the image is {image!r}; it must be REGISTRY/NAME in lower case, with no tag")
    with tempfile.TemporaryDirectory() as folder:
        chart = Path(shutil.copytree(CHART, Path(folder) / "chart"))
        values = chart / "values.yaml"
        text, count = _REPOSITORY_VALUE.subn(f"  repository: {json.dumps(image)}", values.read_text())
        if count != 1:
            raise ReleaseError(f"values.yaml has {count} lines that set a repository, and must have one")
        values.write_text(text)
        command = [program("helm"), "package", str(chart), "--destination", str(destination)]
        result = subprocess.run(command, env=os.environ | {"KUBECONFIG": os.devnull}, capture_output=True, text=True)
        if result.returncode != 0:
            raise HelmError(result.stderr.strip())
        (destination / "install.yaml").write_text(install_yaml(chart))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m hack.release", description=__doc__)
    parser.add_argument("tag", help="the Git tag, such as v1.2.3")
    parser.add_argument("image", help="where the image is published, such as ghcr.io/owner/repository")
    parser.add_argument("destination", type=Path, help="the folder to write to")
    arguments = parser.parse_args()
    try:
        check_tag(arguments.tag)
        package(arguments.image, arguments.destination)
    except (ReleaseError, HelmError, Unavailable) as error:
        sys.exit(f"cannot package the release: {error}")


if __name__ == "__main__":
    main()
