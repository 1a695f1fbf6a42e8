"""What the commands that inspect or mend a cluster have in common."""

from collections.abc import Callable
from typing import Self

from pydantic import model_validator

from nvlink_webhook.cli.options import Settings
from nvlink_webhook.cli.settings import PolicySettings
from nvlink_webhook.inspection.installation import Installations, find_installations
from nvlink_webhook.kube._api import Api
from nvlink_webhook.policy.settings import Policy


class ScopeSettings(Settings):
    """The base of the settings of a command that has both --namespace and --all-namespaces."""

    @model_validator(mode="after")
    def _one_scope(self) -> Self:
        given = self.model_dump()
        if given["namespace"] and given["all_namespaces"]:
            raise ValueError("give either --namespace or --all-namespaces")
        return self


async def installed(
    api: Api, settings: PolicySettings, home: str | None = None
) -> tuple[Installations, Callable[[str], Policy]]:
    """The cluster's releases, and each namespace's policy: that of its release, with the user's options on top."""
    installations = (await find_installations(api, home)).understood_by(settings.policy_over)
    return installations, installations.policies(settings.policy_over)
