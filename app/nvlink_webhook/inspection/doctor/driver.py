"""Whether NVIDIA's controller is at work. It gives each ComputeDomain a finalizer, and then a claim template."""

from collections.abc import Iterator
from datetime import UTC, datetime

from nvlink_webhook.inspection.findings import Finding
from nvlink_webhook.inspection.snapshot import Snapshot
from nvlink_webhook.model import domains, names
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.notices import some
from nvlink_webhook.model.objects import Metadata

_SUBJECT = "ComputeDomains"


def driver_findings(snapshot: Snapshot, settle: float) -> Iterator[Finding]:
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


def _age(metadata: Metadata) -> float:
    created = metadata.creation_timestamp
    return (datetime.now(UTC) - datetime.fromisoformat(created)).total_seconds() if created else 0
