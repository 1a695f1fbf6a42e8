"""Today's chart and processes, started over the objects that release d9b0d29 stored."""

import base64
import copy
import ssl
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.harness import objects
from tests.harness.chart import NAME
from tests.harness.cluster import Namespace, running_cluster
from tests.harness.product import installed
from tests.harness.tools import ROOT
from tests.harness.waiting import stays, until

RECORDED = list(yaml.safe_load_all((ROOT / "tests/data/release/cluster.yaml").read_text()))
VALUES = {"webhook": {"domainScope": "gang"}, "reconciler": {"onOptOut": "evict"}}
WOKEN = "nvlink-webhook.io/template-uid"
EVICT_UNTIL = "nvlink-webhook.io/evict-until"


def recorded(kind):
    return [copy.deepcopy(each) for each in RECORDED if each["kind"] == kind]


def home(cluster, manifest):
    return Namespace(cluster.kube, manifest["metadata"]["namespace"])


def with_fresh_keys(pems):
    """The recorded certificates, issued again a day ago for new keys, with the same names, extensions and lifetimes."""
    fresh, keys = {}, {}
    start = datetime.now(UTC) - timedelta(days=1)
    for name in ("ca", "tls"):
        old = x509.load_pem_x509_certificate(pems[f"{name}.crt"].encode())
        key = keys[name] = ec.generate_private_key(old.public_key().curve)
        end = start + (old.not_valid_after_utc - old.not_valid_before_utc)
        builder = x509.CertificateBuilder(old.issuer, old.subject, key.public_key(), old.serial_number, start, end)
        for extension in old.extensions:
            builder = builder.add_extension(extension.value, extension.critical)
        fresh[f"{name}.crt"] = builder.sign(keys["ca"], hashes.SHA256()).public_bytes(Encoding.PEM)
        fresh[f"{name}.key"] = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return {name: fresh[name].decode() for name in pems}


def restore_workloads(cluster):
    for namespace in recorded("Namespace"):
        cluster.namespace(namespace["metadata"]["name"], namespace["metadata"]["labels"])
    for config_map in recorded("ConfigMap"):
        home(cluster, config_map).create(config_map)
    for domain in recorded("ComputeDomain"):
        annotations = domain["metadata"].get("annotations", {})
        if EVICT_UNTIL in annotations:
            # The Pod was newer than this time. An early year keeps it so, whatever this machine's clock says.
            annotations[EVICT_UNTIL] = "2020" + annotations[EVICT_UNTIL][4:]
        home(cluster, domain).create(domain)
    for pod in recorded("Pod"):
        restore_pod(home(cluster, pod), pod)
    for stateful_set in recorded("StatefulSet"):
        # Another version of Kubernetes may hash the template differently, and must not replace the Pods for that.
        stateful_set["spec"]["updateStrategy"] = {"type": "OnDelete"}
        home(cluster, stateful_set).create(stateful_set)

    def adopted():
        pods = cluster.kube.list("pods", labelSelector="statefulset.kubernetes.io/pod-name")
        return all(pod["metadata"].get("ownerReferences") for pod in pods)

    until(adopted, "the StatefulSets to adopt their Pods")


def restore_pod(namespace, pod):
    template = until(lambda: namespace.template(*objects.templates_of(pod)), "the driver to make the template")
    if WOKEN in pod["metadata"]["annotations"]:
        pod["metadata"]["annotations"][WOKEN] = template["metadata"]["uid"]
    namespace.create(pod)
    namespace.running(pod["metadata"]["name"])


def restore_own_objects(kube):
    (lease,), (secret,) = recorded("Lease"), recorded("Secret")
    kube.create("leases", NAME, lease)
    stored = kube.create("secrets", NAME, secret | {"stringData": with_fresh_keys(secret["stringData"])})
    registration = kube.get("mutatingwebhookconfigurations", None, NAME)
    for webhook in registration["webhooks"]:
        webhook["clientConfig"]["caBundle"] = stored["data"]["ca.crt"]
    kube.replace("mutatingwebhookconfigurations", None, registration)


def versions(kube):
    """The uid and version of each recorded object. A Lease is renewed, so only its uid must last."""
    found = {}
    for each in RECORDED:
        if each["kind"] in ("ComputeDomain", "Pod", "Secret", "Lease"):
            key = (each["kind"].lower() + "s", each["metadata"]["namespace"], each["metadata"]["name"])
            metadata = (kube.get(*key) or {}).get("metadata", {})
            found[key] = metadata.get("uid"), None if each["kind"] == "Lease" else metadata.get("resourceVersion")
    return found


def writes(cluster):
    """The verb and resource of each write that either process has attempted, except for Events."""
    return {
        (entry["verb"], "/".join(filter(None, map(entry["objectRef"].get, ("resource", "subresource")))))
        for entry in cluster.plane.audit()
        if entry["user"]["username"].startswith(f"system:serviceaccount:{NAME}:")
        and entry["verb"] not in ("get", "list", "watch")
        and entry["objectRef"]["resource"] != "events"
    }


@pytest.fixture(scope="module")
def upgrade(control_plane_programs):
    """The running product, and the objects' versions from before it started. Each Pod needs a node's one channel."""
    with running_cluster(nodes=len(recorded("Pod")) + 1) as cluster:
        restore_workloads(cluster)
        with installed(cluster, VALUES, start=False) as product:
            restore_own_objects(cluster.kube)
            before = versions(cluster.kube)
            product.start(probe="training")
            until(lambda: product.reconciler.lines("leading"), "the release's term on the Lease to run out")
            yield product, before


def test_nothing_is_created_replaced_evicted_or_patched(upgrade):
    product, before = upgrade

    def only_the_lease_is_written():
        assert writes(product.cluster) == {("update", "leases")}
        return True

    def every_domain_is_judged():
        counts = [product.reconciler.metric("nvlink_webhook_domains", state=state) for state in ("Ready", "Draining")]
        return counts == [3, 1] and Namespace(product.kube, "opted-out").events("ClaimedAfterOptOut")

    until(lambda: ("update", "leases") in writes(product.cluster), "the audit log to show the new leader")
    until(lambda: only_the_lease_is_written() and every_domain_is_judged(), "the reconciler to see to each namespace")
    # The reconciler takes its next step with a certificate 5 seconds after it first sees the caBundle.
    stays(only_the_lease_is_written, "nothing else is written", 7)
    assert versions(product.kube) == before
    assert product.kube.get("leases", NAME, NAME)["spec"]["leaseTransitions"] == 1


def test_the_stored_certificate_is_the_one_served(upgrade):
    product, before = upgrade
    secret = product.kube.get("secrets", NAME, f"{NAME}-tls")
    assert (secret["metadata"]["uid"], secret["metadata"]["resourceVersion"]) == before["secrets", NAME, f"{NAME}-tls"]
    served = ssl.get_server_certificate(("127.0.0.1", product.webhook.port), timeout=30)
    assert served == base64.b64decode(secret["data"]["tls.crt"]).decode()
    assert "someone else's key" not in product.reconciler.output(), "the certificate would never be renewed"


@pytest.mark.parametrize("name", ["solo", "member"])
def test_a_new_pod_is_placed_as_the_release_placed_its_peer(upgrade, name):
    product, _ = upgrade
    (peer,) = [pod for pod in recorded("Pod") if pod["metadata"]["name"] == name]
    annotations = {key: value for key, value in peer["metadata"]["annotations"].items() if key != WOKEN}
    pod = home(product.cluster, peer).create(objects.pod("new", annotations=annotations), dryRun="All")
    assert placement(pod) == placement(peer)


def test_a_new_pod_of_a_running_gang_joins_the_domain_of_its_peers(upgrade):
    product, _ = upgrade
    training = Namespace(product.kube, "training")
    product.kube.patch("statefulsets", training.name, "gang", {"spec": {"replicas": 3}})
    new, peer = training.running("gang-2"), training.pod("gang-0")
    assert placement(new) == placement(peer)
    assert joined_domain(training, new) == joined_domain(training, peer)
    assert ("create", "computedomains") not in writes(product.cluster)


def placement(pod):
    return pod["spec"]["resourceClaims"], pod["metadata"]["labels"][objects.PARTITION], pod["spec"]["affinity"]


def joined_domain(namespace, pod):
    """The uid of the domain that the Pod's claim is for."""
    (status,) = pod["status"]["resourceClaimStatuses"]
    claim = namespace.kube.get("resourceclaims", namespace.name, status["resourceClaimName"])
    return claim["spec"]["devices"]["config"][0]["opaque"]["parameters"]["domainID"]
