import asyncio
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import pytest

from nvlink_webhook.tls import issue, serving

DAY = timedelta(days=1)


@pytest.fixture
def log(monkeypatch):
    monkeypatch.setattr(serving, "log", Mock())
    return serving.log


@pytest.fixture
def pair_with(monkeypatch):
    def make(left, life=365 * DAY):
        monkeypatch.setattr(issue, "SERVING_LIFETIME", life)
        issued = datetime.now(UTC) + left - life
        pair = issue.new_serving_pair(issue.new_authority(issued), ["localhost"], issued)
        return pair.certificate_pem, pair.key_pem

    return make


def follow(*pairs):
    """The certificate after it has looked at each of these pairs in turn."""
    certificate = serving.ServingCertificate()

    async def look_once(pair):
        task = asyncio.create_task(certificate.follow(lambda: pair, "Secret tls"))
        await asyncio.sleep(0)
        task.cancel()

    for pair in pairs:
        asyncio.run(look_once(pair))
    return certificate


@pytest.mark.parametrize(
    ("left", "life", "warnings"),
    [(15 * DAY, 365 * DAY, 0), (13 * DAY, 365 * DAY, 1), (DAY, 3 * DAY, 0), (DAY / 2, 3 * DAY, 1)],
)
def test_a_certificate_whose_renewal_is_overdue_gets_one_warning(log, pair_with, left, life, warnings):
    pair = pair_with(left, life)
    assert not follow(pair, pair, pair).expired
    assert [call.args[0] for call in log.warning.call_args_list] == ["certificate expires soon"] * warnings


def test_each_certificate_gets_its_own_warning(log, pair_with):
    follow(pair_with(DAY), pair_with(2 * DAY))
    assert log.warning.call_count == 2


def test_an_expired_pair_counts_only_while_there_is_no_good_one(pair_with):
    expired, good = pair_with(-DAY), pair_with(100 * DAY)
    assert follow(expired).expired
    assert not follow(expired, good).expired
    assert not follow(good, expired).expired
