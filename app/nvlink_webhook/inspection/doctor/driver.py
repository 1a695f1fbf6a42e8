"""Whether NVIDIA's controller is at work, and can run our domains."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime

from nvlink_webhook.fabric._imex import HOST_MANAGED
from nvlink_webhook.inspection._snapshot import Snapshot
from nvlink_webhook.model import domains, names
from nvlink_webhook.model._findings import Finding
from nvlink_webhook.model._programs import Deployment
from nvlink_webhook.model._text import some
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.objects import Metadata

_SUBJECT = "ComputeDomains"
_VERSION = re.compile(r"v?(\d{1,4})\.(\d{1,4})\.\d")
_GATE = "IMEXDaemonsWithDNSNames"
_GATE_OFF = re.compile(rf"\b{_GATE}\s*=\s*(false|f|0)\b", re.IGNORECASE)


def driver_findings(snapshot: Snapshot, settle: float) -> Iterator[Finding]:
    """The findings for our domains that NVIDIA's controller has not dealt with in `settle` seconds.

    It gives each ComputeDomain a finalizer, and then a claim template.
    """
    untouched, without_template = [], []
    for namespace, contents in sorted(snapshot.contents.items()):
        home = snapshot.namespaces.get(namespace)
        if home is None or home.deletion_timestamp:
            continue
        for domain in contents.domains:
            # A tenant's own domain may be at fault itself, which says nothing about the controller.
            if not domains.is_ours(domain) or domain.metadata.deletion_timestamp or _age(domain.metadata) < settle:
                continue
            if names.DRIVER_FINALIZER not in (domain.metadata.finalizers or ()):
                untouched.append(f"{namespace}/{domain.metadata.name}")
            elif domain.template not in contents.templates:
                without_template.append(f"{namespace}/{domain.metadata.name}")
    if untouched:
        message = f"NVIDIA's controller has not taken these up in {settle:g} s, so their Pods wait: {some(untouched)}"
        remedy = "check that the controller of NVIDIA's DRA driver runs, and read its log"
        yield Finding("error", Code.DRIVER_STOPPED, _SUBJECT, message, remedy)
    if without_template:
        message = f"these have no ResourceClaimTemplate, so their new Pods wait: {some(without_template)}"
        remedy = "check that NVIDIA's controller runs, and that no quota or policy refuses the template"
        yield Finding("warning", Code.TEMPLATE_MISSING, _SUBJECT, message, remedy)


def version_findings(deployment: Deployment) -> Iterator[Finding]:
    """The findings on the version, mode and feature gate of NVIDIA's controller, if this Deployment runs it.

    Our domains have `numNodes: 0`, with which an older driver, or one with the gate off, never starts IMEX.
    """
    program = deployment.drivers_controller
    if program is None:
        return
    tag = program.image.partition("@")[0].rpartition(":")[2]
    version = _VERSION.match(tag) or _VERSION.match(deployment.metadata.label("app.kubernetes.io/version") or "")
    effect = "so IMEX never forms in our domains"
    if version is None:
        message = "the version of NVIDIA's driver cannot be read from its image or labels"
        yield Finding("info", Code.CHECK_SKIPPED, deployment.title, message, "make sure that it is 25.8 or later")
    elif (25, 0) <= (int(version[1]), int(version[2])) < (25, 8):  # later releases are numbered from 0.4
        message = f"NVIDIA's driver is version {version[1]}.{version[2]}, {effect}"
        yield Finding("error", Code.DRIVER_UNSUITABLE, deployment.title, message, "upgrade it to 25.8 or later")
    gates = [*program.command, *program.args, *(each.value for each in program.env if each.name == "FEATURE_GATES")]
    if program.leaves_imex_to_the_hosts:  # it then runs no daemons, and so does not need the gate
        yield HOST_MANAGED.about(deployment.title)
    elif any(map(_GATE_OFF.search, gates)):
        message = f"NVIDIA's driver has the feature gate {_GATE} off, {effect}"
        remedy = "turn it on; that needs GPU driver 570.158.01 or later"
        yield Finding("error", Code.DRIVER_UNSUITABLE, deployment.title, message, remedy)


def _age(metadata: Metadata) -> float:
    created = metadata.creation_timestamp
    return (datetime.now(UTC) - datetime.fromisoformat(created)).total_seconds() if created else 0
