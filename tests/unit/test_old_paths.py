"""The Python names that have moved. test_release.py checks that each released name is still there."""

import ast
import importlib
import subprocess
import sys
import warnings

import pytest

from nvlink_webhook.compat.table import MOVED
from nvlink_webhook.config.resolution import WorkloadConfig
from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.model import pod
from nvlink_webhook.model.objects import ComputeDomain
from nvlink_webhook.model.scheduling import Node
from nvlink_webhook.offline import manifests
from nvlink_webhook.policy.rules import decide
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.reconciler.domains import _plan as plan
from nvlink_webhook.reconciler.domains.observed import Observed
from nvlink_webhook.workloads.operators import leaderworkerset
from tests.harness import objects
from tests.harness.racks import GATE
from tests.harness.tools import ROOT


@pytest.mark.parametrize(
    ("module", "name", "today", "advice"),
    [
        ("policy.pod", "Pod", pod.Pod, "model.pod.Pod"),
        ("reconciler.plan", "Rules", plan.DomainOptions, "reconciler.domains._plan.DomainOptions"),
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


def test_a_retired_method_still_works_and_warns_its_caller():
    fabric = Fabric(4, slices_known=False)
    with pytest.warns(DeprecationWarning, match="Fabric.put_template is kept only for old callers") as caught:
        fabric.put_template("team", "t", exists=True)
    assert (list(fabric.templates), caught[0].filename) == ([("team", "t")], __file__)


def old(reference):
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        module, _, name = reference.partition(":")
        return getattr(importlib.import_module(f"nvlink_webhook.{module}"), name)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_program_written_for_2ec1904_places_a_gang():
    fabric, policy = old("placement.fabric:Fabric")(4, slices_known=True), Policy(placement="clique")
    for name in ("a-0", "a-1"):
        status = {"allocatable": {"nvidia.com/gpu": "4"}, "conditions": [{"type": "Ready", "status": "True"}]}
        node = {"metadata": {"name": name, "labels": {"nvidia.com/gpu.clique": "a"}}, "status": status}
        fabric.put_node(name, old("placement.fabric:host_of")(manifests.view(node, Node), policy))
        fabric.put_slice(name, old("placement.fabric:Held")(((name, old("placement.fabric:CHANNEL")),)))
        member = objects.pod(name, annotations={objects.GROUP: "pair"}, schedulingGates=[GATE])
        member["metadata"] |= {"namespace": "team", "uid": name}
        views = manifests.view(member, pod.Pod), manifests.view(member, old("model.scheduling:PodScheduling"))
        fabric.put_pod("team", name, old("placement.members:member_of")(*views, {}, policy))
    made = old("placement.planner:plan_releases")(fabric, {}, old("placement.planner:Timers")(), 0, None)
    assert [(each.pod.belonging.gang, each.clique) for each in made.releases] == [("group/pair", "a")] * 2
    assert list(fabric.gangs) == [old("placement.members:GangKey")("team", "group/pair")]
    assert isinstance(made.releases[0].pod, old("placement.members:Member"))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_program_written_for_2ec1904_seats_a_pod_and_counts_stranded_gpus():
    small, sharing = (
        manifests.view(objects.pod(gpus=1), pod.Pod),
        importlib.import_module("nvlink_webhook.policy.sharing"),
    )
    decision, seat = decide(small, "team", WorkloadConfig(), {}, Policy()), old("policy.patch:Seat")("share", "ticket")
    assert sharing.is_candidate(decision)
    assert isinstance(decision.warnings[0], old("model.notices:Notice"))
    with_seat = sharing.seated(decision, small, seat)
    assert (with_seat.seat, old("policy.patch:operations")(small, with_seat.placement)) == (seat, with_seat.patch)

    holder = old("reconciler.domains.observed:Claimant")("small", "", (objects.TEMPLATE,), bound=True, gpus=1)
    ours = manifests.view(objects.domain(labels=objects.OURS), ComputeDomain)
    made = old("reconciler.domains.plan:make_plan")(
        Observed(True, domains=[ours], pods=[holder]), {}, 0, plan.DomainOptions()
    )
    assert (made.stranded_gpus, [each.reason for each in made.reports]) == (3, ["GPUsStranded"])


def test_the_default_webhook_loads_nothing_of_the_additions_or_the_model():
    program = "import sys, nvlink_webhook.cli.serve; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "nvlink_webhook.policy.rules" in loaded
    unwanted = ("placement", "sharing", "fabric", "inspection", "reconciler", "compat._")
    assert [name for name in loaded if name.removeprefix("nvlink_webhook.").startswith(unwanted)] == []


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_released_records_of_claims_and_views_of_pods_keep_their_meaning():
    fabric, held, gpus = (old(f"placement.{name}") for name in ("fabric:Fabric", "fabric:Held", "members:CLAIMED_GPUS"))
    fabric, host = fabric(4, slices_known=True), old("placement.fabric:Host")("n", "a", {}, {})
    fabric.put_slice("n", held((("n", gpus),) * 4))
    for claim in ("one", "other"):
        fabric.put_claim("team", claim, held((("n", gpus),) * 2))
    assert (fabric.capacity(host, gpus), fabric.free(host, gpus)) == (4000, 0)
    assert manifests.view(objects.pod(), old("model.scheduling:PodDemands")).spec.tolerations == ()
