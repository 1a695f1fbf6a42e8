"""How strongly a Pod asks to be in one clique with its peers."""

from enum import StrEnum

from nvlink_webhook.errors import Error
from nvlink_webhook.model import names
from nvlink_webhook.model._text import quoted
from nvlink_webhook.model.pod import Pod

INTENT_RULE = "use preferred, required or any"


class Intent(StrEnum):
    """The values of the annotation nvlink-webhook.io/clique."""

    PREFERRED = "preferred"
    REQUIRED = "required"
    ANY = "any"


class IntentError(Error):
    pass


def intent_of(pod: Pod) -> Intent:
    value = pod.metadata.annotation(names.CLIQUE_ANNOTATION)
    if value is None:
        return Intent.PREFERRED
    try:
        return Intent(value)
    except ValueError:
        raise IntentError(f"annotation {names.CLIQUE_ANNOTATION} is {quoted(value)}") from None


def has_own_required_affinity(pod: Pod) -> bool:
    """Whether the Pod has required pod affinity that we did not add.

    Another Pod satisfies such affinity only if it matches every term, so our term can conflict with the Pod's own.
    """
    affinity = pod.spec.affinity.pod_affinity if pod.spec.affinity else None
    for term in (affinity and affinity.required_during_scheduling_ignored_during_execution) or ():
        expressions = (term.label_selector and term.label_selector.match_expressions) or ()
        if all(each.key != names.PARTITION_LABEL for each in expressions):
            return True
    return False
