"""Whatever a release offered is still offered. tests/harness/interface.py records a release."""

import json
import shutil
import warnings

import pytest

from tests.harness import interface


def released(part):
    """Each key and value of this part, from every release's record."""
    entries = [entry for name in interface.releases() for entry in interface.recorded(name, part).items()]
    assert entries
    return list({json.dumps(entry): entry for entry in entries}.values())


@pytest.mark.parametrize(("case", "answer"), released("admissions"), ids=lambda value: str(value)[:70])
def test_a_recorded_review_gets_the_same_patch_and_domain(case, answer):
    assert interface.admission(case) == answer


@pytest.mark.parametrize("part", ["options", "chart_values", "codes", "metrics", "json_keys"])
def test_nothing_is_gone_or_changed(part):
    today = getattr(interface, part)()
    assert {key: today.get(key, "gone") for key, value in released(part) if today.get(key, "gone") != value} == {}


def test_an_interface_that_differs_from_a_release_has_another_version():
    """A node keeps the image that it has for a tag, and that image would not know what a newer chart asks of it."""
    assert interface.differences(interface.version()) == {}, "raise the version; see Cut a release in CONTRIBUTING.md"


def test_the_version_that_two_releases_had_is_refused():
    assert "serve --max-shares" in interface.differences("0.1.0")["d9b0d29", "options"]


@pytest.fixture
def records(tmp_path):
    """The releases' records, and one of today's interface that is named `next`."""
    folder = shutil.copytree(interface.RECORDS, tmp_path / "release")
    interface.record("next", folder)
    return folder


def test_a_new_record_matches_until_something_is_added_changed_or_removed(records):
    assert interface.differences(interface.version(), records) == {}

    def rewrite(file, change):
        (records / file).write_text(json.dumps(change(json.loads((records / file).read_text()))))

    def without(key):
        return lambda entries: {each: value for each, value in entries.items() if each != key}

    case = "sharing-reviews/loner.json, sharing"
    rewrite("2ec1904/options.json", without("serve --max-shares"))
    rewrite("2ec1904/metrics.json", without("nvlink_webhook_shares"))
    rewrite("d9b0d29/json_keys.json", without("explain.findings"))
    rewrite("next/chart_values.json", lambda entries: entries | {"placement": "clique"})
    rewrite("next/admissions.json", lambda entries: entries | {case: "reviews/cpu-only.json, defaults"})
    rewrite("next/codes.json", lambda entries: entries | {"Withdrawn": True})
    found = interface.differences(interface.version(), records)
    assert {part: keys for (name, part), keys in found.items() if name == "next"} == {
        "options": ["serve --max-shares"],
        "metrics": ["nvlink_webhook_shares"],
        "json_keys": ["explain.findings"],
        "chart_values": ["placement"],
        "admissions": [case],
        "codes": ["Withdrawn"],
    }


def test_each_python_name_can_be_imported_and_called_as_before():
    broken = {}
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        for reference, before in released("python_names"):
            today = interface.parameters(interface.look_up(reference))
            if before is not None and not accepts(today, before):
                broken[reference] = (before, today)
    assert broken == {}


def accepts(today, before):
    """Whether each call that fitted the parameters `before` fits those of `today`."""
    if today is None:
        return False
    positional = [each.rstrip("=") for each in before if not each.startswith("*")]
    old, new = ({each.strip("*="): each.endswith("=") for each in names} for names in (before, today))
    return (
        [each.rstrip("=") for each in today[: len(positional)]] == positional
        and old.keys() <= new.keys()
        and all(has_default or old.get(name) is False for name, has_default in new.items())
    )


@pytest.mark.parametrize(
    ("today", "compatible"),
    [
        (["a", "b=", "*c="], True),
        (["a=", "b=", "d=", "*c="], True),
        (["b=", "a", "*c="], False),
        (["a", "b", "*c="], False),
        (["a", "b=", "*c=", "*d"], False),
        (["a", "b="], False),
    ],
)
def test_a_change_of_parameters_is_noticed(today, compatible):
    assert accepts(today, ["a", "b=", "*c="]) is compatible
