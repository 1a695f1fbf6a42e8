"""Proves who we are to a cluster, and checks who it is, with what a kubeconfig's context holds."""

import base64
import contextlib
import ssl
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import msgspec

from nvlink_webhook.errors import Error
from nvlink_webhook.kube.kubeconfig import AuthProvider, Cluster, User
from nvlink_webhook.kube.plugins import run_plugin
from nvlink_webhook.model._text import quoted

TOKEN_FILE_PERIOD = 60.0
"""Seconds after which a token's file is read again. The kubelet replaces a Pod's token well before it expires."""


@dataclass(repr=False)
class Credentials:
    tls: ssl.SSLContext | None = None
    authorization: str = ""
    token_file: str = ""
    read_at: float = 0
    certificates: tuple[object, ...] = ()
    """What `tls` was made from. While this stays the same, a connection can be used with new credentials."""

    def headers(self) -> list[tuple[str, str]]:
        if self.token_file and time.monotonic() - self.read_at >= TOKEN_FILE_PERIOD:
            self.read_at = time.monotonic()
            with contextlib.suppress(OSError, Error):  # the token that we have may still be good
                self.authorization = _bearer_from(self.token_file)
        return [("Authorization", self.authorization)] if self.authorization else []


class _Claims(msgspec.Struct):
    exp: float


async def credentials_for(cluster: Cluster, user: User) -> Credentials:
    """The user's credentials for the cluster. As in kubectl, a plugin runs only for a user who has no other.

    Unlike kubectl, we send a token to an http:// server too, since that may be a local proxy in front of the cluster.
    """
    authorization = _authorization(user)
    certificate = _content(user.client_certificate, user.client_certificate_data)
    key = _content(user.client_key, user.client_key_data)
    if user.plugin and not (authorization or certificate):
        given = await run_plugin(user.plugin, cluster)
        authorization = _bearer(given.token) if given.token else ""
        certificate, key = (given.client_certificate_data or "").encode(), (given.client_key_data or "").encode()
    authority = _content(cluster.certificate_authority, cluster.certificate_authority_data)
    tls = _tls(cluster, authority, certificate, key)
    return Credentials(tls, authorization, user.token_file, time.monotonic(), (cluster, authority, certificate))


def _authorization(user: User) -> str:
    if user.token_file:
        try:
            return _bearer_from(user.token_file)
        except (OSError, Error):
            if not user.token:
                raise
    if user.token:
        return _bearer(user.token)
    if user.username:
        return "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
    return _bearer(_id_token(user.auth_provider)) if user.auth_provider else ""


def _bearer_from(file: str) -> str:
    token = Path(file).read_text(errors="replace").strip()
    if not token:
        raise Error(f"the token file {file} is empty")
    return _bearer(token)


def _bearer(token: str) -> str:
    if not token.isprintable():
        raise Error("the token holds a line break or another control character")
    return f"Bearer {token}"


def _id_token(provider: AuthProvider) -> str:
    """The provider's oidc id-token. Raises an Error if it is missing or has expired.

    We never renew it. A refresh token may be good for one use, and only kubectl saves the next in the kubeconfig.
    """
    if provider.name != "oidc":
        raise Error(f"kubectl no longer has the auth-provider {quoted(provider.name)}; use an exec plugin")
    token = provider.config.get("id-token", "")
    with contextlib.suppress(ValueError, IndexError):
        claims = msgspec.json.decode(base64.urlsafe_b64decode(token.split(".")[1] + "=="), type=_Claims)
        if claims.exp > time.time():
            return token
    raise Error("the oidc id-token is missing or has expired; run kubectl once with this context, to renew it")


def _content(file: str, data: bytes) -> bytes:
    return Path(file).read_bytes() if file else data


def _tls(cluster: Cluster, authority: bytes, certificate: bytes, key: bytes) -> ssl.SSLContext:
    if cluster.certificate_authority and not authority:
        raise Error(f"the certificate authority {cluster.certificate_authority} is empty")
    try:
        context = ssl.create_default_context(cadata=authority.decode("ascii", "ignore") if authority else None)
    except (ssl.SSLError, ValueError):
        raise Error("the certificate authority is not a certificate in PEM form") from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Go accepts cluster certificates that these checks refuse
    if cluster.insecure_skip_tls_verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if certificate:
        with tempfile.NamedTemporaryFile(buffering=0) as pair:  # Python loads a key only from a file
            pair.write(certificate + b"\n" + key)
            try:
                context.load_cert_chain(pair.name, password="")
            except ssl.SSLError:
                raise Error("the client certificate and key are not a matching, unencrypted pair in PEM form") from None
    return context
