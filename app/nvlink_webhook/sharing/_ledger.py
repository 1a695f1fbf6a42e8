"""The seats that have been given to Pods which may not have appeared yet, in a ConfigMap that all replicas write.

Each write is a compare-and-swap, so two replicas never give away the same seat. A seat is listed for seconds only:
after that its Pod shows it, or it has expired. Losing the ConfigMap therefore loses nothing that lasts.
"""

from typing import Any

import msgspec
from msgspec import Struct

from nvlink_webhook.kube._api import Api, Json, ignoring
from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.kube.resources import CONFIG_MAPS, Selection
from nvlink_webhook.model import names
from nvlink_webhook.sharing._shares import Sitter

_KEY = "seats.json"


class Reservation(Struct, frozen=True):
    """A seat whose Pod may not have appeared yet."""

    namespace: str
    pod: str
    """Its name, or its generateName."""
    share: str
    ticket: str
    sitter: Sitter
    at: float
    """When the seat was given, in seconds since 1970."""
    ends_with: str = ""
    """That field of the Sitter. Replicas of the last release could not read it there."""

    @property
    def whole_sitter(self) -> Sitter:
        return self.sitter._replace(ends_with=self.ends_with) if self.ends_with else self.sitter


class _Content(Struct, frozen=True):
    turn: int = 0
    """A number that grows with each write, and so tells which of two copies is the newer."""
    reservations: tuple[Reservation, ...] = ()


class LedgerVersion(Struct, frozen=True):
    """One version of the ledger."""

    content: _Content = _Content()
    version: str | None = None
    """The ConfigMap's resourceVersion, or None while it does not exist."""


class Ledger:
    """Reads and writes the ConfigMap."""

    def __init__(self, api: Api, namespace: str) -> None:
        self._api, self._namespace = api, namespace
        self._known = LedgerVersion()
        self.cache: Cache[Any] = Cache(
            [Selection(CONFIG_MAPS, namespace, names.SEATS_CONFIG_MAP)], Json, _version_in, name="seats"
        )

    @property
    def latest(self) -> LedgerVersion:
        """The newest version that we know of. The watch spares us a conflict after each write of another replica."""
        watched: LedgerVersion | None = self.cache[self._namespace].get(names.SEATS_CONFIG_MAP)
        return watched if watched and watched.content.turn > self._known.content.turn else self._known

    async def swap(self, before: LedgerVersion, reservations: list[Reservation]) -> LedgerVersion | None:
        """Write, and return None. If the ledger is no longer `before`, write nothing and return what it is now."""
        metadata = {"name": names.SEATS_CONFIG_MAP, "labels": {names.MANAGED_BY_LABEL: names.PRODUCT}}
        data = {
            _KEY: msgspec.json.encode(_Content(before.content.turn + 1, tuple(map(_stored, reservations)))).decode()
        }
        with ignoring(404, 409):
            if before.version is None:
                written = await self._api.create(CONFIG_MAPS, self._namespace, {"metadata": metadata, "data": data})
            else:
                body = {"metadata": metadata | {"resourceVersion": before.version}, "data": data}
                written = await self._api.update(CONFIG_MAPS, self._namespace, body)
            self._known = _version_in(written)
            return None
        found = await self._api.get(CONFIG_MAPS, Json, self._namespace, names.SEATS_CONFIG_MAP)
        self._known = _version_in(found) if found else LedgerVersion()
        return self._known


def _version_in(config_map: Json) -> LedgerVersion:
    """The ledger in a ConfigMap. Content that we cannot read counts as none."""
    try:
        content = msgspec.json.decode((config_map.get("data") or {}).get(_KEY, "{}"), type=_Content)
    except ValueError:
        content = _Content()
    return LedgerVersion(content, config_map["metadata"]["resourceVersion"])


def _stored(reservation: Reservation) -> Any:
    """The reservation as it is written.

    During an upgrade, replicas of the last release read it too, and they accept a sitter only as an array of six,
    and its needs only as one of two. `Sitter.of` leaves the other needs at their defaults, so nothing is lost.
    """
    sitter: Any = reservation.sitter
    return msgspec.structs.replace(reservation, sitter=(sitter.needs[:2], *sitter[1:6]))
