"""A finding: one thing to tell the user. Admission warnings, denials, Events and the reports all carry these."""

from typing import Literal

from msgspec.structs import replace

from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.results import Result

Severity = Literal["error", "warning", "info"]


class Finding(Result, frozen=True):
    """One thing to tell the user. `code` is stable, `message` says what happened, and `remedy` says what to do."""

    severity: Severity
    code: Code
    subject: str
    """The object that it is about. It is empty where that is clear already, as in an admission warning."""
    message: str
    remedy: str
    command: str | None = None
    """The shell command with which the remedy ends, if it has one."""

    def __str__(self) -> str:
        return f"{self.message}; {self.remedy}" if self.remedy else self.message

    def about(self, subject: str, severity: Severity = "warning") -> "Finding":
        """The finding as a report lists it."""
        return replace(self, subject=subject, severity=severity)

    def with_command(self, command: str) -> "Finding":
        """The finding, with a command at the end of its remedy."""
        return replace(self, remedy=f"{self.remedy}: {command}" if self.remedy else command, command=command)


def warning(code: Code, message: str, remedy: str = "") -> Finding:
    """A warning that has no subject yet."""
    return Finding("warning", code, "", message, remedy)


def news(code: Code, message: str) -> Finding:
    """A finding that only informs, such as that a domain was created."""
    return Finding("info", code, "", message, "")
