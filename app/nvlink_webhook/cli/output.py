"""Printing reports. Whatever comes from a user's objects is shown as text, never as markup or escapes."""

import io
import json
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from nvlink_webhook.cli.options import Settings, Short
from nvlink_webhook.model._findings import Finding
from nvlink_webhook.model._text import printable

_STYLES = {
    **dict.fromkeys(("error", "denied", "Missing", "Split", "PartlyBound", "TooLarge", "NoNVLink", "-"), "red"),
    **dict.fromkeys(("warning", "Draining", "Incomplete", "Held", "Pending", "Unknown"), "yellow"),
    **dict.fromkeys(("ok", "patched", "Ready", "Whole", "+"), "green"),
    **dict.fromkeys(("info", "@"), "dim"),
}


class OutputSettings(Settings):
    output: Annotated[Literal["table", "json"], Short("-o")] = "table"
    """How to print the report."""


def print_json(report: object) -> None:
    print(json.dumps(msgspec.to_builtins(report), indent=2))


class Printer:
    """Prints a report: in colour on a terminal, and in a pipe as plain lines that are never wrapped."""

    def __init__(self) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a locale may be unable to show a user's text
            sys.stdout.reconfigure(errors="backslashreplace")
        self._console = Console(width=None if sys.stdout.isatty() else 100_000, highlight=False)
        self._started = False

    def line(self, text: str | Text = "", style: str = "") -> None:
        self._console.print(Text(printable(text), style) if isinstance(text, str) else text, soft_wrap=True)
        self._started = True

    def section(self, title: str = "") -> None:
        if self._started:
            self.line()
        if title:
            self.line(title, "bold")

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]], coloured: str = "") -> None:
        table = Table(box=None, pad_edge=False, header_style="bold")
        for name in header:
            table.add_column(name, overflow="fold")
        for row in rows:
            cells = ("-" if cell in (None, "") else printable(str(cell)) for cell in row)
            table.add_row(
                *(
                    Text(cell, _STYLES.get(cell, "") if name == coloured else "")
                    for name, cell in zip(header, cells, strict=True)
                )
            )
        with self._console.capture() as captured:
            self._console.print(table)
        for line in captured.get().splitlines():
            self.line(Text.from_ansi(line.rstrip()))

    def findings(self, findings: Iterable[Finding]) -> None:
        for each in findings:
            self.section()
            self.line(
                Text.assemble(
                    (each.severity, _STYLES[each.severity]), " ", (each.code, "bold"), f" {printable(each.subject)}"
                )
            )
            self.line(f"  {each.message}")
            self.line(f"  Remedy: {each.remedy}")

    def diff(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.line(f"    {line}", _STYLES.get(line[0], ""))
