"""Whatever a release offered is still offered. tests/harness/interface.py records a release."""

import json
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
