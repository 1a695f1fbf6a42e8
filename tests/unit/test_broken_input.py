"""Whatever comes in, an answer comes out: no 500, no crash, and Hypothesis ends."""

import json

import yaml
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from nvlink_webhook.cli.main import main
from nvlink_webhook.errors import Error
from nvlink_webhook.offline import manifests
from tests.harness import objects
from tests.harness.offline import Admitted, admit, post
from tests.harness.operators import EXAMPLES
from tests.harness.tools import ROOT

RECORDED = [path.read_bytes() for path in sorted((ROOT / "tests/data/reviews").glob("*.json"))]
scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=8)
)
junk = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=4,
)
TOKENS = [
    *"{}[]:,\"'#|>-?!\t\n\r\\\x00\x85\ufeff ",
    ": ",
    "- ",
    "\n  ",
    "---\n",
    "&a ",
    "*a",
    "<<: ",
    "!!set ",
    "!!int ",
]
TOKENS += ["featureFlags", '"featureFlags"', "DisableNVLinkComputeDomain", "true", "null", "1", '"\\ud800"']
TOKENS += ["kind: List\nitems", "%YAML "]
soup = st.lists(st.sampled_from(TOKENS), max_size=25).map("".join)


def places(value):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        if key != "managedFields":
            yield value, key
            if isinstance(child, dict | list):
                yield from places(child)


def check(body):
    response = post(body, [objects.metadata_config()], domain_scope="gang")
    assert response.status_code in (200, 400)
    assert "InternalError" not in response.text
    return response.status_code == 200


@given(st.sampled_from(RECORDED), st.data())
def test_a_review_with_damaged_bytes(body, data):
    at = data.draw(st.integers(0, len(body)))
    check(body[:at] + data.draw(st.binary(max_size=4)) + body[at + data.draw(st.sampled_from([0, 1, 50, len(body)])) :])


@given(st.sampled_from(RECORDED), st.data())
def test_a_review_with_junk_in_any_field_gets_a_patch_that_applies_or_none(body, data):
    review = json.loads(body)
    for _ in range(data.draw(st.integers(1, 3))):
        holder, key = data.draw(st.sampled_from(list(places(review))))
        holder[key] = data.draw(junk)
    if check(review):
        assert Admitted(review, [objects.metadata_config()], domain_scope="gang").reason != "InternalError"


@given(soup, st.sampled_from(["{}", "featureFlags:\n  {}", '{{"workloadConfig": {{"featureFlags": {{{}}}}}}}']))
def test_any_config_text_is_read_or_denied_with_its_place(text, frame):
    for name, key in (("nvcf-workload-config", "config.yaml"), ("nvcf-miniservice-metadata", "metadata")):
        admitted = admit(objects.pod(), objects.config_map(name, {key: frame.format(text)}))
        assert admitted.reason in ("Claimed", "OptedOut", "InvalidConfig")
        assert admitted.allowed or f"ConfigMap {name}, key {key}" in admitted.message
        assert all(each.isprintable() for each in [admitted.message or "", *admitted.warnings])


@given(soup)
def test_any_manifest_text_is_parsed_or_refused_with_a_message(text):
    try:
        outcome = all(isinstance(each, dict) for each in manifests.parse(text))
    except Error as error:
        outcome = str(error).isprintable()
    assert outcome


@given(st.sampled_from(sorted(EXAMPLES.glob("*.yaml"))), st.data())
def test_explain_shows_no_traceback_for_junk_in_any_field(path, data):
    documents = list(yaml.safe_load_all(path.read_text()))
    holder, key = data.draw(st.sampled_from(list(places(documents))))
    holder[key] = data.draw(junk)
    result = CliRunner().invoke(main, ["explain", "--diff", "-"], input=json.dumps(documents), catch_exceptions=False)
    assert result.exit_code in (0, 1, 2)
