"""The writes that a plan can ask for."""

from dataclasses import dataclass
from typing import Literal

from nvlink_webhook.model import names
from nvlink_webhook.model._events import Subject
from nvlink_webhook.model.domains import Domain


@dataclass(frozen=True, slots=True)
class Create:
    """Create a domain, with its in-use label and eviction annotation if it needs them."""

    domain: Domain
    in_use: bool = False
    evict_until: str | None = None

    @property
    def about(self) -> Subject:
        return Subject.domain(self.domain.name, "")


@dataclass(frozen=True, slots=True)
class Delete:
    """Delete a domain."""

    about: Subject


@dataclass(frozen=True, slots=True)
class Wake:
    """Annotate a Pod, so that Kubernetes makes its claim now.

    If a Pod is created before its claim template, Kubernetes retries with a growing backoff. Any update to the Pod ends
    that wait.
    """

    about: Subject
    template_uid: str


@dataclass(frozen=True, slots=True)
class Withdraw:
    """Take back our claim from a Pod that has a channel of its own too, and so could never be scheduled.

    A Pod's claims are immutable. But if its status lists a claim with no ResourceClaim, Kubernetes skips that claim.
    """

    about: Subject
    claim: str


@dataclass(frozen=True, slots=True)
class Mark:
    """Set a domain's label or annotation; with None, remove it."""

    about: Subject
    field: Literal["labels", "annotations"]
    key: str
    value: str | None


@dataclass(frozen=True, slots=True)
class Evict:
    """Evict a Pod, to free its channel of `domain`."""

    about: Subject
    domain: str


Action = Create | Delete | Wake | Withdraw | Mark | Evict
IRREVERSIBLE = (Delete, Evict)


def needs_confirming(action: Action) -> bool:
    """Whether to take the action only if a second plan, made from a live read of the API server, asks for it too.

    Removing the record of an eviction allows another one, so that cannot be undone either.
    """
    forgets_eviction = isinstance(action, Mark) and action.key == names.EVICT_UNTIL_ANNOTATION and action.value is None
    return forgets_eviction or isinstance(action, IRREVERSIBLE)
