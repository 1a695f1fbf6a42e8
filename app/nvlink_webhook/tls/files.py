"""A serving certificate in a directory."""

import fcntl
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from nvlink_webhook.tls.issue import CA_CERTIFICATE, CERTIFICATE, KEY, new_authority, new_serving_pair
from nvlink_webhook.tls.serving import TlsError

LOCAL_HOSTS = ("localhost", "127.0.0.1", "::1")


def create_local(directory: Path, hosts: Sequence[str] = (), *, replace: bool = False) -> bool:
    """Write a new CA's certificate, and a certificate and key that it signed.

    Without `replace`, write nothing and return False if any of the files exists. The CA's key is not kept, so whoever
    trusts ca.crt trusts only this one certificate.
    """
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock = os.open(directory, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)  # servers that start together share one pair
            if not replace and any((directory / name).exists() for name in (CERTIFICATE, KEY, CA_CERTIFICATE)):
                return False
            now = datetime.now(UTC)
            authority = new_authority(now)
            pair = new_serving_pair(authority, list(dict.fromkeys((*LOCAL_HOSTS, *hosts))), now)
            _write(directory / CA_CERTIFICATE, authority.certificate_pem, 0o644)
            _write(directory / KEY, pair.key_pem, 0o600)
            _write(directory / CERTIFICATE, pair.certificate_pem, 0o644)
            return True
        finally:
            os.close(lock)
    except (OSError, ValueError) as error:
        raise TlsError(f"cannot create a certificate in {directory}: {error}") from None


def read(directory: Path) -> tuple[bytes, bytes]:
    try:
        return (directory / CERTIFICATE).read_bytes(), (directory / KEY).read_bytes()
    except OSError as error:
        raise TlsError(f"cannot read {error.filename}: {error.strerror}") from None


def _write(path: Path, content: bytes, mode: int) -> None:
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    draft.touch(mode)
    draft.write_bytes(content)
    draft.replace(path)
