"""How nvlink-webhook is installed in a cluster, so that reports go by the options that it runs with."""

from dataclasses import dataclass
from typing import Self

from nvlink_webhook.kube.api import Api, Json, ignoring
from nvlink_webhook.kube.resources import DEPLOYMENTS, Selection
from nvlink_webhook.policy import domains, names
from nvlink_webhook.policy.objects import Metadata

SELECTOR = f"app.kubernetes.io/name={names.PRODUCT}"


@dataclass(frozen=True)
class Component:
    name: str
    account: str
    ready: int
    options: dict[str, str]
    """By their names in the settings."""
    command: str

    @classmethod
    def of(cls, deployment: Json) -> Self:
        pod = deployment["spec"]["template"]["spec"]
        command, *arguments = pod["containers"][0].get("args") or [""]
        pairs = (each.removeprefix("--").partition("=") for each in arguments if each.startswith("--"))
        return cls(
            name=deployment["metadata"]["name"],
            account=pod.get("serviceAccountName", "default"),
            ready=deployment.get("status", {}).get("readyReplicas", 0),
            options={name.replace("-", "_"): value if equals else "true" for name, equals, value in pairs},
            command=command,
        )


@dataclass(frozen=True)
class Installation:
    namespace: str
    components: dict[str, Component]
    """By command: serve, reconcile."""

    def options(self, command: str) -> dict[str, str]:
        return self.components[command].options if command in self.components else {}

    @property
    def watched(self) -> list[str]:
        return list(filter(None, self.options("serve").get("watch_namespaces", "").split(",")))

    def enrols(self, namespace: Metadata) -> bool:
        return domains.is_enrolled(namespace, self.namespace) and namespace.name in (self.watched or [namespace.name])


async def find_installation(api: Api, namespace: str | None = None) -> Installation:
    """One with no components, where there is none or the user may not look."""
    deployments: list[Json] = []
    with ignoring(403):
        deployments = await api.items(Selection(DEPLOYMENTS, namespace, labels=SELECTOR), Json)
    home = namespace or (deployments[0]["metadata"]["namespace"] if deployments else names.PRODUCT)
    components = [Component.of(each) for each in deployments if each["metadata"]["namespace"] == home]
    return Installation(home, {each.command: each for each in components if each.command in ("serve", "reconcile")})
