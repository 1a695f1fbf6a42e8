"""The GitHub workflow, and the program that packages a release for it."""

import subprocess
import sys
import tomllib

import pytest
import yaml

from hack.manifests import render
from hack.release import ReleaseError, check_tag, package
from hack.tools import ROOT

VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
IMAGE = "ghcr.io/example/webhook"


def release(*arguments):
    command = [sys.executable, "-m", "hack.release", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)


def images(objects):
    pods = [each["spec"]["template"]["spec"] for each in objects if each["kind"] == "Deployment"]
    return {container["image"] for pod in pods for container in pod["containers"]}


def test_actionlint_accepts_the_workflows(actionlint):
    # The two optional linters are turned off, so that the result does not depend on what else a machine has.
    command = [actionlint, "-shellcheck=", "-pyflakes=", *(ROOT / ".github/workflows").iterdir()]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_published_chart_and_install_yaml_point_to_the_published_image(helm, tmp_path):
    result = release(f"v{VERSION}", IMAGE, tmp_path / "dist")
    assert result.returncode == 0, result.stderr
    assert images(render(chart=tmp_path / f"dist/nvlink-webhook-{VERSION}.tgz")) == {f"{IMAGE}:{VERSION}"}
    assert images(yaml.safe_load_all((tmp_path / "dist/install.yaml").read_text())) == {f"{IMAGE}:{VERSION}"}


@pytest.mark.parametrize("tag", [VERSION, f"v{VERSION}-rc1", ""])
def test_a_wrong_tag_packages_nothing(tag, tmp_path):
    result = release(tag, IMAGE, tmp_path)
    assert result.returncode == 1
    assert f"version in pyproject.toml is {VERSION}" in result.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("project", "chart", "app", "cause"),
    [
        ("1.0.0", "2.0.0", "2.0.0", "version in pyproject.toml"),
        ("2.0.0", "1.0.0", "2.0.0", "version in Chart.yaml"),
        ("2.0.0", "2.0.0", "1.0.0", "appVersion in Chart.yaml"),
    ],
)
def test_a_version_that_was_not_raised_is_named(tmp_path, project, chart, app, cause):
    (tmp_path / "manifests/chart").mkdir(parents=True)
    (tmp_path / "manifests/chart/Chart.yaml").write_text(f"version: {chart}\nappVersion: {app}\n")
    (tmp_path / "pyproject.toml").write_text(f'project.version = "{project}"\n')
    with pytest.raises(ReleaseError, match=f"but {cause} is 1.0.0;"):
        check_tag("v2.0.0", tmp_path)


@pytest.mark.parametrize("image", ["", "ghcr.io/Example/webhook", f"{IMAGE}:1.0.0"])
def test_an_image_name_that_could_not_be_pulled_is_refused(image, tmp_path):
    with pytest.raises(ReleaseError, match="in lower case, with no tag"):
        package(image, tmp_path)
