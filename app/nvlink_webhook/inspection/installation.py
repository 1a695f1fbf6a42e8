"""How nvlink-webhook is installed in a cluster, so that the reports can use the options that it runs with."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Self

from msgspec import structs

from nvlink_webhook.errors import Error
from nvlink_webhook.inspection.reading import unreadable_object
from nvlink_webhook.kube._api import Api, Json, ignoring
from nvlink_webhook.kube.resources import DEPLOYMENTS, Selection
from nvlink_webhook.model import domains, names
from nvlink_webhook.model._findings import Finding
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.objects import Metadata
from nvlink_webhook.policy.settings import Policy

SELECTOR = f"app.kubernetes.io/name={names.PRODUCT}"
_TRUE = ("1", "on", "t", "true", "y", "yes")
"""The values that turn a switch on, in any letter case."""


@dataclass(frozen=True)
class Component:
    """One of our two Deployments."""

    name: str
    account: str
    ready: int
    options: dict[str, str]
    """The options from its arguments and environment, by their field names in the settings classes."""
    command: str

    @classmethod
    def of(cls, deployment: Json) -> Self:
        pod = deployment["spec"]["template"]["spec"]
        command, *arguments = pod["containers"][0].get("args") or [""]
        variables = {
            each["name"].removeprefix(names.ENV_PREFIX).lower(): each["value"]
            for each in pod["containers"][0].get("env") or ()
            if each["name"].startswith(names.ENV_PREFIX) and each.get("value")
        }
        return cls(
            name=deployment["metadata"]["name"],
            account=pod.get("serviceAccountName", "default"),
            ready=deployment.get("status", {}).get("readyReplicas", 0),
            options=variables | dict(_options(arguments)),
            command=command,
        )


def _options(arguments: list[str]) -> Iterator[tuple[str, str]]:
    for argument, following in zip_longest(arguments, arguments[1:], fillvalue="--"):
        if argument.startswith("--"):
            name, equals, value = argument.removeprefix("--").partition("=")
            if not equals:  # either a switch, or an option whose value is the next argument
                value = "true" if following.startswith("--") else following
            yield name.replace("-", "_"), value


@dataclass(frozen=True)
class Installation:
    """One release of nvlink-webhook, in its namespace."""

    namespace: str
    components: dict[str, Component]
    """Its Deployments, by the command that each runs: `serve` or `reconcile`."""

    def options(self, command: str) -> dict[str, str]:
        return self.components[command].options if command in self.components else {}

    def follows_mini_services(self, command: str) -> bool:
        return self.options(command).get("follow_miniservices", "").lower() in _TRUE

    @property
    def watched(self) -> list[str]:
        return list(filter(None, self.options("serve").get("watch_namespaces", "").split(",")))

    def enrols(self, namespace: Metadata) -> bool:
        return domains.is_enrolled(namespace, self.namespace) and namespace.name in (self.watched or [namespace.name])


@dataclass(frozen=True)
class Installations:
    """All the releases of nvlink-webhook in a cluster."""

    releases: list[Installation]
    """The releases that were found. If there is none, this holds one with no components, so it is never empty."""
    hidden: bool = False
    """Whether the user may not list Deployments, so that there may be releases that we did not find."""
    left_out: tuple[Finding, ...] = ()

    def understood_by(self, policy_from: Callable[[dict[str, str]], Policy]) -> Self:
        """Leave out the releases whose options make no policy, since any tenant can give a Deployment our label.

        If that would leave none, the options are probably the real webhook's, and the error is raised.
        """
        kept, left_out = [], []
        for release in self.releases:
            try:
                policy_from(release.options("serve"))
                kept.append(release)
            except Error as error:
                subject = f"deployments/{release.namespace}/{release.components['serve'].name}"
                left_out.append(unreadable_object(subject, error))
                if len(left_out) == len(self.releases):
                    raise
        return replace(self, releases=kept, left_out=tuple(left_out))

    def serving(self, namespace: str) -> Installation:
        """The release that lists this namespace; else one that watches all namespaces; else the first."""
        return max(self.releases, key=lambda each: (namespace in each.watched, not each.watched))

    def at(self, home: str | None) -> Installation:
        """The release in the namespace `home`; with None, the first."""
        return next((each for each in self.releases if home in (None, each.namespace)), Installation(home or "", {}))

    def policies(self, policy_from: Callable[[dict[str, str]], Policy]) -> Callable[[str], Policy]:
        """For a namespace, the policy made from the options of the webhook that serves it."""
        by_home = {each.namespace: policy_from(each.options("serve")) for each in self.releases}
        return lambda namespace: by_home[self.serving(namespace).namespace]

    def enrol(self, namespace: Metadata) -> bool:
        return self.serving(namespace.name).enrols(namespace)

    def admits(self, namespace: Metadata) -> bool:
        """Whether a webhook whose options we have read is called for this namespace's Pods."""
        return self.enrol(namespace) and "serve" in self.serving(namespace.name).components

    def with_enrolment(self, finding: Finding, namespace: str, cluster: Sequence[str]) -> Finding:
        """The finding, with the command that enrols a namespace. `cluster` holds kubectl's options."""
        if namespace not in (self.serving(namespace).watched or [namespace]):
            finding = structs.replace(finding, remedy=f"add the namespace to watchNamespaces, and {finding.remedy}")
        label = f"{names.ENABLED_LABEL}=true"
        return finding.with_command(
            shlex.join(("kubectl", "label", "namespace", namespace, label, "--overwrite", *cluster))
        )

    def findings(self) -> Iterator[Finding]:
        yield from self.left_out
        if self.hidden:
            message = "you may not list the webhook's Deployments, so its policy options are taken to be the defaults"
            yield Finding("info", Code.CHECK_SKIPPED, "Policy", message, "give the options that it runs with")


async def find_installations(api: Api, home: str | None = None) -> Installations:
    """The cluster's releases. If the user may not search every namespace, only those in `home`.

    `home` defaults to `nvlink-webhook`.
    """
    home = home or names.PRODUCT
    for scope in (None, home):
        with ignoring(403):
            releases: dict[str, Installation] = {}
            for deployment in await api.items(Selection(DEPLOYMENTS, scope, labels=SELECTOR), Json):
                namespace, component = deployment["metadata"]["namespace"], Component.of(deployment)
                if component.command in ("serve", "reconcile"):
                    releases.setdefault(namespace, Installation(namespace, {})).components[component.command] = (
                        component
                    )
            return Installations(list(releases.values()) or [Installation(home, {})])
    return Installations([Installation(home, {})], hidden=True)
