"""Which command `make image` runs. These engines only print their arguments; test_built_image.py runs an image."""

import shutil
import subprocess
import sys

import pytest
import yaml

from tests.harness.chart import CHART
from tests.harness.tools import ROOT

VERSION = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]


def make_image(folder, installed, *variables, status=0):
    for name in installed:
        (folder / name).write_text(f'#!/bin/sh\necho {name} "$@"\nexit {status}\n')
        (folder / name).chmod(0o755)
    command = [shutil.which("make"), "--silent", "image", f"PYTHON={sys.executable}", *variables]
    return subprocess.run(command, cwd=ROOT, env={"PATH": str(folder)}, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("installed", [["docker", "podman", "buildah"], ["podman", "buildah"], ["buildah"]])
def test_the_first_engine_builds_the_image_that_the_chart_names(tmp_path, installed):
    assert make_image(tmp_path, installed).stdout == f"{installed[0]} build --tag=nvlink-webhook:{VERSION} {ROOT}\n"


def test_the_engine_the_name_the_base_and_other_options_can_be_given(tmp_path):
    variables = ["ENGINE=buildah", "IMAGE=example/app:1", "BASE_IMAGE=example/base:2", "ARGS=--pull-never"]
    expected = f"buildah build --tag=example/app:1 --pull-never --build-arg=BASE_IMAGE=example/base:2 {ROOT}\n"
    assert make_image(tmp_path, ["docker", "buildah"], *variables).stdout == expected


def test_it_fails_with_no_engine_and_with_a_failed_build(tmp_path):
    result = make_image(tmp_path, [])
    assert (result.returncode, "found no docker or podman or buildah" in result.stderr) == (2, True)
    assert "Error 7" in make_image(tmp_path, ["podman"], status=7).stderr
