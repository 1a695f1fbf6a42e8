"""One namespace's objects, indexed so that a change costs only as much as what it touches."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, TypeVar

from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.model import domains
from nvlink_webhook.model.claims import Devices
from nvlink_webhook.model.objects import ComputeDomain
from nvlink_webhook.reconciler.domains.observed import Observed, TemplateState, oldest_first, uses

K = TypeVar("K")
V = TypeVar("V")

_Link = tuple[Literal["template", "claim", "domain uid", "in doubt"], str]
"""Something that a Pod names or uses."""
_IN_DOUBT: _Link = ("in doubt", "")


class NamespaceIndex:
    """One namespace's domains, templates, claims and Pods, indexed by what each Pod uses.

    Each `put_` method takes an object's new value, or None if it is gone, and notes which templates that touches.
    """

    def __init__(self, nodes_of: Callable[[str], Sequence[str]]) -> None:
        """`nodes_of` gives the Nodes that carry the label of the domain with a uid."""
        self._nodes_of = nodes_of
        self._domains: dict[str, ComputeDomain] = {}
        self._pods: dict[str, PodRecord] = {}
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

    @classmethod
    def of(cls, observed: Observed) -> "NamespaceIndex":
        index = cls(lambda uid: observed.nodes.get(uid, ()))
        by_name = {each.metadata.name: each for each in observed.domains}
        index.fill(by_name, observed.templates, observed.claims, observed.pods)
        return index

    def fill(
        self,
        found: Mapping[str, ComputeDomain],
        templates: Mapping[str, Devices],
        claims: Mapping[str, Devices],
        pods: Iterable[PodRecord],
    ) -> None:
        for name, domain in found.items():
            self.put_domain(name, domain)
        for name, template in templates.items():
            self.put_template(name, template)
        for name, claim in claims.items():
            self.put_claim(name, claim)
        for pod in pods:
            self.put_pod(pod.name, pod)

    def has_pod(self, name: str) -> bool:
        return name in self._pods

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

    def put_pod(self, name: str, pod: PodRecord | None) -> None:
        _put(self._pods, name, pod if pod and pod.has_claims else None)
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
        self._touched.update(self._all_templates())

    def states(self) -> list[TemplateState]:
        """The state of the default template, and of each that a domain declares or that stands for one of ours."""
        return [state for template in self._all_templates() if (state := self.state_of(template))]

    def _all_templates(self) -> dict[str, None]:
        named = (name for kind, name in self._pods_by_link if kind == "template")
        return dict.fromkeys([domains.DEFAULT.template, *sorted(self._domains_by_template), *named])

    def take_touched(self) -> set[str]:
        """The templates whose state may have changed since the last call."""
        touched, self._touched = self._touched, set()
        return touched

    def state_of(self, template: str, *, brief: bool = False) -> TemplateState | None:
        """The state of a template, or None for one that has nothing to do with any domain.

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
        return TemplateState(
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
        """Index these Pods afresh, and touch the templates that they used and those that they use now."""
        changed: set[_Link] = set()
        for name in pod_names:
            for link in self._links_by_pod.pop(name, ()):
                _discard(self._pods_by_link, link, name)
                _discard(self._notable_by_link, link, name)
                changed.add(link)
            if pod := self._pods.get(name):
                links = self._links_by_pod[name] = self._links_of(pod)
                is_notable = pod.awaited or pod.added_claim  # a plan may mend it, and not only count it as a user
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

    def _links_of(self, pod: PodRecord) -> tuple[_Link, ...]:
        used = uses(pod, self._templates, self._claims)
        links: list[_Link] = [_IN_DOUBT] if used.in_doubt else []
        links += [("template", name) for name in used.templates]
        links += [("domain uid", uid) for uid in used.uids]
        links += [("claim", name) for name in pod.claims]
        links += [("claim", name) for _, name in pod.generated]
        return tuple(links)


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
