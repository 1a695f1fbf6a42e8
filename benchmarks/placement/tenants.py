"""What one tenant's small Pods cost another's at the webhook, and whether a burst over three replicas is seated.

The scheduler and the controllers are off. The reconciler makes the shares' claims and releases the Pods, which then
stay on their way to a node. That is the dearest state for the plan of shares.
"""

import itertools
import statistics
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from benchmarks.measure import progress
from benchmarks.placement import counted, fleet
from benchmarks.placement.populate import add_enrolled_namespace, populate
from tests.harness import sharing
from tests.harness.chart import NAME
from tests.harness.client import Refused
from tests.harness.cluster import Namespace, running_cluster
from tests.harness.daemon import Daemon
from tests.harness.product import Product, installed, variables_of
from tests.harness.racks import indexed_job
from tests.harness.waiting import until

LOAD, BURST, QUIET_PODS = 3000, 400, 40
CLIENTS = 1
"""The Pods of a load that are being created at one time. More only queue in an API server that shares our cores."""
MOST_SLOWDOWN, LONGEST_STALL = 3, 0.1
_NUMBERS = itertools.count()


class Run(NamedTuple):
    seconds: list[float]
    """How long each Pod of the other tenant took to create."""
    pods: int
    refused: int
    unseated: int
    stall: float

    def figures(self, quiet: "Run") -> dict[str, str]:
        return {
            "The other tenant's Pod, median": f"{1000 * self.median:.1f} ms ({self.median / quiet.median:.1f}x)",
            "Pods refused": f"{self.refused} of {self.pods:,}",
            "Pods with a claim of their own": str(self.unseated),
            "Longest stall of the webhook's event loop": f"{1000 * self.stall:.0f} ms",
        }

    def violations(self, quiet: "Run") -> list[str]:
        limits = {
            "refused Pods": self.refused,
            "Pods with a claim of their own": self.unseated,
            f"more than {MOST_SLOWDOWN} times the quiet median": self.median > MOST_SLOWDOWN * quiet.median,
            f"a stall of more than {1000 * LONGEST_STALL:.0f} ms": self.stall > LONGEST_STALL,
        }
        return [said for said, is_broken in limits.items() if is_broken]

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def measure(nodes: int) -> tuple[dict[str, dict[str, str]], list[str]]:
    with running_cluster(nodes=0, doubles=False, scheduler=False, controllers=None) as cluster:
        progress(f"creating {nodes:,} Nodes")
        populate(cluster, nodes, 0)
        other, busy = (add_enrolled_namespace(cluster, name)[0] for name in ("other", "busy"))
        with installed(cluster, sharing.VALUES, start=False, defaults={}) as product:
            product.reconciler, product.webhook = product.spawn("reconciler").ready(), _counted_webhook(product)
            product.route_to(product.webhook)
            product.wait_for_admissions(other.name)
            uid = busy.create(indexed_job("huge", LOAD, gpus=1))["metadata"]["uid"]
            loads = {
                f"Beside a Job of {LOAD:,}": lambda at: _job_pod(uid, at),
                f"Beside a Deployment of {LOAD:,}": _replica,
            }
            runs = {f"Quiet, {nodes:,} nodes": _beside(product, other, busy, None)}
            for title, make in loads.items():
                progress(title)
                runs[title] = _beside(product, other, busy, make)
            burst = _burst(product, busy)
    quiet = next(iter(runs.values()))
    columns = {title: run.figures(quiet) for title, run in runs.items()}
    columns[f"A burst of {BURST}, 3 replicas"] = dict.fromkeys(quiet.figures(quiet), "-") | {
        "Pods with a claim of their own": str(burst)
    }
    broken = [f"{title}, {nodes} nodes: {each}" for title, run in runs.items() for each in run.violations(quiet)]
    return columns, broken + [f"{burst} Pods of the burst got no seat"] * bool(burst)


def _counted_webhook(product: Product) -> Daemon:
    plane, deployment = product.cluster.plane, product.kube.get("deployments", NAME, f"{NAME}-webhook")
    arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
    kubeconfig = plane.write_kubeconfig("counted", {"token": product.token("webhook")})
    command = [sys.executable, "-m", counted.__name__]
    webhook = Daemon(plane.dir, *arguments, f"--kubeconfig={kubeconfig}", command=command, **variables_of(deployment))
    product.daemons.append(webhook)
    return webhook.ready()


def _job_pod(uid: str, index: int) -> fleet.Manifest:
    pod = fleet.job_pod("huge", uid, index)
    pod["metadata"]["annotations"] = {"batch.kubernetes.io/job-completion-index": str(index)}
    return pod | {"spec": fleet.pod("", 1)["spec"] | {"restartPolicy": "Never"}}


def _replica(_index: int = 0) -> fleet.Manifest:
    return fleet.pod(f"web-{next(_NUMBERS)}", 1)


def _create(namespace: Namespace, pod: fleet.Manifest) -> bool | None:
    """Whether the Pod got a seat. None if it was refused."""
    try:
        return bool(sharing.share_of(namespace.create(pod)))
    except Refused:
        return None


def _beside(product: Product, other: Namespace, busy: Namespace, make: Callable[[int], fleet.Manifest] | None) -> Run:
    """The other tenant creates a Pod four times a second, for as long as the load is being created."""
    outcomes, seconds, is_over = list[bool | None](), list[float](), threading.Event()

    def create_in_turn() -> None:
        while not is_over.wait(0.25) and (make or len(seconds) < QUIET_PODS):
            started = time.perf_counter()
            outcomes.append(_create(other, _replica()))
            seconds.append(time.perf_counter() - started)

    product.webhook.metric(counted.STALL)
    with ThreadPoolExecutor(1) as tenant, ThreadPoolExecutor(CLIENTS) as clients:
        done = tenant.submit(create_in_turn)
        if make:
            outcomes += list(clients.map(lambda index: _create(busy, make(index)), range(LOAD)))
            is_over.set()
        done.result()
    run = Run(
        seconds, len(outcomes), outcomes.count(None), outcomes.count(False), product.webhook.metric(counted.STALL)
    )
    _clear(product, other, busy)
    return run


def _burst(product: Product, namespace: Namespace) -> int:
    """How many Pods get no seat, when all their reviews are sent at once."""
    progress("a burst over three replicas")
    replicas = [product.webhook, *(product.spawn("webhook").ready() for _ in range(2))]
    reviews = [(replicas[number % 3], _replica()) for number in range(BURST)]
    with ThreadPoolExecutor(BURST) as clients:
        answers = clients.map(lambda each: each[0].ask(namespace.name, each[1]), reviews)
        return sum(bool(warnings) for _, warnings in answers)


def _clear(product: Product, *namespaces: Namespace) -> None:
    for namespace in namespaces:
        for plural in ("pods", "resourceclaims"):
            until(lambda each=(plural, namespace.name): _deleted(product, *each), f"the {plural} to go", 300)
    until(lambda: product.reconciler.metric("nvlink_webhook_shares") == 0, "the reconciler to catch up")
    time.sleep(3)  # the seats leave the ledger


def _deleted(product: Product, plural: str, namespace: str) -> bool:
    product.kube.http.delete(product.kube.path(plural, namespace), timeout=120)
    return not product.kube.list(plural, namespace, limit=1)
