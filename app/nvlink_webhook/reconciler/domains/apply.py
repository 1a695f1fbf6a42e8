"""Each action, as a request to the API server."""

from nvlink_webhook.kube._api import Api, ignoring, unless_replaced
from nvlink_webhook.kube.resources import COMPUTE_DOMAINS
from nvlink_webhook.model import names
from nvlink_webhook.model._events import Event, Subject
from nvlink_webhook.model._findings import news
from nvlink_webhook.model.codes import Code
from nvlink_webhook.reconciler.domains.actions import Action, Create, Delete, Evict, Mark, Wake, Withdraw
from nvlink_webhook.runtime.logs import log


async def apply(api: Api, namespace: str, action: Action) -> Event | None:
    """Send the action, and return the Event to post about it, if there is one.

    The plan came from caches, which can be behind. So an action that is already done, or whose object is gone, is not
    an error.
    """
    match action:
        case Create(domain, in_use, evict_until):
            labels = {names.IN_USE_LABEL: "true"} if in_use else {}
            annotations = {names.EVICT_UNTIL_ANNOTATION: evict_until} if evict_until else {}
            with ignoring(409):
                created = await api.create(COMPUTE_DOMAINS, namespace, domain.manifest(labels, annotations))
                about = Subject.domain(domain.name, created["metadata"]["uid"])
                return Event(about, news(Code.DOMAIN_CREATED, f"Created ComputeDomain {domain.name}"))
        case Delete(about):
            with ignoring(404, 409):
                await api.delete(COMPUTE_DOMAINS, namespace, about.name, about.uid)
                return Event(about, news(Code.DOMAIN_DELETED, f"Deleted ComputeDomain {about.name}, which no Pod uses"))
        case Wake(about, template_uid):
            with unless_replaced():
                await api.annotate_pod(namespace, about.name, about.uid, {names.WOKEN_ANNOTATION: template_uid})
                log.debug("woke a Pod that waited for its template", pod=about.name)
        case Withdraw(about, claim):
            with unless_replaced():
                await api.withdraw_claim(namespace, about.name, about.uid, claim)
                message = (
                    f"This Pod's own IMEX channel was made after it, so our claim {claim} is withdrawn. "
                    "Only the containers that list its own have IMEX"
                )
                return Event(about, news(Code.CHANNEL_WITHDRAWN, message))
        case Mark(about, field, key, value):
            with unless_replaced():
                await api.patch(
                    COMPUTE_DOMAINS, namespace, about.name, {"metadata": {"uid": about.uid, field: {key: value}}}
                )
                log.debug("marked a domain", domain=about.name, domain_uid=about.uid, key=key, value=value)
        case Evict(about, domain_name):
            with ignoring(404, 409):
                await api.evict(namespace, about.name, about.uid)
                message = f"Evicted to free its channel of ComputeDomain {domain_name}: {names.OPT_OUT_FLAG} is true"
                return Event(about, news(Code.POD_EVICTED, message))
    return None
