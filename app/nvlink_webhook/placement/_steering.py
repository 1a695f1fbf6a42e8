"""The places at which another addition, sharing, has a say in placement."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from nvlink_webhook.fabric._gangs import Gang
from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.fabric._room import Room
from nvlink_webhook.fabric._sizes import Sizes
from nvlink_webhook.model.pod import Requirement
from nvlink_webhook.policy.cliques import Intent

Made = Mapping[str, str | None]
"""By Pod uid, the clique of each release that the Fabric does not show yet."""


class Release(NamedTuple):
    """Remove our gate from a Pod, and pin it to `clique` unless that is None."""

    pod: PodRecord
    clique: str | None = None

    @property
    def has_optional_pin(self) -> bool:
        """Whether the Pod may be released without its pin if an admission policy refuses the pin."""
        place = self.pod.place
        return bool(self.clique and place and place.intent is not Intent.REQUIRED)


Steered = tuple[Release, Requirement | None]
"""A release, and a requirement to add to the Pod's node affinity."""


class CliqueAdvice:
    """Advice for one plan. This base class has none."""

    def __init__(self, fabric: Fabric, sizes: Sizes, now: float, made: Made) -> None:
        pass

    def may_go(self, release: Release) -> bool:
        """Whether the Pod can be left to the scheduler now."""
        return True

    def tied_to(self, gang: Gang) -> str | None:
        """The clique to which the gang must go, whatever room the others have."""
        return None

    def narrowed(self, gang: Gang, cliques: list[str], room: Room) -> list[str]:
        """Those of these cliques that the gang should choose from."""
        return cliques


def _as_they_are(_fabric: Fabric, releases: list[Release], _made: Made, _now: float, _sizes: Sizes) -> list[Steered]:
    return [(each, None) for each in releases]


class Steering(NamedTuple):
    """An addition's say in placement. The defaults change nothing."""

    advice: type[CliqueAdvice] = CliqueAdvice
    steered: Callable[[Fabric, list[Release], Made, float, Sizes], list[Steered]] = _as_they_are
    """A function that has the last word on the releases that are about to be sent."""
