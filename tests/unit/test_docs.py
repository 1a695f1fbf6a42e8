import re

import click
import pytest

from nvlink_webhook.cli.main import COMMANDS, main
from nvlink_webhook.model.codes import Code
from nvlink_webhook.policy._decision import Reason
from tests.harness.tools import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "certs/README.md", *sorted((ROOT / "docs").glob("*.md"))]
TEXT = "".join(page.read_text() for page in PAGES)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_option_is_in_the_reference_and_the_help_has_examples(name):
    command = main.get_command(click.Context(main), name)
    reference = (ROOT / "docs/commands.md").read_text()
    assert [
        each.opts[0]
        for each in command.params
        if isinstance(each, click.Option) and f"`{each.opts[0]}" not in reference
    ] == []
    examples = re.findall(rf"nvlink-webhook {name} ?(.*)", command.help)
    assert examples
    for example in examples:
        assert set(re.findall(r"(?<= )--?\w[-\w]*", f" {example}")) <= {
            flag for each in command.params for flag in each.opts
        }


def test_each_code_and_reason_is_documented():
    assert [code.value for code in (*Code, *Reason) if f"`{code}`" not in TEXT] == []


def test_each_code_is_in_use():
    source = "".join(path.read_text() for path in (ROOT / "app").rglob("*.py"))
    named = set(re.findall(r"(?:Code|deny\(\s*Reason)\.([A-Z_]+)", source))
    assert {code.name for code in Code} - named == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
