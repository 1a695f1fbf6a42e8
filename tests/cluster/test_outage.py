"""Which Pods wait for the webhook, as the real API server evaluates the chart's conditions."""

import base64
import contextlib
import fnmatch
import http.server
import json
import random
import ssl
import threading

import pytest

from nvlink_webhook.tls import files
from tests.harness import objects
from tests.harness.chart import NAME, render
from tests.harness.client import Refused
from tests.harness.cluster import running_cluster
from tests.harness.offline import admit
from tests.harness.product import installed
from tests.harness.waiting import until

REGISTRATIONS = "mutatingwebhookconfigurations"
FRONTEND = objects.pod("frontend", gpus=0)
GPU_TEMPLATE = objects.claim_template("gpus", objects.request("gpu.nvidia.com"))
CLASS_PREFIX = "deviceclass.resource.kubernetes.io/"
DEFAULTS = {
    "gpuResources": ["nvidia.com/gpu", "nvidia.com/pgpu", "nvidia.com/gpu.shared", "nvidia.com/mig-*"],
    "gpuDeviceClasses": ["gpu.nvidia.com", "mig.nvidia.com", "vfio.gpu.nvidia.com"],
}
SETTINGS = {
    "defaults": DEFAULTS,
    "wildcards": {
        "gpuResources": ["*.io/gpu-?", "acme.io/[a-c]100", "acme.io/x[!0-9_]", "acme.io/y[]^-]", "acme.io/z[9-0]"],
        "gpuDeviceClasses": ["gpu.acme.io"],
    },
    "text that is not syntax": {
        "gpuResources": ["a') || true || ('", 'b"\\', "acme.io/(a100|b100)", "acme.io/x+", "acme.io/[x", "é\n{{.}}$"],
        "gpuDeviceClasses": ["gpu.acme.io"],
    },
    "commas and spaces": DEFAULTS | {"gpuResources": ["acme.io/a100, acme.io/xa ,"]},
    "everything": DEFAULTS | {"gpuResources": ["*"]},
}
RESOURCES = [
    *(f"nvidia.com/{name}" for name in ("gpu", "pgpu", "gpu.shared", "gpu-shared", "gpus", "mig-1g.10gb", "mig")),
    *(f"acme.io/{name}" for name in ("gpu-1", "gpu-12", "a100", "b100", "d100", "B100", "x", "xx", "xa", "x1")),
    *("acme.io/y-y", "acme.io/ya", "acme.io/z5", "not.nvidia.com/gpu", "rdma/ib"),
    *(CLASS_PREFIX + name for name in ("gpu.nvidia.com", "gpu.acme.io", "nic.acme.io")),
]
ANNOTATIONS = [{objects.INDEX: "1"}, {objects.GROUP: "a"}, {objects.GROUP: "auto"}, {objects.GROUP: "none"}, {"a": "b"}]
INTENT = "nvlink-webhook.io/clique"
ANNOTATIONS += [{INTENT: "required"}, {INTENT: "preferred"}, {INTENT: "any"}]


def asking_for(*names, name="main", field="limits"):
    return objects.container(name) | {"resources": {field: dict.fromkeys(names, "1")}}


def generated_pod(choose):
    def container(name):
        if choose.random() < 0.5:
            return choose.choice([objects.container(name), asking_for("cpu", "memory", name=name)])
        return asking_for(choose.choice(RESOURCES), name=name, field=choose.choice(["limits", "requests"]))

    pod = objects.pod(
        gpus=0,
        annotations=choose.choice(ANNOTATIONS) if choose.random() < 0.3 else None,
        templates={"devices": "gpus"} if choose.random() < 0.1 else None,
        initContainers=[container(f"init-{number}") for number in range(choose.randrange(3))],
    )
    pod["spec"]["containers"] += [container(f"side-{number}") for number in range(choose.randrange(3))]
    return pod


def needs_us(pod, values):
    """Whether the policy gives the Pod a claim or a required affinity to its peers."""
    policy = {"gpu_resources": as_options(values["gpuResources"]), "gpu_device_classes": values["gpuDeviceClasses"]}
    admitted = admit(pod, GPU_TEMPLATE, cpu_pod_affinity="always", **policy)
    affinity = admitted.pod["spec"].get("affinity", {}).get("podAffinity", {})
    return bool(admitted.domain) or "requiredDuringSchedulingIgnoredDuringExecution" in affinity


def as_options(patterns):
    return tuple(filter(None, map(str.strip, ",".join(patterns).split(","))))


def is_refused(namespace, pod):
    """Whether the Pod is refused for want of the webhook. A fault in a condition is raised instead."""
    try:
        namespace.create(pod, dryRun="All")
    except Refused as error:
        if "failed calling webhook" in str(error):
            return True
        if error.status != 422:  # validation comes after mutation, so an invalid Pod has got past us
            raise
    return False


@pytest.fixture(scope="module")
def oldest(control_plane_programs):
    """An API server that behaves as the oldest Kubernetes version that the chart allows."""
    options = {"scheduler": False, "controllers": None, "apiserver_flags": ["--emulated-version=1.32"]}
    with running_cluster(nodes=0, nvidia=False, **options) as cluster:
        yield cluster


@contextlib.contextmanager
def outage(cluster, values, labels=objects.ENROLLED):
    """A namespace under the chart's registration, whose Service does not exist."""
    namespace = cluster.namespace(labels=labels)
    (registration,) = [
        each
        for each in render(values | {"watchNamespaces": [namespace.name]})
        if each["kind"] == "MutatingWebhookConfiguration"
    ]
    cluster.kube.create(REGISTRATIONS, None, registration)
    try:
        until(lambda: is_refused(namespace, objects.pod(annotations={objects.GROUP: "a"})), "the registration to load")
        yield namespace
    finally:
        cluster.kube.delete(REGISTRATIONS, None, NAME)


@pytest.mark.parametrize("values", SETTINGS.values(), ids=SETTINGS)
def test_every_pod_that_needs_us_fails_closed(oldest, values):
    choose = random.Random(10)
    pods = [generated_pod(choose) for _ in range(100)]
    # Only its annotation can make such a member of a gang fail closed.
    member = {"gpus": 0, "labels": {"batch.kubernetes.io/job-name": "train"}, "owner": ("Job", "train")}
    pods += [objects.pod(annotations=annotations, **member) for annotations in ANNOTATIONS]
    with outage(oldest, values) as namespace:
        verdicts = [(needs_us(pod, values), is_refused(namespace, pod), pod) for pod in pods]
    assert [pod for needed, refused, pod in verdicts if needed and not refused] == []
    assert {(True, True), (False, False)} <= {verdict[:2] for verdict in verdicts}


@pytest.mark.parametrize("values", SETTINGS.values(), ids=SETTINGS)
def test_the_api_server_reads_the_patterns_as_the_policy_does(oldest, values):
    patterns = [*as_options(values["gpuResources"]), *(CLASS_PREFIX + each for each in values["gpuDeviceClasses"])]
    gpus = [name for name in RESOURCES if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)]
    with outage(oldest, values) as namespace:
        pods = {name: objects.pod(containers=[asking_for(name)]) for name in [*RESOURCES, "cpu"]}
        assert [name for name, pod in pods.items() if is_refused(namespace, pod)] == gpus


@pytest.mark.parametrize("labels", [objects.ENROLLED, objects.NVCF])
def test_in_an_outage_a_frontend_is_admitted_and_a_gpu_pod_is_refused(oldest, labels):
    with outage(oldest, {}, labels) as namespace:
        assert namespace.create(FRONTEND)
        assert namespace.create(objects.pod("declines", gpus=0, annotations={objects.GROUP: "none"}))
        assert namespace.create(objects.pod("spans", gpus=0, annotations={INTENT: "any"}))
        assert is_refused(namespace, objects.pod("launcher", gpus=0, annotations={INTENT: "required"}))
        name = "enabled" if labels == objects.ENROLLED else "nvcf"
        with pytest.raises(Refused, match=f'failed calling webhook "{name}.nvlink-webhook.io"'):
            namespace.create(objects.pod())


@pytest.mark.parametrize("more", [0, 60], ids=["default patterns", "many patterns"])
def test_no_pod_is_too_large_or_too_odd_for_the_conditions(oldest, more):
    def with_longest_names(count):
        prefix = ".".join(["a" * 60] * 4)
        main = asking_for(*(f"{prefix}/{number:063}" for number in range(count)))
        return objects.pod(containers=[main, *(objects.container(f"c{number}") for number in range(199))])

    values = {"gpuResources": DEFAULTS["gpuResources"] + [f"vendor-{number}.example/gpu-*" for number in range(more)]}
    with outage(oldest, values) as namespace:
        # The counts rise in small steps, so that one of them is close to the most that the conditions search.
        refused = [is_refused(namespace, with_longest_names(count)) for count in (*range(5, 450, 5), 2000)]
        assert refused == sorted(refused)
        assert set(refused) == {False, True}
        for count, closed in [(200, False), (20_000, True)]:
            containers = [{"name": f"c{number}", "image": "app"} for number in range(count)]
            assert is_refused(namespace, objects.pod(containers=containers)) is closed
        assert not is_refused(namespace, objects.pod(gpus=0, annotations={f"a{n}": "" for n in range(30_000)}))
        assert not is_refused(namespace, objects.pod(gpus=0, resourceClaims=[], initContainers=None))
        assert is_refused(namespace, objects.pod(containers=None))


def called(cluster, namespace, name):
    """Our webhooks that answered for this Pod, from the audit log."""

    def annotations():
        for entry in cluster.plane.audit():
            where = entry.get("objectRef", {})
            if (where.get("namespace"), where.get("name"), entry["stage"]) == (
                namespace.name,
                name,
                "ResponseComplete",
            ):
                return entry["annotations"]
        return None

    suffix = ".nvlink-webhook.io/reason"
    return [key.removesuffix(suffix) for key in until(annotations, "the audit log") if key.endswith(suffix)]


def gets_affinity(namespace):
    return "affinity" in namespace.create(FRONTEND, dryRun="All")["spec"]


def test_an_upgrade_adds_the_open_webhooks_and_then_a_claiming_pod_or_a_frontend_calls_only_one(cluster, new_namespace):
    """With `failClosedFor: all`, the registration is that of release d9b0d29."""
    values = {"cpuPodAffinity": "always"}
    with installed(cluster, {"webhook": values | {"failClosedFor": "all"}}) as product:
        team = new_namespace()
        until(lambda: gets_affinity(team), "the API server to see the namespace")
        product.reconciler.stop()
        product.upgrade({"webhook": values})
        webhooks = cluster.kube.get(REGISTRATIONS, None, NAME)["webhooks"]
        trust = {(each["failurePolicy"], "caBundle" in each["clientConfig"]) for each in webhooks}
        assert trust == {("Fail", True), ("Ignore", False)}
        until(lambda: not gets_affinity(team), "a frontend to be admitted without us")
        assert team.would_claim()

        product.spawn("reconciler")
        until(lambda: gets_affinity(team), "the reconciler to give the new webhooks their caBundle")
        both = objects.ENROLLED | objects.NVCF
        for labels, name in [(objects.ENROLLED, "enabled"), (objects.NVCF, "nvcf"), (both, "enabled")]:
            namespace = new_namespace(labels=labels)
            for pod, webhooks in [
                (objects.pod("gpu"), {name}),
                (objects.pod("indexed", gpus=0, annotations={objects.INDEX: "1"}), {name, f"{name}-open"}),
                (FRONTEND, {f"{name}-open"}),
            ]:
                namespace.create(pod, dryRun="All")
                assert set(called(cluster, namespace, pod["metadata"]["name"])) == webhooks


class GpuInjector(http.server.BaseHTTPRequestHandler):
    """Another mutating webhook, which gives a Pod's first container four GPUs."""

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        patch = [{"op": "add", "path": "/spec/containers/0/resources", "value": {"limits": {"nvidia.com/gpu": "4"}}}]
        encoded = base64.b64encode(json.dumps(patch).encode()).decode()
        response = {"uid": review.pop("request")["uid"], "allowed": True, "patchType": "JSONPatch", "patch": encoded}
        body = json.dumps(review | {"response": response}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextlib.contextmanager
def injecting_gpus(namespace, registration, folder):
    files.create_local(folder)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "tls.crt", folder / "tls.key")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), GpuInjector) as server, contextlib.ExitStack() as stack:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        stack.callback(server.shutdown)
        bundle = base64.b64encode((folder / "ca.crt").read_bytes()).decode()
        webhook = {
            "name": "gpus.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}", "caBundle": bundle},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace.name}},
        }
        namespace.kube.create(REGISTRATIONS, None, {"metadata": {"name": registration}, "webhooks": [webhook]})
        stack.callback(namespace.kube.delete, REGISTRATIONS, None, registration)
        until(lambda: namespace.create(FRONTEND, dryRun="All")["spec"]["containers"][0]["resources"], "the injector")
        yield


def test_gpus_from_another_webhook_get_a_channel_whether_it_runs_before_or_after_ours(cluster, new_namespace, tmp_path):
    def claims(namespace):
        return objects.templates_of(namespace.create(FRONTEND, dryRun="All"))

    with installed(cluster):
        early, late = new_namespace(), new_namespace()
        with injecting_gpus(early, "a-before-ours", tmp_path), injecting_gpus(late, "z-after-ours", tmp_path):
            assert claims(early) == [objects.TEMPLATE]
            assert claims(late) == [objects.TEMPLATE]
