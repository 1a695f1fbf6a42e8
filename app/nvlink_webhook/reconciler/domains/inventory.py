"""One namespace's objects, indexed so that a change costs only as much as what it touches."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal, TypeVar

from nvlink_webhook.model import domains
from nvlink_webhook.model.claims import Devices
from nvlink_webhook.model.objects import ComputeDomain
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.reconciler.domains.observed import Claimant, Part, gpus_of, oldest_first, uses

K = TypeVar("K")
V = TypeVar("V")

_Link = tuple[Literal["template", "claim", "domain uid", "in doubt"], str]
"""Something that a Pod names or uses."""
_IN_DOUBT: _Link = ("in doubt", "")


class Inventory:
    """Each `put_` method takes an object's new value, or None if it is gone, and notes which parts that touches."""

    def __init__(self, policy: Policy, nodes_of: Callable[[str], Sequence[str]]) -> None:
        """`nodes_of` gives the Nodes that carry the label of the domain with a uid."""
        self._policy = policy
        self._nodes_of = nodes_of
        self._domains: dict[str, ComputeDomain] = {}
        self._pods: dict[str, Claimant] = {}
        self._templates: dict[str, Devices] = {}
        self._claims: dict[str, Devices] = {}
        self.created: set[str] = set()
        """The names of the domains that we created."""
        self._template_by_uid: dict[str, str] = {}
        self._domains_by_template: dict[str, set[str]] = {}
        self._links_by_pod: dict[str, tuple[_Link, ...]] = {}
        self._pods_by_link: dict[_Link, set[str]] = {}
        self._notable_by_link: dict[_Link, set[str]] = {}
        self._touched: set[str] = set()

    def put_domain(self, name: str, domain: ComputeDomain | None) -> None:
        if old := self._domains.pop(name, None):
            self._template_by_uid.pop(old.metadata.uid, None)
            _discard(self._domains_by_template, old.template, name)
            self.created.discard(name)
            self._touched.add(old.template)
        if domain:
            self._domains[name] = domain
            self._template_by_uid[domain.metadata.uid] = domain.template
            self._domains_by_template.setdefault(domain.template, set()).add(name)
            if domains.created_by_us(domain):
                self.created.add(name)
            self._touched.add(domain.template)
        # It may hold the name that we give to another template's domain. A group's domain is named as its template.
        self._touched.add(domains.DEFAULT.template if name == domains.DEFAULT.name else name)

    def put_pod(self, name: str, pod: Claimant | None) -> None:
        _put(self._pods, name, pod)
        self._relink([name])

    def put_template(self, name: str, template: Devices | None) -> None:
        _put(self._templates, name, template)
        self._relink(list(self._pods_by_link.get(("template", name), ())))

    def put_claim(self, name: str, claim: Devices | None) -> None:
        _put(self._claims, name, claim)
        self._relink(list(self._pods_by_link.get(("claim", name), ())))

    def touch_domain(self, uid: str) -> None:
        if uid in self._template_by_uid:
            self._touched.add(self._template_by_uid[uid])

    def touch_all(self) -> None:
        named = (name for kind, name in self._pods_by_link if kind == "template")
        self._touched.update([domains.DEFAULT.template], self._domains_by_template, named)

    def take_touched(self) -> set[str]:
        """The templates of the parts that may have changed since the last call."""
        touched, self._touched = self._touched, set()
        return touched

    def part(self, template: str, *, brief: bool = False) -> Part | None:
        """None for a template that has nothing to do with any domain.

        With `brief`, a domain that exists comes with only its notable Pods and a few of the others. That is enough to
        plan for a domain that is to stay, however many Pods use it.
        """
        ours = domains.for_template(template)
        declared = [self._domains[name] for name in sorted(self._domains_by_template.get(template, ()))]
        if not (ours or declared):
            return None
        links: list[_Link] = [("template", template), *(("domain uid", each.metadata.uid) for each in declared)]
        users = {link: self._pods_by_link[link] for link in links if link in self._pods_by_link}
        chosen: set[str] = set()
        for link, pods in users.items():
            if brief and declared:
                chosen.update(self._notable_by_link.get(link, ()), [next(iter(pods))])
            else:
                chosen.update(pods)
        suspects = set(self._pods_by_link.get(_IN_DOUBT, ()))
        for pods in users.values():
            suspects = suspects - pods  # unlike `-=`, this does not go through all of `pods`
        return Part(
            template,
            declared,
            self._domains.get(ours.name) if ours else None,
            oldest_first(self._pods[name] for name in chosen),
            oldest_first(self._pods[name] for name in suspects),
            {each.metadata.uid: self._nodes_of(each.metadata.uid) for each in declared},
            self._templates,
            self._claims,
        )

    def _relink(self, pod_names: Iterable[str]) -> None:
        """Index these Pods afresh, and touch the parts that they were in and those that they are in now."""
        changed: set[_Link] = set()
        for name in pod_names:
            for link in self._links_by_pod.pop(name, ()):
                _discard(self._pods_by_link, link, name)
                _discard(self._notable_by_link, link, name)
                changed.add(link)
            if pod := self._pods.get(name):
                links = self._links_by_pod[name] = self._links_of(pod)
                is_notable = self._is_notable(pod)
                for link in links:
                    self._pods_by_link.setdefault(link, set()).add(name)
                    if is_notable:
                        self._notable_by_link.setdefault(link, set()).add(name)
                changed.update(links)
        for kind, value in changed:
            if kind == "template":
                self._touched.add(value)
            elif kind == "domain uid":
                self.touch_domain(value)
            elif kind == "in doubt":
                self._touched.update(self._domains_by_template)

    def _links_of(self, pod: Claimant) -> tuple[_Link, ...]:
        used = uses(pod, self._templates, self._claims)
        links: list[_Link] = [_IN_DOUBT] if used.in_doubt else []
        links += [("template", name) for name in used.templates]
        links += [("domain uid", uid) for uid in used.uids]
        links += [("claim", name) for name in pod.claims]
        links += [("claim", name) for _, name in pod.generated]
        return tuple(links)

    def _is_notable(self, pod: Claimant) -> bool:
        """Whether a plan may do more with this Pod than count it as a user: mend it, or report the GPUs it strands."""
        if pod.awaited or pod.added_claim:
            return True
        gpus = gpus_of(pod, self._templates, self._claims, self._policy) if pod.bound and not pod.in_a_share else 0
        return 0 < gpus < self._policy.gpus_per_node


def _put(values: dict[str, V], name: str, value: V | None) -> None:
    if value is None:
        values.pop(name, None)
    else:
        values[name] = value


def _discard(index: dict[K, set[str]], key: K, name: str) -> None:
    if key in index:
        index[key].discard(name)
        if not index[key]:
            del index[key]
