"""A finding: something to tell the user, with a stable code and its remedy."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from nvlink_webhook.policy.config import WorkloadConfig
from nvlink_webhook.policy.notices import Notice

Severity = Literal["error", "warning", "info"]


class Result(Struct, frozen=True, rename="camel"):
    """The fields of each subclass are the commands' JSON output, so they may be added to but not changed."""


class Finding(Result, frozen=True):
    severity: Severity
    code: str
    subject: str
    message: str
    remedy: str


def from_notice(severity: Severity, subject: str, notice: Notice) -> Finding:
    return Finding(severity, notice.code, subject, notice.message, notice.remedy)


def fails(findings: Iterable[Finding], *, strict: bool = False) -> bool:
    return any(each.severity == "error" or (strict and each.severity == "warning") for each in findings)


def config_findings(namespace: str, config: WorkloadConfig) -> list[Finding]:
    subject = f"Namespace/{namespace}"
    findings = [from_notice("warning", subject, notice) for _, notice in config.warnings]
    if config.error:
        findings.append(
            Finding("error", "InvalidConfig", subject, config.error, "correct it: until then Pods are denied")
        )
    return findings
