"""The chart, rendered by the same code that writes manifests/install.yaml, and the ways that users wrap it."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

import yaml

from hack.manifests import CHART, INSTALL, NAME, install_yaml, render, template
from hack.tools import program

__all__ = ["CHART", "INSTALL", "NAME", "install_yaml", "kustomize", "overlay", "parent_chart", "render", "template"]


def parent_chart(folder: Path, alias: str) -> Path:
    """A chart that has ours as a dependency under this alias, with a condition and a global value."""
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["version"]
    dependency = {"name": NAME, "version": version, "alias": alias, "condition": f"{alias}.enabled"}
    shutil.copytree(CHART, folder / "charts" / NAME)
    chart = {"apiVersion": "v2", "name": "platform", "version": "1.0.0", "dependencies": [dependency]}
    (folder / "Chart.yaml").write_text(json.dumps(chart))
    (folder / "values.yaml").write_text(json.dumps({"global": {"region": "north"}}))
    return folder


def overlay(folder: Path, base: Path = INSTALL.parent, **fields: Any) -> Path:
    """A user's kustomization on top of ours."""
    folder.mkdir(exist_ok=True)
    (folder / "kustomization.yaml").write_text(json.dumps({"resources": [os.path.relpath(base, folder)], **fields}))
    return folder


def kustomize(folder: Path) -> str:
    command = [program("kubectl"), "kustomize", str(folder)]
    result = subprocess.run(command, env=os.environ | {"KUBECONFIG": os.devnull}, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout
