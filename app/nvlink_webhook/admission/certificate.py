"""The serving certificate, read from a Secret.

A watch sees a new pair at once. A mounted Secret can lag by more than a minute.
"""

from msgspec import Struct

from nvlink_webhook.kube.cache import Cache
from nvlink_webhook.kube.resources import SECRETS, Selection
from nvlink_webhook.tls.issue import CERTIFICATE, KEY
from nvlink_webhook.tls.serving import ServingCertificate


class _Secret(Struct):
    data: dict[str, bytes] | None = None


def watch_secret(namespace: str, name: str, serving: ServingCertificate) -> Cache[tuple[bytes, bytes]]:
    """A cache that, while it runs, keeps `serving` loaded. A Secret with no pair yet changes nothing."""

    def pair_in(secret: _Secret) -> tuple[bytes, bytes] | None:
        data = secret.data or {}
        pair = (data.get(CERTIFICATE, b""), data.get(KEY, b""))
        return pair if any(pair) else None

    def load(_bucket: str) -> None:
        with serving.keeping_the_old_pair():
            if pair := cache[namespace].get(name):
                serving.load(*pair, f"Secret {namespace}/{name}")

    cache = Cache("certificate", [Selection(SECRETS, namespace, name)], _Secret, pair_in, on_change=load)
    return cache
