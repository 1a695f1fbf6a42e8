"""What is wrong with a Pod's claims: too many, not made, or made for a domain that is gone."""

from collections.abc import Container

from nvlink_webhook.inspection.doctor._case import Case
from nvlink_webhook.kube.resources import CLAIM_TEMPLATES, CLAIMS, COMPUTE_DOMAINS, Resource
from nvlink_webhook.model import domains, names
from nvlink_webhook.model._findings import Finding
from nvlink_webhook.model.codes import Code
from nvlink_webhook.policy.gpus import amount

_CLAIM_QUOTAS = (
    "count/resourceclaims.resource.k8s.io",
    f"{names.CHANNEL_DEVICE_CLASS}.deviceclass.resource.k8s.io/devices",
)
_TEMPLATE_QUOTA = "count/resourceclaimtemplates.resource.k8s.io"
_DOMAIN_QUOTA = "count/computedomains.resource.nvidia.com"


def fault_in_claims(case: Case) -> Finding | None:
    if len(case.channels) > 1:
        remedy = f"keep one; to do without ours, annotate it {names.GROUP_ANNOTATION}: none"
        return case.say(Code.TWO_CHANNELS, "it claims two IMEX channels, and a node has one", remedy)
    contents, made = case.contents, case.pod.generated_claims
    live = {each.metadata.uid for each in contents.domains if not each.metadata.deletion_timestamp}
    for claim in case.pod.spec.resource_claims or ():
        template = claim.resource_claim_template_name
        if template and claim.name not in made:
            if _lacks(case, CLAIM_TEMPLATES, template, contents.templates):
                return _template_missing(case, template)
            if claim in case.channels and (refused := _claim_refused(case)):
                return refused
        share = claim.resource_claim_name or ""
        if (domain := domains.for_share(share)) and _lacks(case, CLAIMS, share, contents.claims):
            if _lacks(case, CLAIM_TEMPLATES, domain.template, contents.templates):
                return _template_missing(case, domain.template)
            remedy = "read the ShareMissing Events of its owner, and check the reconciler and its rights with `doctor`"
            return _claim_refused(case) or case.say(Code.SHARE_MISSING, f"its share {share} has no claim yet", remedy)
        devices = contents.claims.get(claim.resource_claim_name or made.get(claim.name) or "")
        if devices and devices.domain_uid and _lacks(case, COMPUTE_DOMAINS, devices.domain_uid, live):
            message = f"its claim belongs to ComputeDomain uid {devices.domain_uid}, which was deleted or replaced"
            finding = case.say(Code.STALE_CLAIM, message, "restart it, so that it gets a new claim")
            return case.health.with_restart(finding, [case.member])
    return None


def _lacks(case: Case, resource: Resource, key: str, found: Container[str]) -> bool:
    """Whether `key` is known to be missing. If the user may not list the resource, we cannot know."""
    return key not in found and resource not in case.snapshot.unreadable


def _template_missing(case: Case, template: str) -> Finding:
    message, is_ours = f"its ResourceClaimTemplate {template} does not exist", domains.for_template(template)
    domain = next((each for each in case.contents.domains if each.template == template), None)
    if is_ours and not domain and not case.enrolled:
        message += ", because its namespace is not enrolled and so gets no ComputeDomain"
        remedy = "create it again without that claim, or enrol the namespace"
        return case.with_enrolment(case.say(Code.TEMPLATE_MISSING, message, remedy))
    if (is_ours or domain) and (full := _full_quota(case, _TEMPLATE_QUOTA if domain else _DOMAIN_QUOTA)):
        return case.say(Code.CLAIM_REFUSED, f"{message}, and {full}", "raise that quota")
    if domain:
        remedy = f"NVIDIA's controller has yet to make it for ComputeDomain {domain.metadata.name}: check that it runs"
    elif COMPUTE_DOMAINS in case.snapshot.unreadable:
        remedy = "read the namespace's Events, or ask an administrator whether its ComputeDomain exists"
    elif is_ours:
        remedy = "its ComputeDomain is missing too: check the reconciler with `doctor`, and the namespace's Events"
    else:
        remedy = "create it, or the ComputeDomain that names it"
    return case.say(Code.TEMPLATE_MISSING, message, remedy)


def _claim_refused(case: Case) -> Finding | None:
    """Why the Pod's channel claim has not been made although its template exists, if a quota or an Event says."""
    remedy = "allow one ResourceClaim and one channel for each GPU Pod; or opt out, if it needs no NVLink between nodes"
    if full := _full_quota(case, *_CLAIM_QUOTAS):
        return case.say(Code.CLAIM_REFUSED, f"its channel claim cannot be made, because {full}", remedy)
    # Kubernetes also posts this Event while the template is yet to be made.
    if (event := case.latest("FailedResourceClaimCreation")) and "not found" not in event.message:
        return case.say(Code.CLAIM_REFUSED, f"its channel claim cannot be made: {event.message}", remedy)
    return None


def _full_quota(case: Case, *resources: str) -> str | None:
    for quota in case.quotas:
        hard, used = quota.status.hard or {}, quota.status.used or {}
        for resource in resources:
            if resource in hard and amount(used.get(resource, 0)) >= amount(hard[resource]):
                return f"ResourceQuota {quota.metadata.name} allows no more than {hard[resource]} of {resource}"
    return None
