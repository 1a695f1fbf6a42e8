"""The serving certificate, read from a Secret.

We watch the Secret instead of mounting it, because a mounted Secret can lag behind a change by more than a minute.
"""

from msgspec import Struct

from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.kube.resources import SECRETS, Selection
from nvlink_webhook.tls.issue import CERTIFICATE, KEY


class _Secret(Struct):
    data: dict[str, bytes] | None = None


class SecretPair:
    """The certificate and key in a watched Secret."""

    def __init__(self, namespace: str, name: str) -> None:
        self._namespace, self._name = namespace, name
        self.cache = Cache([Selection(SECRETS, namespace, name)], _Secret, _pair_in)

    def read(self) -> tuple[bytes, bytes] | None:
        """The certificate and its key. None while the Secret is absent or has no pair yet, as during a change of CA."""
        return self.cache[self._namespace].get(self._name)


def _pair_in(secret: _Secret) -> tuple[bytes, bytes] | None:
    data = secret.data or {}
    pair = (data.get(CERTIFICATE, b""), data.get(KEY, b""))
    return pair if any(pair) else None
