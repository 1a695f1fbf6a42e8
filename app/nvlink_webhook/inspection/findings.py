"""The findings that several reports make, and whether findings make a command fail."""

from collections.abc import Iterable

from nvlink_webhook.config.resolution import WorkloadConfig
from nvlink_webhook.model._findings import Finding, Severity
from nvlink_webhook.model.codes import Code


def fails(findings: Iterable[Finding], *, strict: bool = False) -> bool:
    return any(each.severity == "error" or (strict and each.severity == "warning") for each in findings)


def config_findings(namespace: str, config: WorkloadConfig) -> list[Finding]:
    subject = f"Namespace/{namespace}"
    findings = [notice.about(subject) for _, notice in config.warnings]
    if config.error:
        findings.append(
            Finding("error", Code.INVALID_CONFIG, subject, config.error, "correct it: until then Pods are denied")
        )
    return findings


def skipped(check: str, cause: str) -> Finding:
    """A finding for a check of `doctor` that the user has no right to make.

    Only the Lease and the dry run show that our processes work. Skipping either is an error, because a dead install
    would otherwise pass as healthy.
    """
    severity: Severity = "error" if check in ("Lease", "Dry-run Pod") else "warning"
    return Finding(severity, Code.CHECK_SKIPPED, check, cause, "run doctor as a cluster administrator")
