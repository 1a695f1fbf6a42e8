"""`make bench-cluster`: both processes on a real control plane, at two sizes, with the scheduler off."""

import argparse
import itertools
import json
import os
import queue
import statistics
import threading
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx

from benchmarks.busy_namespace import pod_events
from benchmarks.measure import p50_p99, pin, print_table, progress, recorded, save, two_cores, wrk
from tests.harness import objects
from tests.harness.cluster import Cluster, running_cluster
from tests.harness.daemon import mebibytes
from tests.harness.noise import Noise
from tests.harness.product import Product, installed
from tests.harness.proxy import Gateway
from tests.harness.waiting import until

PODS_PER_NAMESPACE = 10
SAMPLES = 100
WEBHOOK_WATCHES = 6
RECONCILER_WATCHES = 10

Figures = dict[str, str]


def milliseconds(samples: Sequence[float]) -> str:
    return "{:.1f} / {:.1f} ms".format(*p50_p99(samples))


def populate(cluster: Cluster, namespaces: int) -> None:
    """Each namespace has a config, a template, and 10 kB Pods that were admitted earlier, each with its claim."""
    pod = recorded("deployment-worker")["request"]["object"]
    pod["spec"]["resourceClaims"] = [{"name": objects.DOMAIN, "resourceClaimTemplateName": objects.TEMPLATE}]
    made = {"status": {"resourceClaimStatuses": [{"name": objects.DOMAIN, "resourceClaimName": "made"}]}}
    for field in ("namespace", "ownerReferences", "generateName"):
        pod["metadata"].pop(field, None)
    template = objects.channel_template(objects.TEMPLATE, "uid")
    generated = {"resource.kubernetes.io/pod-claim-name": objects.DOMAIN}

    def fill(number: int) -> None:
        namespace = cluster.namespace(f"tenant-{number}")
        namespace.create(objects.workload_config(False))
        namespace.create(template)
        for index in range(PODS_PER_NAMESPACE):
            namespace.create(pod | {"metadata": pod["metadata"] | {"name": f"worker-{index}"}})
            cluster.kube.patch("pods", namespace.name, f"worker-{index}/status", made)
            claim = {
                "metadata": {"name": f"worker-{index}", "annotations": generated},
                "spec": template["spec"]["spec"],
            }
            cluster.kube.create("resourceclaims", namespace.name, claim)
        if (number + 1) % 100 == 0:
            progress(f"  filled {number + 1} of {namespaces} namespaces")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(fill, range(namespaces)))


def asked(product: Product, component: str, since: int = 0) -> list[Any]:
    return [each for each in product.requests(component) if each["verb"] != "watch"][since:]


def at_rest(product: Product, domains: int) -> bool:
    reconciler = product.reconciler
    ready = reconciler.metric("nvlink_webhook_domains", state="Ready")
    return bool(ready >= domains and not reconciler.metric("nvlink_webhook_queue_depth"))


def cold_start(product: Product, namespaces: int) -> Figures:
    started = time.monotonic()
    product.reconciler = product.spawn("reconciler").ready()
    synced = time.monotonic() - started
    until(lambda: at_rest(product, namespaces), "every domain", 600)
    created = time.monotonic() - started
    until(
        lambda: len(product.kube.list("events", fieldSelector="reason=DomainCreated")) >= namespaces, "the Events", 600
    )
    requests = [each for each in asked(product, "reconciler") if each.get("objectRef", {}).get("resource") != "events"]
    seconds = sorted(Counter(each["requestReceivedTimestamp"][:19] for each in requests).values())
    pages = sum(each["verb"] == "list" and each["objectRef"]["resource"] == "pods" for each in requests)
    return {
        "Cold start, to synced caches": f"{synced:.1f} s",
        "Cold start, to every domain created": f"{created:.1f} s",
        "Cold start, pages of Pods": str(pages),
        "Cold start, requests in the busiest second, less Events": str(seconds[-1]),
    }


def rest(product: Product) -> Figures:
    before = {each: len(asked(product, each)) for each in ("reconciler", "webhook")}
    time.sleep(30)
    count = sum(len(asked(product, each, since)) for each, since in before.items())
    return {"Requests in 30 s at rest, less watches and the Lease": str(count)}


def flag_changes(product: Product) -> Figures:
    kube, namespace = product.kube, product.cluster.namespace("flipped")
    events: queue.Queue[tuple[str, float]] = queue.Queue()

    def watch() -> None:
        query = {"watch": "true", "resourceVersion": "0", "timeoutSeconds": "300"}
        with kube.http.stream("GET", kube.path("computedomains", namespace.name), params=query) as stream:
            changes = (json.loads(line)["type"] for line in stream.iter_lines())
            for kind in itertools.islice(filter("MODIFIED".__ne__, changes), 2 * SAMPLES + 1):
                events.put((kind, time.monotonic()))

    def flip(opted_out: bool) -> tuple[float, float]:
        started = time.monotonic()
        kube.replace("configmaps", namespace.name, objects.workload_config(opted_out))
        while namespace.would_claim() is opted_out:
            assert time.monotonic() < started + 60
        admitted = time.monotonic()
        kind, at = events.get(timeout=60)
        assert kind == ("DELETED" if opted_out else "ADDED")
        time.sleep(0.1)
        return (at - started) * 1000, (admitted - started) * 1000

    namespace.create(objects.workload_config(False))
    threading.Thread(target=watch, daemon=True).start()
    events.get(timeout=60)
    time.sleep(1)
    before = len(asked(product, "reconciler"))
    away, back = zip(*[(flip(True), flip(False)) for _ in range(SAMPLES)], strict=True)
    time.sleep(1)
    requests = len(asked(product, "reconciler", before))
    return {
        "Flag cleared to domain created, p50 / p99": milliseconds([each[0] for each in back]),
        "Flag cleared to first admission, p50 / p99": milliseconds([each[1] for each in back]),
        "Flag set to first admission, p50 / p99": milliseconds([each[1] for each in away]),
        "The reconciler's requests for one opt-out and return": f"{requests / SAMPLES:.1f}",
    }


def new_groups(product: Product) -> Figures:
    namespace, samples = product.cluster.namespace("gangs"), []
    for number in range(SAMPLES):
        started = time.monotonic()
        (name,) = objects.templates_of(
            namespace.create(objects.pod(f"p{number}", annotations={objects.GROUP: f"g{number}"}))
        )
        while not namespace.domain(name):
            assert time.monotonic() < started + 60
        samples.append((time.monotonic() - started) * 1000)
    return {"A group's first Pod to its domain, p50 / p99": milliseconds(samples)}


def pod_creation(product: Product) -> Figures:
    cluster = product.cluster
    places = {
        "not enrolled": cluster.namespace("plain", labels={}),
        "enrolled, with a config": cluster.namespace("configured"),
        "enrolled, with no config": cluster.namespace("unconfigured"),
        "enrolled, opted out": cluster.namespace("opted-out"),
    }
    places["enrolled, with a config"].set_flag(False)
    places["enrolled, opted out"].set_flag(True)
    pod = recorded("deployment-worker")["request"]["object"]
    pod["metadata"] = {"generateName": "worker-"}
    samples: dict[str, list[float]] = {name: [] for name in places}
    for _ in range(5 * SAMPLES):
        for name, namespace in places.items():
            started = time.monotonic()
            namespace.create(pod)
            samples[name].append((time.monotonic() - started) * 1000)
            time.sleep(0.005)
    return {f"Pod creation, {name}, p50 / p99": milliseconds(each) for name, each in samples.items()}


def noisy_tenant(product: Product) -> Figures:
    """Another tenant's admissions, straight at the webhook, while one rewrites a 48 kB config 50 times a second."""
    cluster, webhook = product.cluster, product.webhook
    outsider, insider = cluster.namespace("noisy-outsider", labels={}), cluster.namespace("noisy-insider")

    def admit(namespace: str) -> None:
        review, url = objects.review(objects.pod(), namespace), f"https://{product.service_address}:{webhook.port}"
        client.post(f"{url}/mutate", json=review).raise_for_status()

    def samples(namespace: str) -> list[float]:
        found = []
        for _ in range(SAMPLES):
            started = time.monotonic()
            admit(namespace)
            found.append((time.monotonic() - started) * 1000)
            time.sleep(0.005)
        return found

    noises = {
        "that is not enrolled": lambda: Noise(outsider, pause=0.02),
        "that also creates a Pod after each rewrite": lambda: Noise(insider, insider.would_claim, pause=0.02),
    }
    figures = {}
    with httpx.Client(verify=False, trust_env=False) as client:
        for who, noise in noises.items():
            ratios = []
            for namespace in ("configured", "opted-out"):
                quiet, noisy = [], []
                for _ in range(3):
                    quiet += samples(namespace)
                    with noise():
                        noisy += samples(namespace)
                    time.sleep(0.5)
                ratios.append(f"{statistics.median(noisy) / statistics.median(quiet):.1f}")
            figures[f"Median admission beside a noisy tenant {who}, times the quiet one: claiming / opted out"] = (
                " / ".join(ratios)
            )
    return figures


def expire(link: Gateway, watches: int) -> None:
    link.refusals += ["410 Gone"] * watches
    link.cut()


def under_load(product: Product) -> Figures:
    """The webhook and its client get a core; the control plane, which is busy listing, gets the other."""
    ours, theirs = two_cores()
    review, folder = recorded("deployment-worker"), product.cluster.plane.dir
    bodies = {}
    for namespace in ("tenant-0", "unconfigured", "opted-out"):
        review["request"]["namespace"] = namespace
        bodies[namespace] = save(review, folder / f"{namespace}.json")
    for pid in (os.getpid(), *product.cluster.plane.pids, product.reconciler.process.pid, product.webhook.process.pid):
        pin(pid, theirs)
    with Gateway(product.cluster.plane) as link:
        webhook = product.spawn("webhook", server=link.url).ready()
        pin(webhook.process.pid, ours)
        address = f"127.0.0.1:{webhook.port}"
        quiet = wrk(address, bodies["tenant-0"], ours, 10, connections=1)
        watches = len(link.watched_at)
        threading.Timer(1, expire, (link, WEBHOOK_WATCHES)).start()
        busy = wrk(address, bodies["tenant-0"], ours, 10, connections=1)
        assert len(link.watched_at) == watches + 2 * WEBHOOK_WATCHES, "the relist outlasted the measurement"
        peak = mebibytes(webhook.process.pid, "VmHWM")
        webhook.stop()

    pin(product.webhook.process.pid, ours)
    address = f"{product.service_address}:{product.service_port}"
    cached, live, confirmed = (wrk(address, body, theirs, 5).rate for body in bodies.values())
    pin(os.getpid(), ours, theirs)
    return {
        "Longest admission, quiet / during a relist": f"{quiet.longest:.1f} / {busy.longest:.1f} ms",
        "Reviews a second, with a config / with none / opted out": f"{cached:,.0f} / {live:,.0f} / {confirmed:,.0f}",
        "Webhook, peak resident memory through a relist": f"{peak:.0f} MiB",
    }


def reconciler_memory(product: Product) -> Figures:
    peak = mebibytes(product.reconciler.process.pid, "VmHWM")
    product.reconciler.stop()
    with Gateway(product.cluster.plane) as link:
        reconciler = product.spawn("reconciler", server=link.url).ready()
        until(lambda: len(link.watched_at) == RECONCILER_WATCHES, "a new leader's watches")
        expire(link, RECONCILER_WATCHES)
        until(lambda: len(link.watched_at) == 3 * RECONCILER_WATCHES, "its relist", 120)
        peak = max(peak, mebibytes(reconciler.process.pid, "VmHWM"))
        reconciler.stop()
    return {"Reconciler, peak resident memory through a relist": f"{peak:.0f} MiB"}


def measure(namespaces: int) -> Figures:
    with running_cluster(nodes=0, doubles=False, scheduler=False, controllers=None) as cluster:
        populate(cluster, namespaces)
        with installed(cluster, {"reconciler": {"deleteGrace": 0}}, start=False, defaults={}) as product:
            progress("  cold start")
            figures = cold_start(product, namespaces)
            product.service.__exit__()  # the API server calls the webhook directly
            product.webhook = product.spawn(
                "webhook", f"--host={product.service_address}", f"--port={product.service_port}"
            )
            product.webhook.ready()
            product.wait_for_admissions("tenant-0")
            for step in (
                rest,
                flag_changes,
                new_groups,
                pod_creation,
                noisy_tenant,
                under_load,
                reconciler_memory,
                pod_events,
            ):
                progress(f"  {step.__name__.replace('_', ' ')}")
                figures |= step(product)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("namespaces", type=int, nargs="*", default=[100, 1000])
    two_cores()
    columns = {}
    for namespaces in parser.parse_args().namespaces:
        title = f"{namespaces:,} namespaces, {namespaces * PODS_PER_NAMESPACE:,} Pods"
        progress(title)
        columns[title] = measure(namespaces)
    print_table(["", *columns], [[name, *(each[name] for each in columns.values())] for name in columns[title]])


if __name__ == "__main__":
    main()
