"""What `explain` makes of a file's text. tests/cluster/test_reading_yaml.py compares the values with kubectl's."""

import json

import pytest

from tests.harness.explaining import run

POD = """\
apiVersion: v1
kind: Pod
metadata:
  name: p
  annotations: {first: a, backup-at: 22:00}
spec:
  containers:
    - name: main
      resources:
        limits: {nvidia.com/gpu: 0}
        <<: {limits: {cpu: 1, nvidia.com/gpu: 4}}
"""
BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))
TOWER = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(100))


def test_a_time_of_day_is_text_and_a_later_merge_wins():
    report = json.loads(run("-", "-o", "json", stdin=POD).stdout)
    assert (report["workloads"][0]["gpus"], report["findings"]) == (4, [])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("22:00", "on", 'got `bool` - at `$.metadata.annotations["backup-at"]`; put the value in quotes'),
        ("22:00", "1e3", 'annotations["backup-at"]'),
        ("gpu: 4", "gpu: [4]", 'containers[0].resources.limits["nvidia.com/gpu"]'),
    ],
)
def test_a_value_of_the_wrong_type_is_named_by_its_key(old, new, message):
    (finding,) = json.loads(run("-", "-o", "json", stdin=POD.replace(old, new)).stdout)["findings"]
    assert message in finding["message"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: !!int x", 'line 13, column 4: the value of "a" does not fit its tag !!int'),
        ("a: {{ .Values.x }}", 'line 13, column 5: a key in the value of "a" is a mapping'),
        ("a: {<<: 1}", 'only a mapping can be merged into the value of "a"'),
        ("a: b\n c: d", "line 14, column 3: not valid YAML"),
        ("a: 1\n--- b", "line 14, column 4: kubectl allows only a comment after ---"),
        ("a: 1\n\ufeff---\nb: 1", "line 14, column 1: a byte order mark"),
        ("a: 1\r---\rb: 1", "kubectl would ignore this second document"),
        ("a: *b", "no anchor above it in the same document"),
        ("a: &a [*a]", "refers to the value that holds it"),
        pytest.param("[" * 101 + "]" * 101, "more than 100 levels deep", id="deep"),
        pytest.param(TOWER, "more than 100 levels deep", id="deep by aliases"),
        pytest.param(BOMB, "more than 2,000,000 values once aliases are expanded", id="large by aliases"),
    ],
)
def test_a_fault_in_a_later_document_is_refused_with_its_place(text, message):
    result = run("-", stdin=f"{POD}---\n{text}".encode())
    assert result.exit_code == 2
    assert message in " ".join(result.stderr.split())
