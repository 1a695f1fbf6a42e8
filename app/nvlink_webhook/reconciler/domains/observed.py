"""What the reconciler knows about one namespace, and which domains each Pod there uses."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from nvlink_webhook.config.resolution import WorkloadConfig
from nvlink_webhook.model import domains, names
from nvlink_webhook.model.claims import LONGEST_UID, Devices
from nvlink_webhook.model.objects import ComputeDomain
from nvlink_webhook.model.pod import Pod, PodClaim
from nvlink_webhook.policy.gpus import claimed_gpus, gpu_use
from nvlink_webhook.policy.settings import Policy

MOST_CLAIMS = 32
"""The most claims that we keep of one Pod. The API server accepts thousands."""


@dataclass(frozen=True, slots=True)
class Claimant:
    """An unfinished Pod that has claims. The cache keeps this instead of the whole Pod."""

    name: str
    uid: str = ""
    templates: tuple[str, ...] = ()
    """Those that it names, and that of its share's domain."""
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
    generated: tuple[tuple[str, str], ...] = ()
    """For each claim that Kubernetes has made for it, the names of the template and of the claim."""
    incomplete: bool = False
    """It may have other claims than these: it has too many, or we cannot read it."""
    added_claim: PodClaim | None = None
    """The claim that the webhook added, while the Pod is unbound and has others beside it."""
    in_a_share: bool = False


def claimant(pod: Pod, policy: Policy) -> Claimant | None:
    """None for a Pod that cannot be using a domain."""
    claims = pod.without_withdrawn_claims().spec.resource_claims
    if not claims or pod.finished:
        return None
    kept = list(claims)
    if len(kept) > MOST_CLAIMS:  # keep those for our templates, since they say which domains to create
        kept.sort(key=lambda each: domains.for_claim(each) is None)
        del kept[MOST_CLAIMS:]
    templates = {each.name: sys.intern(name) for each in kept if (name := each.resource_claim_template_name)}
    shared = [domain.template] if (domain := domains.for_share(domains.share_of(pod))) else []
    made = pod.generated_claims
    woken_for = pod.metadata.annotation(names.WOKEN_ANNOTATION)
    return Claimant(
        name=pod.metadata.name,
        uid=pod.metadata.uid,
        templates=tuple(dict.fromkeys([*templates.values(), *shared])),
        claims=tuple(each.resource_claim_name for each in kept if each.resource_claim_name),
        awaited=tuple(template for name, template in templates.items() if name not in made),
        woken_for=woken_for and woken_for[:LONGEST_UID],
        created=pod.metadata.creation_timestamp or "",
        bound=bool(pod.spec.node_name),
        terminating=pod.metadata.deletion_timestamp is not None,
        has_controller=pod.metadata.controller is not None,
        gpus=gpu_use(pod, {}, policy).count,
        generated=tuple((template, claim) for name, template in templates.items() if (claim := made.get(name))),
        incomplete=len(kept) < len(claims),
        added_claim=_added_claim(pod, kept) if len(kept) > 1 and not pod.spec.node_name else None,
        in_a_share=bool(shared),
    )


def _added_claim(pod: Pod, claims: Sequence[PodClaim]) -> PodClaim | None:
    """The webhook adds its label whenever it adds a claim. Without the label, the Pod's author wrote the claim."""
    if not pod.metadata.label(names.PARTITION_LABEL):
        return None
    return next((each for each in claims if domains.for_template(each.resource_claim_template_name)), None)


def has_needless_channel(pod: Claimant, templates: Mapping[str, Devices], claims: Mapping[str, Devices]) -> bool:
    """Whether a claim that did not exist when the webhook added ours has turned out to be a channel too."""
    if pod.added_claim is None:
        return False
    own = [
        *(templates.get(name) for name in pod.templates if not domains.for_template(name)),
        *map(claims.get, pod.claims),
    ]
    return any(each and each.domain_uid for each in own)


class Uses(NamedTuple):
    templates: tuple[str, ...]
    """It uses the domain that declares any of these, even before the domain or the template exists."""
    uids: set[str]
    """It uses the domains with these uids."""
    in_doubt: bool
    """It may use others, and so counts as a user of every domain of ours in its namespace."""


def uses(pod: Claimant, templates: Mapping[str, Devices], claims: Mapping[str, Devices]) -> Uses:
    """The domains that a Pod uses. This is the only place that decides it.

    A claim joins a domain by the domain's uid, wherever the claim came from. A template speaks only for a claim that
    we do not see yet, because it may have been deleted or replaced since the claim was made.
    """
    made = {template for template, _ in pod.generated}
    sources = [claims.get(name) for name in pod.claims]
    sources += [claims.get(claim) or templates.get(template) for template, claim in pod.generated]
    sources += [templates.get(name) for name in pod.templates if name in pod.awaited or name not in made]
    found = [each for each in sources if each]
    uids = {uid for each in found for uid in each.domain_uids}
    return Uses(pod.templates, uids, pod.incomplete or any(each.unreadable for each in found))


def gpus_of(pod: Claimant, templates: Mapping[str, Devices], claims: Mapping[str, Devices], policy: Policy) -> int:
    found = [*map(templates.get, pod.templates), *map(claims.get, pod.claims)]
    return pod.gpus + claimed_gpus(filter(None, found), policy)


def oldest_first(pods: Iterable[Claimant]) -> list[Claimant]:
    return sorted(pods, key=lambda pod: (pod.created, pod.name))


@dataclass(frozen=True, slots=True)
class Stance:
    """What a namespace as a whole asks of us."""

    enrolled: bool
    config: WorkloadConfig
    from_nvca: bool = False

    @property
    def wants_default(self) -> bool:
        return self.enrolled and not self.config.opted_out

    def is_ours(self, domain: ComputeDomain) -> bool:
        """In a namespace that is not enrolled, a domain that NVCA created is left to NVCA."""
        return domains.is_ours(domain) if self.enrolled else domains.created_by_us(domain)


@dataclass(frozen=True, slots=True)
class Part:
    """All that bears on one claim template's name. Each part of a namespace can be planned without the others."""

    template: str
    domains: Sequence[ComputeDomain]
    """The domains that declare the template, by name. There is seldom more than one."""
    namesake: ComputeDomain | None
    """The domain that has the name which we give to this template's domain."""
    pods: list[Claimant]
    """The Pods that are known to use it, oldest first."""
    suspects: list[Claimant]
    """The other Pods whose uses are in doubt, oldest first."""
    nodes: Mapping[str, Sequence[str]]
    templates: Mapping[str, Devices]
    claims: Mapping[str, Devices]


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
    from_nvca: bool = False
    """The namespace has NVCA's label."""

    def gpus(self, pod: Claimant, policy: Policy) -> int:
        return gpus_of(pod, self.templates, self.claims, policy)

    def users(self) -> dict[str, list[Claimant]]:
        """By the name of a domain's template, the Pods that count as users of the domain, oldest first."""
        users = {}
        for part in self.parts():
            suspects = part.suspects if any(map(domains.is_ours, part.domains)) else []
            if part.pods or suspects:
                users[part.template] = oldest_first([*part.pods, *suspects])
        return users

    def parts(self) -> Iterator[Part]:
        """One for the default template, and one for each that a domain declares or a Pod names."""
        by_name = {each.metadata.name: each for each in self.domains}
        template_of = {each.metadata.uid: each.template for each in self.domains}
        declared: dict[str, list[ComputeDomain]] = {}
        for name in sorted(by_name):
            declared.setdefault(by_name[name].template, []).append(by_name[name])

        known: dict[str, dict[str, Claimant]] = {name: {} for name in (domains.DEFAULT.template, *declared)}
        in_doubt = []
        for pod in oldest_first(self.pods):
            used = uses(pod, self.templates, self.claims)
            for template in (*used.templates, *(template_of[uid] for uid in used.uids if uid in template_of)):
                known.setdefault(template, {})[pod.name] = pod
            if used.in_doubt:
                in_doubt.append(pod)

        for template, pods in known.items():
            ours = domains.for_template(template)
            yield Part(
                template,
                declared.get(template, []),
                by_name.get(ours.name) if ours else None,
                list(pods.values()),
                [pod for pod in in_doubt if pod.name not in pods],
                self.nodes,
                self.templates,
                self.claims,
            )
