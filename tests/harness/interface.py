"""What the product offers to users and programs, as data.

Run as a module on a release's commit, this writes that release's record to tests/data/release/.
tests/unit/test_release.py holds every later commit to each record there.
"""

import ast
import importlib
import inspect
import json
import re
import sys

import click
import msgspec
import yaml
from prometheus_client import REGISTRY
from prometheus_client.metrics import MetricWrapperBase

from nvlink_webhook.cli.main import COMMANDS, main
from nvlink_webhook.inspection.explain.explainer import Explanation
from nvlink_webhook.inspection.status.report import Status
from nvlink_webhook.model.codes import Code
from nvlink_webhook.runtime import logs
from tests.harness import objects
from tests.harness.offline import Admitted
from tests.harness.tools import ROOT

DATA = ROOT / "tests/data"
SETUPS = {
    "defaults": ([], {}),
    "on NVCF": ([objects.metadata_config()], {"require_config": True}),
    "gang scope": ([], {"domain_scope": "gang", "cpu_pod_affinity": "always"}),
    "small Pods skipped": ([], {"sub_node_pods": "skip"}),
}


def admission(case):
    """`case` is `FILE, SETUP`: a recorded review, and a key of SETUPS."""
    file, _, setup = case.partition(", ")
    manifests, policy = SETUPS[setup]
    admitted = Admitted(json.loads((DATA / file).read_text()), manifests, **policy)
    return {"allowed": admitted.allowed, "reason": admitted.reason, "domain": admitted.domain, "patch": admitted.patch}


def admissions():
    files = sorted(path.relative_to(DATA) for path in DATA.glob("*reviews/*.json"))
    return {case: admission(case) for file in files for case in (f"{file}, {setup}" for setup in SETUPS)}


def options():
    """Each option's default and choices. Its name in the settings is also its variable, after the prefix."""
    found = {}
    for name in COMMANDS:
        for option in main.get_command(click.Context(main), name).params:
            if isinstance(option, click.Option):
                default = re.search(r"\[default: (.*)\]", option.help)
                for flag in option.opts + option.secondary_opts:
                    found[f"{name} {flag}"] = {"name": option.name, "default": default and default[1]}
                    found |= {f"{name} {flag} {choice}": True for choice in re.findall("[a-z]+", option.metavar or "")}
    return found


def chart_values(values=None, prefix=""):
    values = values or yaml.safe_load((ROOT / "manifests/chart/values.yaml").read_text())
    found = {}
    for key, value in values.items():
        found |= chart_values(value, f"{prefix}{key}.") if value and isinstance(value, dict) else {prefix + key: value}
    return found


def codes():
    return {code.value: True for code in sorted(Code)}


def metrics():
    for name in ("serve", "reconcile"):
        main.get_command(click.Context(main), name)
    found = {}
    for collector in set(REGISTRY._names_to_collectors.values()):
        # Collecting a gauge would call whatever function another test has left on it.
        for family in collector.describe() if isinstance(collector, MetricWrapperBase) else collector.collect():
            if family.name.startswith("nvlink_webhook_"):
                labels = {*getattr(collector, "_labelnames", ()), *(k for each in family.samples for k in each.labels)}
                found[family.name] = {"type": family.type, "labels": sorted(labels)}
    return dict(sorted(found.items()))


def json_keys():
    """`doctor` prints the same findings as these two; its other keys are read by the tests on a cluster."""

    def paths(shape, path):
        if isinstance(shape, msgspec.inspect.StructType):
            for field in shape.fields:
                yield f"{path}.{field.encode_name}"
                yield from paths(field.type, f"{path}.{field.encode_name}")
        elif isinstance(shape, msgspec.inspect.EnumType):
            yield from (f"{path} = {member.value}" for member in shape.cls)
        elif isinstance(shape, msgspec.inspect.CollectionType):
            yield from paths(shape.item_type, f"{path}[]")

    reports = {"explain": Explanation, "status": Status}
    return {path: True for name, shape in reports.items() for path in paths(msgspec.inspect.type_info(shape), name)}


def python_names():
    """Each public name as `module:name` or `module:Class.member`, with its parameters if it can be called."""
    found = {}
    for path in sorted((ROOT / "app/nvlink_webhook").rglob("[!_]*.py")):
        if "compat" in path.parts:
            continue
        module = ".".join(path.relative_to(ROOT / "app").with_suffix("").parts)
        for name in _defined_in(ast.parse(path.read_text())):
            found[f"{module}:{name}"] = parameters(look_up(f"{module}:{name}"))
    return found


def look_up(reference):
    module, _, name = reference.partition(":")
    found = importlib.import_module(module)
    for part in name.split("."):
        found = getattr(found, part)
    return found


def parameters(thing):
    """Names in order. `*` stands before those that are keywords only, and `=` after one that has a default."""
    ours = inspect.isroutine(thing) or inspect.isclass(thing)
    if not ours or not getattr(thing, "__module__", "").startswith("nvlink_webhook"):
        return None
    try:
        found = inspect.signature(thing).parameters.values()
    except ValueError:  # an exception with no constructor of its own
        return None
    return [
        "*" * (each.kind is each.KEYWORD_ONLY) + each.name + "=" * (each.default is not each.empty)
        for each in found
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD) and not each.name.startswith("_")
    ]


def _defined_in(node, prefix=""):
    for each in node.body:
        if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            if not each.name.startswith("_"):
                yield prefix + each.name
                if isinstance(each, ast.ClassDef):
                    yield from _defined_in(each, f"{each.name}.")
        elif not prefix and isinstance(each, ast.Assign | ast.AnnAssign):
            targets = each.targets if isinstance(each, ast.Assign) else [each.target]
            names = (name.id for target in targets for name in ast.walk(target) if isinstance(name, ast.Name))
            yield from (name for name in names if re.fullmatch("[a-zA-Z]\\w+", name))  # one letter is a TypeVar


PARTS = (admissions, options, chart_values, codes, metrics, json_keys, python_names)

if __name__ == "__main__":
    logs.configure("warning", "console")
    folder = DATA / "release" / sys.argv[1]
    folder.mkdir(exist_ok=True)
    for part in PARTS:
        lines = (f"{json.dumps(key)}: {json.dumps(value, separators=(',', ':'))}" for key, value in part().items())
        (folder / f"{part.__name__}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
