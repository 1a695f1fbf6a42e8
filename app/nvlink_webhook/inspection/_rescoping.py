"""Whether a running gang's next Pod would join another domain, because the webhook's options have changed.

The webhook sees one Pod at a time, so it cannot send a replacement to the domain that its peers are in.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from nvlink_webhook.errors import Error
from nvlink_webhook.inspection._snapshot import NamespaceContents
from nvlink_webhook.model._findings import Finding, warning
from nvlink_webhook.model._full_pod import FullPod
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.domains import Domain
from nvlink_webhook.policy import groups
from nvlink_webhook.policy.settings import Policy


def will_split(pods: Sequence[FullPod], contents: NamespaceContents, policy: Policy) -> Finding | None:
    """The warning for a gang's GPU Pods, if they are in one domain now and a replacement would get another."""
    held = {domain for pod in pods if (domain := groups.held_domain(pod))}
    if len(pods) < 2 or len(held) != 1 or contents.config.opted_out:
        return None
    (now,) = held
    patched = (pod for pod in pods if groups.held_domain(pod) and pod.metadata.name not in contents.self_claimed)
    other = next((domain for pod in patched if (domain := _domain_of_a_copy(pod, policy)) not in (None, now)), None)
    if other is None:
        return None
    message = (
        f"its Pods are in ComputeDomain {now.name}, but with the present --domain-scope, --gang-labels and "
        f"--extra-gangs a replacement would join {other.name}, and have no IMEX with the others"
    )
    return warning(Code.DOMAIN_WILL_SPLIT, message, "restart all its Pods together before any one is replaced")


def _domain_of_a_copy(pod: FullPod, policy: Policy) -> Domain | None:
    try:
        return groups.domain_of(replace(pod, spec=replace(pod.spec, resource_claims=None)), policy)
    except Error:  # someone has given it a bad annotation since its admission
        return None
