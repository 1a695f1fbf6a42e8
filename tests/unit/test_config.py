import json
from collections import Counter

import pytest

from nvlink_webhook.config import flags
from nvlink_webhook.config.flags import decode_config_map
from nvlink_webhook.config.resolution import resolve
from nvlink_webhook.model.objects import ConfigMap
from nvlink_webhook.offline import manifests
from tests.harness.objects import config_map, metadata_config, workload_config

FLAG = "DisableNVLinkComputeDomain"


def read(*config_maps):
    return resolve(
        {each["metadata"]["name"]: decode_config_map(manifests.view(each, ConfigMap)) for each in config_maps}
    )


def as_yaml(text):
    return config_map("nvcf-workload-config", {"config.yaml": text})


def as_json(text):
    return config_map("nvcf-miniservice-metadata", {"metadata": text})


def codes(config):
    return [notice.code for _, notice in config.warnings]


@pytest.mark.parametrize(
    ("config_maps", "opted_out", "warnings"),
    [
        ([], False, []),
        ([workload_config(True)], True, []),
        ([metadata_config(True)], True, []),
        ([metadata_config(), workload_config(True)], True, []),
        ([as_json('{"workloadConfig": null}'), workload_config(True)], True, []),
        ([as_json(json.dumps({"envVars": {"NOTE": f"see {FLAG}"}})), workload_config(True)], True, []),
        ([metadata_config(True), workload_config(True)], True, []),
        ([metadata_config(True), workload_config(False)], True, ["ConfigConflict"]),
        ([metadata_config(False), workload_config(True)], False, ["ConfigConflict"]),
        ([as_json('{"workloadConfig": {}}'), workload_config(True)], False, ["ConfigConflict"]),
        ([metadata_config(True), workload_config("maybe")], True, ["UnusedConfigInvalid"]),
    ],
)
def test_the_metadata_decides_where_it_has_a_workload_config(config_maps, opted_out, warnings):
    config = read(*config_maps)
    assert (config.opted_out, codes(config), config.error) == (opted_out, warnings, None)


def test_unreadable_metadata_is_not_passed_over():
    config = read(as_json("{"), workload_config(True))
    assert not config.opted_out
    assert config.error.startswith(
        "ConfigMap nvcf-miniservice-metadata, key metadata: line 1, column 2: not valid JSON"
    )


def test_flags_are_a_generic_map():
    config = read(as_yaml("featureFlags: {Future: true, StatusByWorkerReadiness: false, Odd: [1]}"))
    assert (config.flag("Future"), config.flag("StatusByWorkerReadiness"), config.error) == (True, False, None)
    assert codes(config) == ["UnknownFlag", "UnknownFlag"]


@pytest.mark.parametrize(
    ("spelling", "value"),
    [
        (each, True)
        for each in ("true", "True", "TRUE", '"true"', "'true'", "yes", "on", "y", "Y", '"yes"', "!!bool true")
    ]
    + [(each, False) for each in ("false", "False", '"false"', "no", "off", "n", "N", "NO")],
)
def test_every_spelling_of_a_boolean(spelling, value):
    config = read(workload_config(spelling))
    assert (config.flag(FLAG), config.warnings) == (value, ())


@pytest.mark.parametrize(
    "subject",
    [
        as_yaml(f"\ufefffeatureFlags:\r\n  {FLAG}: true\r\n"),
        as_yaml(f"---\n# why\nfeatureFlags:  # which\n  {FLAG}: true  # so\n---\n"),
        as_yaml(f"notes: {{{{ .Values.x }}}}\nfeatureFlags: {{{FLAG}: true, StatusByWorkerReadiness: {{{{ .x }}}}}}"),
        as_yaml(f"FEATUREFLAGS:\n  {FLAG.lower()}: true"),
        as_yaml(f'{{"featureFlags": {{"{FLAG}": true}}}}'),
        as_yaml(f"featureFlags:\n  {FLAG}: true\n  {FLAG}: yes"),
        as_yaml(f"featureFlags: {{{FLAG}: true}}\nfeatureflags: {{{FLAG}: 'on'}}"),
        as_yaml(f"base: &base {{{FLAG}: true}}\nfeatureFlags: {{<<: *base}}"),
        as_json(f'\ufeff{{\r\n\t"WorkloadConfig": {{"FeatureFlags": {{"{FLAG.upper()}": "true"}}}}}}'),
        as_json(json.dumps({"env": [{"a": '}{"'}], "n": 1e400, "workloadConfig": {"featureFlags": {FLAG: True}}})),
    ],
)
def test_the_same_opt_out_typed_differently(subject):
    config = read(subject)
    assert (config.opted_out, config.warnings, config.error) == (True, (), None)


@pytest.mark.parametrize(
    "text", [f"# {FLAG}: true\n", f"a: 1  # {FLAG}", "---\n", "featureFlags:", "featureFlags: {}", "other: 1"]
)
def test_an_empty_config_is_no_opt_out(text):
    config = read(as_yaml(text))
    assert (config.opted_out, config.warnings, config.error) == (False, (), None)


@pytest.mark.parametrize(
    ("subject", "code", "advice"),
    [
        *[
            (as_yaml(f"featureFlags: {{{slip}: true}}"), "MisspeltFlag", f"did you mean {FLAG}?")
            for slip in (f"{FLAG}s", "disable_nvlink_compute_domain", "DisableNVLink", "DisableComputeDomain")
        ],
        (as_yaml(f"{FLAG}: true"), "MisplacedFlag", "move it under featureFlags"),
        (as_yaml(f"featureFlags:\n{FLAG}: true"), "MisplacedFlag", "line 2, column 1"),
        (as_yaml(f"feature_flags: {{{FLAG}: true}}"), "MisplacedFlag", "move it under featureFlags"),
        (as_yaml(f"workloadConfig: {{featureFlags: {{{FLAG}: true}}}}"), "MisplacedFlag", "at the top level"),
        (as_json(f'{{"featureFlags": {{"{FLAG}": true}}}}'), "MisplacedFlag", "workloadConfig.featureFlags"),
        (as_yaml("featureFlags: {EnableNVLinkComputeDomain: false}"), "MisspeltFlag", "true means no domain"),
        (as_yaml(f"a: 1\nflags: [{FLAG}]"), "MisplacedFlag", "line 2, column 9"),
        (
            as_json(json.dumps({"spec": {"workloadConfig": {"featureFlags": {FLAG: True}}}})),
            "MisplacedFlag",
            "as a key",
        ),
        (
            config_map("nvcf-workload-config", {"config.yaml": "a: 1", FLAG: "true"}),
            "MisplacedFlag",
            "into config.yaml",
        ),
        (
            config_map("nvcf-miniservice-metadata", {"metadata": "{}", "workloadConfig": "{}"}),
            "MisplacedFlag",
            "into metadata",
        ),
        *[(as_yaml(blank), "EmptyConfig", "indentation") for blank in ("", " \n", None)],
        (config_map("nvcf-workload-config", {"config.yml": ""}), "WrongDataKey", "name the key config.yaml"),
        (config_map("nvcf-workload-config", {FLAG: "true"}), "WrongDataKey", "in a document under the key"),
        (config_map("nvcf-miniservice-metadata", None), "WrongDataKey", "name the key metadata"),
    ],
)
def test_a_likely_slip_is_a_warning_and_no_opt_out(subject, code, advice):
    config = read(subject)
    assert (config.opted_out, config.error, codes(config)) == (False, None, [code])
    assert advice in str(config.warnings[0][1])


BOMB = "a0: &a0 [x, x, x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 10))
TOWER = "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("subject", "cause"),
    [
        (workload_config("maybe"), f'line 2, column 31: {FLAG} must be true or false, not "maybe"'),
        (workload_config("1"), 'not "1"'),
        (workload_config(""), "not empty"),
        (workload_config("[true]"), "not a list"),
        (workload_config('"\\e[31m"'), r'not "\x1b[31m"'),
        (as_json(f'{{"workloadConfig":\n {{"featureFlags": {{"{FLAG}": 1}}}}}}'), "line 2, column 50"),
        (as_yaml(f"featureFlags:\n  {FLAG}: true\n  {FLAG.lower()}: false"), f"line 3, column 3: {FLAG} is set twice"),
        (as_yaml(f"featureFlags: {{{FLAG}: true}}\nfeatureFlags: {{}}"), "line 2, column 1: featureFlags is set twice"),
        (as_json('{"workloadConfig": {}, "workloadconfig": null}'), "column 24: workloadConfig is set twice"),
        (as_yaml(f"featureFlags:\n  - {FLAG}"), "line 2, column 3: featureFlags must be a mapping, not a list"),
        (as_yaml(f"featureFlags:\n  {FLAG}:true"), "featureFlags must be a mapping"),
        (as_yaml(f"featureFlags:\n\t{FLAG}: true"), "line 2, column 1: not valid YAML"),
        (as_yaml("featureFlags: {{ toYaml .Values.flags }}"), "line 1, column 16: a key must be plain text"),
        (as_yaml("a: 1\n---\nb: 2"), "line 3, column 1: a second YAML document"),
        (as_yaml("a: \x00"), "not valid YAML"),
        (as_json(""), "not valid JSON"),
        (as_json("[]"), "must be a mapping"),
        (config_map("nvcf-workload-config", None) | {"binaryData": {"config.yaml": "//4="}}, "save the file as UTF-8"),
        (as_yaml("#" * 65_537), "the limit is 65,536"),
        (as_yaml("[" * 33 + "]" * 33), "more than 32 levels deep"),
        (as_yaml("- " * 30_000), "more than 32 levels deep"),
        (as_yaml(TOWER), "more than 32 levels deep"),
        (as_yaml(BOMB), "more than 10,000 values"),
        (as_yaml("a: &a [*a]"), "refers to the value that holds it"),
        (as_json("[" * 200_000), "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_ambiguous_or_oversized_is_invalid(subject, cause):
    config = read(subject)
    assert not config.opted_out
    assert cause in config.error


def test_yaml_tags_run_nothing(tmp_path):
    assert read(as_yaml(f"a: !!python/object/apply:os.mkdir [{tmp_path}/made]")).error is None
    assert not (tmp_path / "made").exists()


def test_the_work_on_a_config_is_linear_in_its_size(monkeypatch):
    calls = Counter()
    for name in ("_meaning", "SequenceMatcher"):
        original = getattr(flags, name)
        monkeypatch.setattr(
            flags, name, lambda *args, name=name, original=original: calls.update([name]) or original(*args)
        )
    first = ", ".join(['"nvl": 1'] * 1000)
    config = read(as_json(f'{{"workloadConfig": {{{first}}}' + ', "workloadConfig": {"nvl": 1}' * 1000 + "}"))
    assert config.error is None
    assert calls == {"_meaning": 3001, "SequenceMatcher": 100}
