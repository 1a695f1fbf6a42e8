"""The chart, rendered. Run as a module, this writes manifests/install.yaml."""

import json
import os
import subprocess

import yaml

from tests.harness.tools import ROOT, program

NAME = "nvlink-webhook"
CHART = ROOT / "manifests/chart"
INSTALL = ROOT / "manifests/install.yaml"


def template(values, *options):
    command = [program("helm"), "template", NAME, CHART, "-n", NAME, "--kube-version=1.34.3", "-f", "-", *options]
    environment = os.environ | {"KUBECONFIG": os.devnull}
    return subprocess.run(command, input=json.dumps(values), env=environment, capture_output=True, text=True)


def render(values=None, *options):
    result = template(values or {}, *options)
    assert result.returncode == 0, result.stderr
    return list(filter(None, yaml.safe_load_all(result.stdout)))


def install_yaml():
    """Dumped again, so that the bytes do not depend on the version of Helm."""
    header = "# Rendered from manifests/chart by `make manifests`. Change the chart, not this file.\n"
    return header + yaml.safe_dump_all(render({"createNamespace": True}), sort_keys=False, width=120)


if __name__ == "__main__":
    INSTALL.write_text(install_yaml())
