"""What the reconciler knows about one namespace."""

import sys
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

from nvlink_webhook.config.resolution import WorkloadConfig
from nvlink_webhook.model import names
from nvlink_webhook.model.claims import Devices
from nvlink_webhook.model.objects import ComputeDomain
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.policy.gpus import claimed_gpus, gpu_use
from nvlink_webhook.policy.settings import Policy


@dataclass(frozen=True, slots=True)
class Claimant:
    """An unfinished Pod that has claims. The cache keeps this instead of the whole Pod."""

    name: str
    uid: str = ""
    templates: tuple[str, ...] = ()
    claims: tuple[str, ...] = ()
    """The ResourceClaims that it names directly."""
    awaited: tuple[str, ...] = ()
    """The templates from which no claim has been made for it yet."""
    woken_for: str | None = None
    """The uid of the template for which we last annotated it; see `Wake`."""
    created: str = ""
    bound: bool = False
    terminating: bool = False
    has_controller: bool = False
    gpus: int = 0
    """Its GPUs from requests and limits. `Observed.gpus` adds those that come through claims."""


def claimant(pod: Pod, policy: Policy) -> Claimant | None:
    """None for a Pod that cannot be using a domain."""
    claims = pod.spec.resource_claims
    if not claims or pod.finished:
        return None
    templates = {each.name: sys.intern(name) for each in claims if (name := each.resource_claim_template_name)}
    made = {each.name for each in (pod.status and pod.status.resource_claim_statuses) or ()}
    return Claimant(
        name=pod.metadata.name,
        uid=pod.metadata.uid,
        templates=tuple(dict.fromkeys(templates.values())),
        claims=tuple(each.resource_claim_name for each in claims if each.resource_claim_name),
        awaited=tuple(template for name, template in templates.items() if name not in made),
        woken_for=pod.metadata.annotation(names.WOKEN_ANNOTATION),
        created=pod.metadata.creation_timestamp or "",
        bound=bool(pod.spec.node_name),
        terminating=pod.metadata.deletion_timestamp is not None,
        has_controller=pod.metadata.controller is not None,
        gpus=gpu_use(pod, {}, policy).count,
    )


@dataclass(frozen=True, slots=True)
class Observed:
    enrolled: bool
    config: WorkloadConfig = field(default_factory=WorkloadConfig)
    domains: Sequence[ComputeDomain] = ()
    pods: Sequence[Claimant] = ()
    nodes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By a domain's uid, the Nodes that carry its label."""
    templates: Mapping[str, Devices] = field(default_factory=dict)
    claims: Mapping[str, Devices] = field(default_factory=dict)
    creating: Set[str] = frozenset()
    """The domains that we have created and that `domains` does not show yet."""
    was_served: bool = False
    """The previous plan's `still_served`."""

    def gpus(self, pod: Claimant, policy: Policy) -> int:
        found = [*map(self.templates.get, pod.templates), *map(self.claims.get, pod.claims)]
        return pod.gpus + claimed_gpus(filter(None, found), policy)

    def users(self) -> dict[str, list[Claimant]]:
        """By the name of a domain's template, the Pods that use the domain, oldest first."""
        template_of = {each.metadata.uid: each.template for each in self.domains}
        users: dict[str, list[Claimant]] = {}
        for pod in sorted(self.pods, key=lambda pod: (pod.created, pod.name)):
            # A claim written by hand joins a domain by its uid, with no template.
            uids = (self.claims[name].domain_uid for name in pod.claims if name in self.claims)
            for template in (*pod.templates, *(template_of[uid] for uid in uids if uid in template_of)):
                users.setdefault(template, []).append(pod)
        return users
