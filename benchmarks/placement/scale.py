"""What the reconciler costs in a large cluster, with placement off and on. The scheduler is off."""

import sys
import time
from datetime import UTC, datetime
from typing import NamedTuple

from benchmarks.measure import cpu_seconds, progress
from benchmarks.placement import counted, fleet, neighbours
from benchmarks.placement.populate import add_enrolled_namespace, populate
from tests.harness.chart import NAME
from tests.harness.cluster import Namespace, running_cluster
from tests.harness.daemon import Daemon
from tests.harness.product import Product, installed
from tests.harness.waiting import until

REST = 10
"""Seconds."""
HEARTBEATS = 300

Figures = dict[str, str]


class Measured(NamedTuple):
    settings: dict[str, Figures]
    neighbours: dict[str, Figures]
    violations: list[str]


def measure(nodes: int, pods: int, gangs: int) -> Measured:
    measured = Measured({}, {}, [])
    with running_cluster(nodes=0, doubles=False, scheduler=False, controllers=None) as cluster:
        progress(f"creating {nodes:,} Nodes and {pods:,} Pods")
        populate(cluster, nodes, pods)
        arrivals, _ = add_enrolled_namespace(cluster, "arrivals")
        neighbour, _ = add_enrolled_namespace(cluster, "neighbour")
        for placement in ("off", "clique"):
            progress(f"the reconciler, with placement {placement}")
            # The running gangs are new. The look that each gets once it has settled would be blamed on a heartbeat.
            values = {"placement": placement, "reconciler": {"gangSettle": 0}}
            with installed(cluster, values, start=False, defaults={}) as product:
                figures = _start(product) | _rest(product) | _heartbeats(product, nodes)
                measured.settings[f"Placement {placement}"] = figures | _memory(product)
                if placement == "clique":
                    _beside_neighbours(product, arrivals, neighbour, gangs, measured)
    return measured


def _start(product: Product) -> Figures:
    plane = product.cluster.plane
    deployment = product.kube.get("deployments", NAME, f"{NAME}-reconciler")
    arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
    kubeconfig = plane.write_kubeconfig("counted", {"token": product.token("reconciler")})
    started = time.monotonic()
    command = [sys.executable, "-m", counted.__name__]
    product.reconciler = Daemon(plane.dir, *arguments, f"--kubeconfig={kubeconfig}", command=command)
    product.daemons.append(product.reconciler)
    product.reconciler.ready()
    return {"Start, to synced caches": f"{time.monotonic() - started:.1f} s"}


def _reconciles(product: Product) -> int:
    return int(product.reconciler.metric(counted.METRIC))


def _requests(product: Product) -> int:
    return sum(each["verb"] != "watch" for each in product.requests("reconciler"))


def _rest(product: Product) -> Figures:
    def has_done_its_first_pass() -> bool:
        before = _reconciles(product), _requests(product)
        time.sleep(1)
        return before[0] > 0 and before == (_reconciles(product), _requests(product))

    until(has_done_its_first_pass, "the reconciler to come to rest", 180)
    before = _requests(product)
    time.sleep(REST)
    return {f"Requests in {REST} s at rest, less watches and the Lease": str(_requests(product) - before)}


def _heartbeats(product: Product, nodes: int) -> Figures:
    kube, pid = product.kube, product.reconciler.process.pid
    reconciles, started = _reconciles(product), cpu_seconds(pid)
    for number in range(HEARTBEATS):
        beat = fleet.heartbeat(datetime.fromtimestamp(time.time() + number, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"))
        kube.patch("nodes", None, f"{fleet.node_name(number % nodes)}/status", {"status": beat})
    time.sleep(0.5)
    seconds, caused = cpu_seconds(pid) - started, _reconciles(product) - reconciles

    # A cordon under a gang does cause a reconcile. That shows that the count works, and that the watch is alive.
    kube.patch("nodes", None, fleet.node_name(0), {"spec": {"unschedulable": True}})
    until(lambda: _reconciles(product) > reconciles + caused, "a reconcile for a cordon")
    kube.patch("nodes", None, fleet.node_name(0), {"spec": {"unschedulable": None}})
    return {
        f"Reconciles for {HEARTBEATS} Node heartbeats": str(caused),
        "CPU for a heartbeat": f"{seconds / HEARTBEATS * 1000:.2f} ms",
    }


def _beside_neighbours(
    product: Product, namespace: Namespace, neighbour: Namespace, gangs: int, measured: Measured
) -> None:
    product.webhook = product.spawn("webhook")
    product.route_to(product.webhook.ready())
    product.wait_for_admissions(namespace.name)
    quiet = neighbours.costs(product, namespace, gangs)
    measured.neighbours["Quiet"] = quiet.figures(quiet)
    measured.settings["Placement clique"] |= _memory(product)
    for title, (costs, stall) in neighbours.beside_loads(product, namespace, neighbour, gangs).items():
        measured.neighbours[title] = costs.figures(quiet) | {"Longest stall while that load arrives": f"{stall:.0f} ms"}
        measured.violations.extend(f"{title}: {each}" for each in costs.violations(quiet))


def _memory(product: Product) -> Figures:
    return {"Peak resident memory": f"{product.reconciler.peak_mebibytes():.0f} MiB"}
