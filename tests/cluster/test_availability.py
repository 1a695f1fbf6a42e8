"""Replicas and certificates change under a stream of Pod creations, and not one admission fails."""

import base64
import signal
import ssl
import time
from datetime import UTC, datetime, timedelta

from nvlink_webhook.tls import issue
from tests.harness.chart import NAME
from tests.harness.stream import Stream
from tests.harness.waiting import until

SECRET = f"{NAME}-tls"


def secret(product):
    found = product.kube.get("secrets", NAME, SECRET) or {"data": {}}
    return {key: base64.b64decode(value or "") for key, value in found["data"].items()}


def bundles(product):
    webhooks = product.kube.get("mutatingwebhookconfigurations", None, NAME)["webhooks"]
    return {base64.b64decode(each["clientConfig"].get("caBundle", "")) for each in webhooks}


def presented(replica):
    return ssl.get_server_certificate(("127.0.0.1", replica.port)).encode()


def test_replacing_a_replica(product, team):
    old, new = product.webhook, product.spawn("webhook").ready()
    with Stream(team) as stream:
        old.process.send_signal(signal.SIGTERM)
        until(lambda: old.health("/readyz").status_code == 503, "the old replica to turn unready")
        stream.flows()  # the endpoints lag behind
        product.route_to(new)
        assert old.process.wait(60) == 0
        stream.flows()
    product.webhook = new
    assert stream.failures == []
    assert new.metric("nvlink_webhook_decisions_total", reason="Claimed") >= 10


def test_renewing_the_certificate_and_then_the_ca(product, team):
    first = secret(product)
    authority = issue.Pair.load(first["ca.crt"], first["ca.key"])
    ageing = issue.new_serving_pair(authority, [f"{NAME}.{NAME}.svc"], datetime.now(UTC) - timedelta(days=300))
    aged = {"tls.crt": ageing.certificate_pem.decode(), "tls.key": ageing.key_pem.decode()}

    def reconnect():
        """The API server would otherwise keep its one connection, and never see a new certificate."""
        product.service.cut()
        time.sleep(0.1)  # it must notice that before it writes the next review

    with Stream(team, between=reconnect) as stream:
        product.kube.patch("secrets", NAME, SECRET, {"stringData": aged})
        until(lambda: presented(product.webhook) not in (first["tls.crt"], ageing.certificate_pem), "a renewal")
        stream.flows()
        assert secret(product)["ca.crt"] == first["ca.crt"]

        product.kube.delete("secrets", NAME, SECRET)
        until(lambda: not issue.is_issued_by(issue.certificates(presented(product.webhook))[0], authority.certificate))
        stream.flows()
    assert stream.failures == []
    assert bundles(product) == {secret(product)["ca.crt"]}
    assert len(issue.certificates(secret(product)["ca.crt"])) == 2
    assert "PRIVATE KEY" not in product.reconciler.output() + product.webhook.output()


def test_a_blanked_ca_bundle_is_repaired_and_an_upgrade_leaves_it(product, team):
    before = bundles(product)
    product.upgrade({"webhook": {"timeoutSeconds": 9}})
    assert bundles(product) == before
    registration = product.kube.get("mutatingwebhookconfigurations", None, NAME)
    for webhook in registration["webhooks"]:
        del webhook["clientConfig"]["caBundle"]
    product.kube.replace("mutatingwebhookconfigurations", None, registration)
    until(lambda: bundles(product) == before, "the repair")
    product.wait_for_admissions()


def test_metrics_and_log_lines_say_what_happened(product, team):
    (served,) = issue.certificates(presented(product.webhook))
    webhook, reconciler = product.webhook, product.reconciler
    expiry = webhook.metric("nvlink_webhook_certificate_expiry_timestamp_seconds")
    assert expiry == served.not_valid_after_utc.timestamp()
    before = webhook.metric("nvlink_webhook_admission_duration_seconds_count")
    team.would_claim()
    assert webhook.metric("nvlink_webhook_admission_duration_seconds_count") > before
    assert webhook.metric("nvlink_webhook_cache_age_seconds", cache="configmaps") > 0
    (line,) = [
        each
        for each in reconciler.lines()
        if (each.get("reason"), each.get("namespace")) == ("DomainCreated", team.name)
    ]
    assert (line["domain"], line["domain_uid"]) == (team.domain()["metadata"]["name"], team.domain_uid())
    assert line["reconcile"]


def test_replicas_that_start_together_agree_on_one_certificate(product):
    product.stop()
    reconcilers = [product.spawn("reconciler") for _ in range(2)]
    webhooks = [product.spawn("webhook") for _ in range(2)]
    for each in reconcilers + webhooks:
        each.ready()
    until(lambda: {presented(each) for each in webhooks} == {secret(product)["tls.crt"]}, "one certificate")
    assert bundles(product) == {secret(product)["ca.crt"]}
    assert sum(bool(each.lines("certificate Secret updated")) for each in reconcilers) == 1
