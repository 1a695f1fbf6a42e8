"""Each action, as a request to the API server."""

from nvlink_webhook.kube.api import Api, ignoring
from nvlink_webhook.kube.resources import COMPUTE_DOMAINS
from nvlink_webhook.reconciler.actions import Action, Create, Delete, Report, Subject


async def apply(api: Api, namespace: str, action: Action) -> Report | None:
    """None where the action turns out to be done or moot: a cache lags behind our own writes."""
    match action:
        case Create(domain):
            with ignoring(409):
                created = await api.create(COMPUTE_DOMAINS, namespace, domain.manifest({}, {}))
                about = Subject.domain(domain.name, created["metadata"]["uid"])
                return Report(about, "DomainCreated", f"Created ComputeDomain {domain.name}")
        case Delete(about):
            with ignoring(404, 409):
                await api.delete(COMPUTE_DOMAINS, namespace, about.name, about.uid)
                return Report(about, "DomainDeleted", f"Deleted ComputeDomain {about.name}, which no Pod uses")
    return None
