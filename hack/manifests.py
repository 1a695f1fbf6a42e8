"""Renders the chart. Run as a module, this writes manifests/install.yaml."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from hack.tools import KUBERNETES_VERSION, ROOT, Unavailable, program

NAME = "nvlink-webhook"
CHART = ROOT / "manifests/chart"
INSTALL = ROOT / "manifests/install.yaml"
HEADER = "# Rendered from manifests/chart by `make manifests`. Change the chart, not this file.\n"


class HelmError(Exception):
    """Helm refused the chart or the values."""


def template(values: Mapping[str, Any], *options: str | Path, chart: Path = CHART) -> subprocess.CompletedProcess[str]:
    """Run `helm template`, with no access to a cluster."""
    command = [program("helm"), "template", NAME, str(chart), "-n", NAME, f"--kube-version={KUBERNETES_VERSION}"]
    return subprocess.run(
        [*command, "-f", "-", *options],
        input=json.dumps(values),
        env=os.environ | {"KUBECONFIG": os.devnull},
        capture_output=True,
        text=True,
    )


def render(values: Mapping[str, Any] | None = None, *options: str | Path, chart: Path = CHART) -> list[dict[str, Any]]:
    result = template(values or {}, *options, chart=chart)
    if result.returncode != 0:
        raise HelmError(result.stderr.strip())
    return [each for each in yaml.safe_load_all(result.stdout) if each]


def install_yaml(chart: Path = CHART) -> str:
    """The objects are dumped again, so that the bytes do not depend on the version of Helm."""
    return HEADER + yaml.safe_dump_all(render({"createNamespace": True}, chart=chart), sort_keys=False, width=120)


def main() -> None:
    try:
        INSTALL.write_text(install_yaml())
    except (Unavailable, HelmError) as error:
        sys.exit(f"cannot render {INSTALL.name}: {error}")


if __name__ == "__main__":
    main()
