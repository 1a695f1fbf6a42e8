"""The three main jobs from end to end. `make demo-cluster` tells them, and tests assert them."""

import signal
import sys
import textwrap

from tests.harness import daemon, objects, sharing, tools
from tests.harness.cluster import running_cluster
from tests.harness.product import installed
from tests.harness.racks import Racks, indexed_job
from tests.harness.waiting import stays, until


def show_status(cluster, namespace, say, *options):
    arguments = ["status", "-n", namespace.name, *options]
    result = daemon.run(*arguments, f"--kubeconfig={cluster.plane.kubeconfig}")
    assert result.stdout, result.stderr
    say(f"\n   $ nvlink-webhook {' '.join(arguments)}\n{textwrap.indent(result.stdout, '   ')}")


def play(cluster, namespace, say):
    kube = cluster.kube

    def claiming():
        return [pod for pod in namespace.pods() if objects.templates_of(pod)]

    say(f"1. Namespace {namespace.name} is enrolled.")
    namespace.label(objects.ENROLLED)
    first_uid = until(namespace.domain_uid, "the domain")
    until(namespace.template, "the driver's template")
    until(namespace.would_claim, "the API server to see the label")
    say(f"   ComputeDomain {objects.DOMAIN} appears.")

    say("2. A Deployment of 16 one-GPU Pods passes through the webhook.")
    deployment = objects.workload("Deployment", "embedder", 16, gpus=1)
    deployment["spec"]["strategy"] = {"type": "Recreate"}
    namespace.create(deployment)
    until(lambda: len(claiming()) == 16 and len(namespace.bound()) == 4, "16 claiming Pods, 4 of them bound")
    stays(lambda: len(namespace.bound()) == 4, "only 4 are bound")
    say(f"   {len(claiming())} claim a channel. A node has one, so the scheduler binds {len(namespace.bound())}.")
    show_status(cluster, namespace, say)

    say("3. DisableNVLinkComputeDomain is set to true.")
    namespace.set_flag(True)
    newcomer = namespace.create(objects.pod("newcomer", 1), dryRun="All")
    assert not {"resourceClaims", "affinity"} & set(newcomer["spec"])
    assert "labels" not in newcomer["metadata"]
    event = namespace.event("DomainDraining", "16 Pod(s)")
    assert all(pod["metadata"]["name"] in event["message"] for pod in namespace.pods())
    stays(lambda: namespace.domain_uid() == first_uid, "the domain outlasts the grace period", 3)
    say(f"   New Pods get no patch. The domain stays, and an Event says why:\n   {event['message']}")

    say("4. The Deployment is restarted.")
    cluster.run("kubectl", "rollout", "restart", "deployment/embedder", "-n", namespace.name)
    until(lambda: not namespace.domain(), "the domain to go")
    until(lambda: len(namespace.bound()) == 16, "16 bound Pods")
    assert not claiming()
    say(f"   {namespace.event('DomainDeleted')['message']}. The scheduler binds {len(namespace.bound())}.")
    show_status(cluster, namespace, say)

    say("5. The flag is set back.")
    namespace.set_flag(False)
    assert until(namespace.domain_uid, "the domain to return") != first_uid
    kube.delete("deployments", namespace.name, "embedder")
    namespace.create(objects.pod("trainer", 4))
    assert objects.templates_of(namespace.running("trainer")) == [objects.TEMPLATE]
    say("   The domain returns, and a new Pod claims its channel and runs.")
    namespace.delete_pod("trainer")


def play_shared(product, namespace, say):
    """The product starts with sharing off, and the nodes are free."""
    say("6. Sharing is switched on, with placement=clique and webhook.subNodePods=share. The 16 Pods come back.")
    product.stop()
    product.upgrade(sharing.VALUES)
    product.start()
    namespace.create(objects.workload("Deployment", "embedder", 16, gpus=1))
    assert sharing.all_bound(namespace, 16) == {namespace.domain_uid()}
    claims = len(sharing.shares(namespace))
    say(f"   The scheduler binds {len(namespace.bound())} on {claims} shared claims, and each Pod has IMEX.")
    show_status(product.cluster, namespace, say)


def play_split(product, say):
    """The product starts with placement off, in a cluster that has no nodes yet."""
    cluster = product.cluster
    racks, namespace = Racks(cluster, a=4, b=4), cluster.namespace("training")
    until(namespace.template, "the driver's template")
    until(namespace.would_claim, "the API server to see the namespace")

    def run_job(name, pods):
        namespace.create(indexed_job(name, pods))
        spread = racks.wait_for(namespace, name, pods)
        until(lambda: all(pod["status"]["phase"] == "Running" for pod in namespace.pods()), "its Pods to run")
        return " and ".join(f"{count} in rack {rack}" for rack, count in sorted(spread.items()))

    racks.leave_free(b=0)
    say(f"7. There are two racks of 4 nodes. The Job tune has its Pods running: {run_job('tune', 2)}.")
    racks.leave_free(b=4)

    say("8. The Job train needs 4 nodes. Rack b is empty, but the namespace's affinity draws it to rack a.")
    say(f"   The scheduler binds {run_job('train', 4)}. There is no NVLink between the two.")
    show_status(cluster, namespace, say, "--gang-settle=0")

    say("9. Placement is switched on, with the chart value placement=clique, and the same Job is submitted again.")
    cluster.kube.delete("jobs", namespace.name, "train", propagationPolicy="Background")
    until(lambda: len(namespace.pods()) == 2, "its Pods to go")
    product.stop()
    product.upgrade({"placement": "clique"})
    product.start()
    say(f"   The scheduler binds {run_job('train', 4)}.")
    show_status(cluster, namespace, say, "--gang-settle=0")


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    print("Starting etcd, kube-apiserver, kube-scheduler and kube-controller-manager, with 4 fake nodes of 4 GPUs.")
    try:
        with running_cluster() as cluster, installed(cluster) as product:
            print("The chart is installed; the webhook and the reconciler run under their own service accounts.\n")
            namespace = cluster.namespace("inference", labels={})
            play(cluster, namespace, print)
            play_shared(product, namespace, print)
        print("\nStarting another control plane, for a cluster with more than one rack.\n")
        with running_cluster(nodes=0) as cluster, installed(cluster) as product:
            play_split(product, print)
    except tools.Unavailable as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
