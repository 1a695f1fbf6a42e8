"""The series that dashboards and alerts rely on."""

from prometheus_client import REGISTRY

from nvlink_webhook.admission.metrics import ADMISSIONS
from nvlink_webhook.policy._decision import Reason

BOUNDS = ["0.0001", "0.00025", "0.001", "0.005", "0.025", "0.1", "0.5", "1.0", "2.5", "5.0", "+Inf"]


def series(name, label):
    samples = (sample for family in REGISTRY.restricted_registry([name]).collect() for sample in family.samples)
    return {sample.labels[label]: sample.value for sample in samples}


def growth(name, label):
    """What one review of exactly 5 ms adds to each series."""
    before = series(name, label)
    ADMISSIONS.record(Reason.OPTED_OUT, 0.005)
    return {key: value - before[key] for key, value in series(name, label).items()}


def test_every_reason_has_a_series_and_a_review_counts_in_its_own():
    expected = {reason.value: 0 for reason in Reason} | {"OptedOut": 1}
    assert growth("nvlink_webhook_decisions_total", "reason") == expected


def test_a_review_counts_in_each_bucket_from_its_duration_up():
    expected = dict.fromkeys(BOUNDS[:3], 0) | dict.fromkeys(BOUNDS[3:], 1)
    assert growth("nvlink_webhook_admission_duration_seconds_bucket", "le") == expected
