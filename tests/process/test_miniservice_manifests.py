"""A MiniService among the manifests of `explain` and `serve --config-dir`."""

import json

import httpx
import pytest
from click.testing import CliRunner

from nvlink_webhook.cli.main import main
from tests.harness import objects
from tests.harness.daemon import Daemon

FOLLOW = "--follow-miniservices"


def explain(manifests, *options):
    arguments = ["explain", "-", "-n", "inference", "-o", "json", *options]
    return CliRunner().invoke(main, arguments, input=json.dumps([objects.pod(), *manifests]), catch_exceptions=False)


@pytest.mark.parametrize(
    ("config_map", "service", "options", "reason", "codes"),
    [
        (False, objects.mini_service("inference", True), [FOLLOW], "OptedOut", []),
        (True, objects.mini_service("inference", None), [FOLLOW], "Claimed", []),
        (False, objects.mini_service("inference", "maybe"), [FOLLOW], "InvalidConfig", ["InvalidConfig"]),
        (False, objects.mini_service("elsewhere", True), [FOLLOW], "Claimed", ["ConfigElsewhere"]),
        (False, objects.mini_service("inference", True), [], "Claimed", []),
        (False, objects.mini_service("inference") | {"spec": "odd"}, [], "Claimed", []),
    ],
)
def test_explain_goes_by_it_only_with_the_option(config_map, service, options, reason, codes):
    report = json.loads(explain([objects.metadata_config(config_map), service], *options).stdout)
    assert (report["workloads"][0]["reason"], [each["code"] for each in report["findings"]]) == (reason, codes)


def test_two_of_one_name_that_differ_are_refused():
    result = explain([objects.mini_service("inference", flag) for flag in (True, False)], FOLLOW)
    assert (result.exit_code, "MiniService/inference-miniservice is defined twice" in result.stderr) == (2, True)


@pytest.mark.parametrize(("options", "reason"), [([FOLLOW], "OptedOut"), ([], "Claimed")])
def test_serve_goes_by_it_only_with_the_option_and_in_its_namespace(tmp_path, options, reason):
    (tmp_path / "config").mkdir()
    (tmp_path / "config/service.json").write_text(json.dumps(objects.mini_service("inference", True)))
    folders = [f"--config-dir={tmp_path / 'config'}", f"--tls-dir={tmp_path / 'tls'}"]
    with Daemon(tmp_path, "serve", *folders, *options) as webhook, httpx.Client(verify=False, trust_env=False) as http:
        reviews = (objects.review(objects.pod(), namespace) for namespace in ("inference", "other"))
        answers = [http.post(f"https://127.0.0.1:{webhook.port}/mutate", json=each).json() for each in reviews]
    assert [each["response"]["auditAnnotations"]["reason"] for each in answers] == [reason, "Claimed"]
