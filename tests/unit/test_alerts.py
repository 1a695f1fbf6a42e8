"""The chart's alert rules, as Prometheus's own promtool evaluates them."""

import re
import subprocess

import pytest
import yaml

from tests.conftest import require
from tests.harness.chart import NAME, render
from tests.harness.tools import ROOT

CASES = yaml.safe_load((ROOT / "tests/data/alert-cases.yaml").read_text())
REPLICA = {"namespace": NAME, "job": f"{NAME}-metrics", "instance": "a"}


@pytest.fixture(scope="module")
def rules(helm):
    (found,) = [each for each in render({"alerts": {"enabled": True}}) if each["kind"] == "PrometheusRule"]
    return found["spec"]


@pytest.fixture
def promtool(rules, tmp_path):
    """Runs promtool in a folder that has the rules in rules.yaml."""
    program = require("promtool")
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))

    def run(*arguments):
        result = subprocess.run([program, *arguments], cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


def series(short):
    labels = REPLICA | dict(re.findall(r'(\w+)="([^"]*)"', short))
    pairs = ",".join(f'{key}="{value}"' for key, value in labels.items())
    return f"nvlink_webhook_{short.partition('{')[0]}{{{pairs}}}"


def scenario(alert, inputs, firing_at):
    """A test for promtool. `firing_at` says for some minutes whether the alert must be firing."""
    query = f'count(ALERTS{{alertname="{alert}",alertstate="firing"}})'
    return {
        "name": str(inputs),
        "interval": "1m",
        "input_series": [{"series": series(short), "values": values} for short, values in inputs.items()],
        "promql_expr_test": [
            {"expr": query, "eval_time": f"{minute}m", "exp_samples": [{"labels": "{}", "value": 1}] if firing else []}
            for minute, firing in firing_at.items()
        ],
    }


def test_promtool_accepts_the_rules(promtool):
    assert f"{len(CASES)} rules found" in promtool("check", "rules", "rules.yaml")


def test_each_alert_has_a_case_that_fires_and_one_that_does_not(rules):
    alerts = {rule["alert"] for group in rules["groups"] for rule in group["rules"]}
    assert alerts == {alert for alert, case in CASES.items() if case["firing"] and case["quiet"]}


@pytest.mark.parametrize("alert", CASES)
def test_an_alert_fires_on_time_and_only_for_its_fault(promtool, tmp_path, alert):
    case = CASES[alert]
    after = case["after"]
    tests = [scenario(alert, inputs, {after - 1: False, after: True}) for inputs in case["firing"]]
    tests += [scenario(alert, inputs, {after: False, 80: False}) for inputs in case["quiet"]]
    suite = {"rule_files": ["rules.yaml"], "evaluation_interval": "1m", "tests": tests}
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump(suite))
    assert "SUCCESS" in promtool("test", "rules", "tests.yaml")
