"""What the certificate Secret should hold next.

The API server must always trust whatever certificate any replica serves. So a CA changes in three steps: publish the
new CA beside the old, then issue a certificate from it, and drop the old CA an hour later.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from cryptography import x509

from nvlink_webhook.tls import issue
from nvlink_webhook.tls.issue import CA_CERTIFICATE, CA_KEY, CERTIFICATE, KEY, Pair

OVERLAP = timedelta(hours=1)


@dataclass(frozen=True)
class Step:
    """What the Secret should hold now, and when to look again."""

    data: dict[str, bytes]
    """The Secret's content. Its `ca.crt` is the bundle to publish."""
    due: datetime
    """When the next step is due, if nothing else changes."""


def next_step(data: Mapping[str, bytes], published: bytes, settled: bool, hosts: Sequence[str], now: datetime) -> Step:
    """The next step from the Secret's present `data`.

    `published` is the registration's CA bundle. `settled` says that every API server has had time to load it.
    """
    authority = Pair.load(data.get(CA_CERTIFICATE, b""), data.get(CA_KEY, b""))
    # If the Secret has lost its CA, replicas may still serve certificates from the published one, so keep trusting
    # that.
    trusted = issue.certificates(data.get(CA_CERTIFICATE, b"") if authority else published)
    if authority is None or now >= _renewal(authority.certificate):
        authority = issue.new_authority(now)
    older = [each for each in trusted if each != authority.certificate and now < each.not_valid_after_utc]

    pair = Pair.load(data.get(CERTIFICATE, b""), data.get(KEY, b""))
    due = [_renewal(authority.certificate)]
    may_issue = not older or (settled and authority.certificate in issue.certificates(published))
    if may_issue and not _is_good(pair, authority, hosts, now):
        pair = issue.new_serving_pair(authority, hosts, now)
    if pair and _is_good(pair, authority, hosts, now):
        due.append(_renewal(pair.certificate))
        overlap_ends = pair.certificate.not_valid_before_utc + issue.BACKDATE + OVERLAP
        if now >= overlap_ends:
            older = []
        elif older:
            due.append(overlap_ends)
        data = {**data, CERTIFICATE: pair.certificate_pem, KEY: pair.key_pem}

    bundle = issue.pem([authority.certificate, *older])
    return Step({CERTIFICATE: b"", KEY: b"", **data, CA_CERTIFICATE: bundle, CA_KEY: authority.key_pem}, min(due))


def _is_good(pair: Pair | None, authority: Pair, hosts: Sequence[str], now: datetime) -> bool:
    return (
        pair is not None
        and now < _renewal(pair.certificate)
        and issue.hosts_of(pair.certificate) >= set(hosts)
        and issue.is_issued_by(pair.certificate, authority.certificate)
    )


def _renewal(certificate: x509.Certificate) -> datetime:
    """The time to renew a certificate, which is when a third of its life is left."""
    end = certificate.not_valid_after_utc
    return end - (end - certificate.not_valid_before_utc) / 3
