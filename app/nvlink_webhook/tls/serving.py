"""The certificate that the webhook presents, replaceable while it runs."""

import asyncio
import contextlib
import os
import ssl
import tempfile
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from prometheus_client import Gauge

from nvlink_webhook.errors import Error
from nvlink_webhook.runtime.logs import log
from nvlink_webhook.tls.issue import certificates

_LONGEST_WARNING = timedelta(days=14)
_RENEW = "renew it, or repair its issuer; with tls.mode managed, read the reconciler's log"

_EXPIRY = Gauge("nvlink_webhook_certificate_expiry_timestamp_seconds", "When the served certificate expires.")
_REJECTED = Gauge("nvlink_webhook_certificate_rejected", "1 while the newest certificate pair is unusable.")


class TlsError(Error):
    pass


class ServingCertificate:
    """Loads each new certificate into a new SSL context, and hands each handshake to the newest one that loaded.

    Loading into the context in use would be simpler, but a mismatched pair would break that context for good.
    """

    def __init__(self, client_ca: Path | None = None) -> None:
        self._client_ca = client_ca
        self._current: ssl.SSLContext | None = None
        self._pair: tuple[bytes, bytes] | None = None
        self._certificate: x509.Certificate | None = None
        """The certificate that we serve or, until one has loaded, the last that was offered."""
        self._warned_of_expiry = False
        self._reported_expiry = False
        # Each handshake starts on this context, and OpenSSL decides from it whether to demand a client certificate.
        self.context = self._new_context()
        self.context.sni_callback = self._choose

    @property
    def loaded(self) -> bool:
        return self._current is not None

    @property
    def expired(self) -> bool:
        return self._certificate is not None and datetime.now(UTC) >= self._certificate.not_valid_after_utc

    def load(self, certificate: bytes, key: bytes, source: str) -> None:
        if (certificate, key) == self._pair:
            return
        chain = certificates(certificate)
        if not chain:
            raise TlsError(f"{source}: tls.crt is empty, cut short, or not PEM")
        if not self.loaded:
            self._certificate = chain[0]
        expires = chain[0].not_valid_after_utc
        if not chain[0].not_valid_before_utc <= datetime.now(UTC) < expires:
            raise TlsError(f"{source}: tls.crt is valid only from {chain[0].not_valid_before_utc} to {expires}")
        context = self._new_context()
        try:
            with _as_file(certificate + b"\n" + key) as path:
                context.load_cert_chain(path, password=b"")
        except ssl.SSLError as error:
            raise TlsError(
                f"{source}: tls.key is broken, encrypted, or not the key of tls.crt ({error.reason})"
            ) from None
        self._current, self._pair, self._certificate = context, (certificate, key), chain[0]
        self._warned_of_expiry = self._reported_expiry = False
        _EXPIRY.set(expires.timestamp())
        log.info("serving a certificate", source=source, serial=f"{chain[0].serial_number:x}", expires=str(expires))

    async def follow(self, read: Callable[[], tuple[bytes, bytes] | None], source: str) -> None:
        """Keep loading what `read` returns. A bad pair is reported once, and the old one stays.

        A bad pair is still tried again each time, because a certificate from a clock ahead of ours becomes valid later.
        """
        reported = None
        while True:
            complaint = None
            try:
                if pair := read():
                    self.load(*pair, source)
            except TlsError as error:
                complaint = str(error)
                if complaint != reported:
                    log.error("certificate rejected", error=complaint, serving_the_old_one=self.loaded)
            reported = complaint
            _REJECTED.set(complaint is not None)
            self._report_expiry(source)
            await asyncio.sleep(1 if self.loaded else 0.1)

    def _report_expiry(self, source: str) -> None:
        """Log once that the served certificate will expire soon, and once that it has expired."""
        if not self.loaded or self._certificate is None:
            return
        expires = self._certificate.not_valid_after_utc
        # Issuers renew when a third of the life is left, so a short-lived certificate is overdue only after that.
        warning_period = min(_LONGEST_WARNING, (expires - self._certificate.not_valid_before_utc) / 4)
        if self.expired:
            if not self._reported_expiry:
                log.error("certificate expired", source=source, expired=str(expires), remedy=_RENEW)
                self._reported_expiry = True
        elif datetime.now(UTC) >= expires - warning_period and not self._warned_of_expiry:
            log.warning("certificate expires soon", source=source, expires=str(expires), remedy=_RENEW)
            self._warned_of_expiry = True

    def _choose(self, connection: ssl.SSLObject | ssl.SSLSocket, _name: str | None, _context: object) -> int | None:
        if self._current is None:
            return ssl.ALERT_DESCRIPTION_INTERNAL_ERROR
        connection.context = self._current
        return None

    def _new_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        if self._client_ca:
            try:
                context.load_verify_locations(self._client_ca)
            except OSError as error:
                raise TlsError(f"cannot load the client CA from {self._client_ca}: {error}") from None
            context.verify_mode = ssl.CERT_REQUIRED
        return context


@contextlib.contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """Yield the path of a temporary file with this content, since `ssl` loads keys only from a path.

    On Linux this file is in memory, so it needs no writable file system.
    """
    in_memory = hasattr(os, "memfd_create")
    with os.fdopen(os.memfd_create("tls"), "wb") if in_memory else tempfile.NamedTemporaryFile() as file:
        file.write(content)
        file.flush()
        yield f"/proc/self/fd/{file.fileno()}" if in_memory else file.name
