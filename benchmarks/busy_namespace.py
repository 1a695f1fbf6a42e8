"""What one Pod event costs the reconciler in a small namespace and in a busy one. A step of `make bench-cluster`."""

import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.measure import cpu_seconds, progress
from nvlink_webhook.model import names
from nvlink_webhook.model.domains import Group
from tests.harness import objects
from tests.harness.cluster import Cluster, Namespace
from tests.harness.daemon import Daemon
from tests.harness.product import Product
from tests.harness.waiting import until

PODS_PER_GANG = 5
FEW_GANGS = 10
PAUSE = 0.04
"""Seconds between events, so that each has a reconcile of its own and none is saved by batching."""


def pod_events(product: Product, gangs: int, events: int = 250) -> dict[str, str]:
    """This replaces the reconciler with a new one, and leaves its Pods behind. So run it as the last step."""
    product.reconciler.stop()
    sizes = {count: _populate(product.cluster, count) for count in (FEW_GANGS, gangs)}
    reconciler = product.reconciler = product.spawn("reconciler").ready()
    until(lambda: _is_at_rest(reconciler, FEW_GANGS + gangs), "the reconciler to come to rest", 600)

    figures, costs = {}, []
    for count, namespace in sizes.items():
        seconds, reconciles = _cost_of_an_event(reconciler, namespace, count, events)
        title = f"Reconciler CPU / reconciles for a Pod event, {count * PODS_PER_GANG:,} Pods in {count:,} gangs"
        figures[title] = f"{seconds * 1000:.2f} ms / {reconciles:.2f}"
        costs.append(seconds)
    return figures | {"A Pod event's CPU, busy namespace to small": f"{costs[1] / costs[0]:.1f} times"}


def _populate(cluster: Cluster, gangs: int) -> Namespace:
    """Each gang has its domain and template, and each Pod its claim. Enrolling comes last, to bypass the webhook."""
    namespace = cluster.namespace(f"gangs-{gangs}", labels={})
    generated = {names.GENERATED_CLAIM_ANNOTATION: "channel"}

    def fill(gang: int) -> None:
        domain = Group("group", (str(gang),)).domain()
        manifest = domain.manifest({names.IN_USE_LABEL: "true"}, {})
        template = objects.channel_template(domain.template, namespace.create(manifest)["metadata"]["uid"])
        namespace.create(template)
        for member in range(PODS_PER_GANG):
            name = f"worker-{gang}-{member}"
            namespace.create(objects.pod(name, templates={"channel": domain.template}))
            claim = {"metadata": {"name": name, "annotations": generated}, "spec": template["spec"]["spec"]}
            cluster.kube.create("resourceclaims", namespace.name, claim)
            status = {"resourceClaimStatuses": [{"name": "channel", "resourceClaimName": name}]}
            cluster.kube.patch("pods", namespace.name, f"{name}/status", {"status": status})
        if (gang + 1) % 200 == 0:
            progress(f"  filled {gang + 1} of {gangs} gangs")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(fill, range(gangs)))
    namespace.label(objects.ENROLLED)
    return namespace


def _is_at_rest(reconciler: Daemon, domains: int) -> bool:
    before = reconciler.metric("nvlink_webhook_reconciles_total")
    time.sleep(1)
    is_idle = reconciler.metric("nvlink_webhook_reconciles_total") == before
    return bool(is_idle and reconciler.metric("nvlink_webhook_domains", state="Ready") >= domains)


def _cost_of_an_event(reconciler: Daemon, namespace: Namespace, gangs: int, events: int) -> tuple[float, float]:
    """CPU seconds and reconciles. Each event changes something that the cache keeps, and so causes a plan."""
    reconciles = reconciler.metric("nvlink_webhook_reconciles_total")
    started = cpu_seconds(reconciler.process.pid)
    for number in range(events):
        change = {"metadata": {"annotations": {names.WOKEN_ANNOTATION: str(number)}}}
        namespace.kube.patch("pods", namespace.name, f"worker-{number % gangs}-0", change)
        time.sleep(PAUSE)
    seconds = cpu_seconds(reconciler.process.pid) - started
    return seconds / events, (reconciler.metric("nvlink_webhook_reconciles_total") - reconciles) / events
