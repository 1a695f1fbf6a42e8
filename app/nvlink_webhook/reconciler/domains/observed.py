"""What the reconciler knows about one namespace, and which domains each Pod there uses."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from nvlink_webhook.config.resolution import WorkloadConfig
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.model import domains
from nvlink_webhook.model.claims import Devices
from nvlink_webhook.model.objects import ComputeDomain


def has_needless_channel(pod: PodRecord, templates: Mapping[str, Devices], claims: Mapping[str, Devices]) -> bool:
    """Whether a claim that did not exist when the webhook added ours has turned out to be a channel too."""
    if pod.added_claim is None:
        return False
    own = [
        *(templates.get(name) for name in pod.templates if not domains.for_template(name)),
        *map(claims.get, pod.claims),
    ]
    return any(each and each.domain_uid for each in own)


class Uses(NamedTuple):
    """The domains that one Pod uses."""

    templates: tuple[str, ...]
    """Names of templates. It uses the domain that declares any of them, even before the domain or template exists."""
    uids: set[str]
    """The uids of the domains that it uses."""
    in_doubt: bool
    """Whether it may use others, and so counts as a user of every domain of ours in its namespace."""


def uses(pod: PodRecord, templates: Mapping[str, Devices], claims: Mapping[str, Devices]) -> Uses:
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


def oldest_first(pods: Iterable[PodRecord]) -> list[PodRecord]:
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
        """Whether we manage the domain. In a namespace that is not enrolled, one that NVCA created is left to NVCA."""
        return domains.is_ours(domain) if self.enrolled else domains.created_by_us(domain)


@dataclass(frozen=True, slots=True)
class TemplateState:
    """All that bears on one claim template's name. Each template can be planned without the others."""

    template: str
    domains: Sequence[ComputeDomain]
    """The domains that declare the template, by name. There is seldom more than one."""
    namesake: ComputeDomain | None
    """The domain that has the name which we give to this template's domain."""
    pods: list[PodRecord]
    """The Pods that are known to use it, oldest first."""
    suspects: list[PodRecord]
    """The other Pods whose uses are in doubt, oldest first."""
    nodes: Mapping[str, Sequence[str]]
    templates: Mapping[str, Devices]
    claims: Mapping[str, Devices]

    @property
    def users(self) -> list[PodRecord]:
        """The Pods that count as its users, oldest first. Those in doubt count only for a domain of ours."""
        return oldest_first([*self.pods, *self.suspects] if any(map(domains.is_ours, self.domains)) else self.pods)


@dataclass(frozen=True, slots=True)
class Observed:
    """All that was read of a namespace at one time, live or for a report."""

    enrolled: bool
    config: WorkloadConfig = field(default_factory=WorkloadConfig)
    domains: Sequence[ComputeDomain] = ()
    pods: Sequence[PodRecord] = ()
    nodes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By a domain's uid, the Nodes that carry its label."""
    templates: Mapping[str, Devices] = field(default_factory=dict)
    claims: Mapping[str, Devices] = field(default_factory=dict)
    creating: Set[str] = frozenset()
    """The domains that we have created and that `domains` does not show yet."""
    was_served: bool = False
    """The previous plan's `still_served`."""
    from_nvca: bool = False
    """Whether the namespace has NVCA's label."""
