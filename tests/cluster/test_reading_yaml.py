"""A manifest means to us what it means to kubectl and the API server."""

import json

import pytest

from nvlink_webhook.errors import Error
from nvlink_webhook.inspection.explain.spelling import misspellings
from nvlink_webhook.offline import manifests
from nvlink_webhook.policy.settings import Policy
from tests.harness.operators import EXAMPLES

SCALARS = r"""
y Y n N yes No ON off oN True tRUE ~ Null nULL 0 -0 +1 017 -017 0o17 0O17 08 0_8 0x1F 0X1f -0x1f 0x 0b101 0b2
1_000 1__0 _1 1_
1e3 1E+3 1e-3 1.0 1. .5 -.5 .5e1 ._5 1_0.5 1.10 1.2.3 1e999 1e 9223372036854775807 22:00 1:30:00 190:20:30.15
2026-01-02 2026-01-02T03:04:05Z = + . inf nan 4Gi 500m "1" 'y' "" << ١٢
""".split()  # noqa: SIM905
TAGGED = ["!!str 1", "!!int '1'", "!!float 1", "!!bool yes", "!!null ''", "!!binary aGk=", "!own 1", "! 1", "!own [1]"]
STRUCTURES = [
    "{on: a, n: b, 1: c, 0x10: d, 1.5: e, 1e3: f, 22:00: g, 2026-01-02: h}",
    "{a: 1, a: 2}",
    "{a: 1, <<: {a: 2, b: 2}, b: 3}",
    "{<<: [{a: 1}, {a: 2, b: 2}]}",
    "{<<: {a: 1}, <<: {a: 2}}",
    "{'<<': {a: 1}}",
    "[&m {a: 1, <<: {b: 1}}, {<<: *m, a: 2}, *m]",
    "[&x 1, *x, &x 2, *x]",
    "[&y [&y 1, *y], *y]",
    "{&k key: 1, other: *k}",
    "!!set {a, b}",
    "|\n      1\n      ---\n",
]
CRD = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: samples.test.example}
spec:
  group: test.example
  scope: Cluster
  names: {kind: Sample, plural: samples}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
"""  # noqa: E501


def sample(name, spec):
    return f"apiVersion: test.example/v1\nkind: Sample\nmetadata: {{name: {name}}}\nspec: {spec}\n"


ONE, TWO = sample("one", "&a {a: 1}"), sample("two", "&a {b: 2}")
FILES = {
    "a byte order mark before each document": f"\ufeff{ONE}---\n\ufeff{TWO}",
    "a byte order mark before a later separator": f"{ONE}\ufeff---\n{TWO}",
    "a byte order mark after a comment, as Helm leaves it": f"---\n# Source: a\n\ufeff{ONE}",
    "files joined with no separator": ONE + TWO,
    "comments, empty documents and end markers": f"--- # a\n{ONE}...\n---\n---  \n# b\n---\n{TWO}---",
    "Windows line ends": f"{ONE}---\n{TWO}".replace("\n", "\r\n"),
    "an anchor of an earlier document": f"{ONE}---\n{sample('two', '*a')}",
    "content after a separator": f"{ONE}--- !!map\n{TWO}",
    "four dashes": f"{ONE}----\n{TWO}",
    "a directive": f"%YAML 1.1\n---\n{ONE}",
    "a null key": sample("one", "{~: 1}"),
    "an unrendered template": sample("one", "{{ .Values.x }}"),
    "infinity": sample("one", "{a: .inf}"),
    "a wrong tag": sample("one", "{a: !!int x}"),
    "a merge of an alias of a list": sample("one", "{a: &l [{b: 1}], c: {<<: *l}}"),
}


@pytest.fixture(scope="module")
def dry_run(cluster):
    cluster.run("kubectl", "create", "-f", "-", stdin=CRD)
    cluster.run("kubectl", "wait", "--for=condition=Established", "crd/samples.test.example")

    def run(text):
        options = ["--dry-run=server", "-o", "jsonpath={.spec}{'\\n'}"]
        return cluster.run("kubectl", "create", "-f", "-", *options, stdin=text, check=False)

    yield run
    cluster.run("kubectl", "delete", "crd/samples.test.example", "--wait=false")


def test_each_value_is_what_the_api_server_gets(dry_run):
    written = SCALARS + TAGGED + STRUCTURES
    text = sample("values", "\n  values:" + "".join(f"\n    - {each}" for each in written))
    result = dry_run(text)
    assert result.returncode == 0, result.stderr
    (ours,) = manifests.parse(text)

    def by_spelling(spec):
        return {each: json.dumps(value, sort_keys=True) for each, value in zip(written, spec["values"], strict=True)}

    assert by_spelling(ours["spec"]) == by_spelling(json.loads(result.stdout))


@pytest.mark.parametrize("case", FILES)
def test_a_file_has_the_same_objects_or_both_refuse_it(dry_run, case):
    result = dry_run(FILES[case])
    theirs = "refused" if result.returncode else [json.loads(line) for line in result.stdout.splitlines()]
    try:
        ours = [each["spec"] for each in manifests.parse(FILES[case])]
    except Error:
        ours = "refused"
    assert ours == theirs, result.stderr


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("kind: Job", "kind: job", 'no kind "job"'),
        ("parallelism:", "paralelism:", "unknown field"),
        ("resources:", "resource:", "unknown field"),
        ("  limits:", "limits:", "unknown field"),
    ],
)
def test_the_api_server_refuses_what_we_call_a_slip(dry_run, right, wrong, complaint):
    text = (EXAMPLES / "job.yaml").read_text().replace(right, wrong)
    assert complaint in dry_run(text).stderr
    assert len(list(misspellings(manifests.parse(text)[0], Policy()))) == 1


@pytest.mark.parametrize("api", ["api/v1", "apis/apps/v1", "apis/batch/v1", "apis/resource.k8s.io/v1"])
def test_no_kind_or_field_in_the_api_servers_schemas_is_called_a_slip(cluster, api):
    schemas = cluster.kube.http.get(f"/openapi/v3/{api}").json()["components"]["schemas"]

    def with_every_field(schema, within=()):
        if reference := schema.get("allOf", [schema])[0].get("$ref"):
            name = reference.rpartition("/")[2]
            return None if name in within else with_every_field(schemas[name], (*within, name))
        if "items" in schema:
            return [with_every_field(schema["items"], within)]
        if schema.get("type") == "object":
            return {key: with_every_field(each, within) for key, each in schema.get("properties", {}).items()}
        return {"integer": 1, "boolean": True}.get(schema.get("type"), "a")

    objects = [
        with_every_field(schema) | {"apiVersion": api.partition("/")[2], "kind": kinds[0]["kind"]}
        for schema in schemas.values()
        if (kinds := schema.get("x-kubernetes-group-version-kind"))
    ]
    assert len(objects) > 5
    assert [str(notice) for each in objects for notice in misspellings(each, Policy())] == []
