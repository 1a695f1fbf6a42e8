"""The Python names that have moved. test_release.py checks that each released name is still there."""

import ast
import importlib
import subprocess
import sys

import pytest

from nvlink_webhook.compat.table import MOVED
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.model import pod
from nvlink_webhook.model.objects import ComputeDomain
from nvlink_webhook.offline import manifests
from nvlink_webhook.reconciler.domains import plan
from nvlink_webhook.reconciler.domains.observed import Observed
from nvlink_webhook.workloads.operators import leaderworkerset
from tests.harness import objects
from tests.harness.tools import ROOT


@pytest.mark.parametrize(
    ("module", "name", "today", "advice"),
    [
        ("policy.pod", "Pod", pod.Pod, "model.pod.Pod"),
        ("reconciler.plan", "Rules", plan.DomainOptions, "reconciler.domains.plan.DomainOptions"),
        ("policy.names", "LWS_LABEL", leaderworkerset.NAME_LABEL, "workloads.operators.leaderworkerset.NAME_LABEL"),
        ("policy.groups", "NONE", "none", "model.names.NO_GROUP"),
    ],
)
def test_an_old_path_gives_todays_object_and_tells_its_caller_where_that_is(module, name, today, advice):
    with pytest.warns(DeprecationWarning, match=f"{name} is now nvlink_webhook.{advice}$") as caught:
        assert getattr(importlib.import_module(f"nvlink_webhook.{module}"), name) == today
    assert caught[0].filename == __file__


@pytest.mark.parametrize("module", ["policy.pod", "policy.groups"])
def test_a_name_that_never_existed_is_an_ordinary_error(module):
    with pytest.raises(AttributeError, match="Nothing"):
        importlib.import_module(f"nvlink_webhook.{module}").Nothing  # noqa: B018


def test_each_form_of_import_works_in_a_new_process():
    program = (
        "from nvlink_webhook.reconciler.plan import *;"
        "import nvlink_webhook.policy.pod; from nvlink_webhook.policy import names;"
        "print(nvlink_webhook.policy.pod.Pod.__name__, names.JOB_LABEL, Rules().delete_grace, State.READY)"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert result.stdout == "Pod batch.kubernetes.io/job-name 30 Ready\n"
    assert "DeprecationWarning" in result.stderr


def test_nothing_of_ours_imports_from_an_old_path():
    old = {f"nvlink_webhook.{key.replace(':', '.')}" for key in MOVED}
    imported = set()
    for folder in ("app", "benchmarks", "hack", "tests"):
        for path in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.ImportFrom):
                    imported |= {node.module, *(f"{node.module}.{each.name}" for each in node.names)}
                elif isinstance(node, ast.Import):
                    imported |= {each.name for each in node.names}
    assert "nvlink_webhook.model.pod" in imported
    assert imported & old == set()


def test_the_released_make_plan_still_remembers_a_lost_label_among_its_timers():
    with pytest.warns(DeprecationWarning, match="make_plan"):
        make_plan = importlib.import_module("nvlink_webhook.reconciler.plan").make_plan
    ours = manifests.view(objects.domain(labels=objects.OURS), ComputeDomain)
    pods, options = [PodRecord("worker", templates=(objects.TEMPLATE,))], plan.DomainOptions()
    timers = make_plan(Observed(False, domains=[ours], pods=pods), {}, 0, options).timers
    assert [each.domain.name for each in make_plan(Observed(False, pods=pods), timers, 1, options).actions] == [
        objects.DOMAIN
    ]
