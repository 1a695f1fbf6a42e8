"""What the reconciler knows about one namespace."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nvlink_webhook.policy.config import WorkloadConfig
from nvlink_webhook.policy.objects import ComputeDomain
from nvlink_webhook.policy.pod import Pod


@dataclass(frozen=True, slots=True)
class Claimant:
    """All that we keep of a Pod."""

    name: str
    uid: str = ""
    templates: tuple[str, ...] = ()


def claimant(pod: Pod) -> Claimant | None:
    """None for a Pod that cannot be using a domain."""
    claims = pod.spec.resource_claims
    if not claims or pod.finished:
        return None
    templates = tuple(each.resource_claim_template_name for each in claims if each.resource_claim_template_name)
    return Claimant(pod.metadata.name, pod.metadata.uid, templates)


@dataclass(frozen=True, slots=True)
class Observed:
    enrolled: bool
    config: WorkloadConfig = field(default_factory=WorkloadConfig)
    domains: Sequence[ComputeDomain] = ()
    pods: Sequence[Claimant] = ()
    nodes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By a domain's uid, the Nodes that carry its label."""
