"""Random flag flips, Pods and reconciler kills. For a longer or different run, set CHAOS_STEPS or CHAOS_SEED."""

import os
import random
import time
from dataclasses import dataclass
from datetime import datetime

from tests.harness import objects
from tests.harness.waiting import until

VALUES = {"reconciler": {"deleteGrace": 0.3, "leaseDuration": 2}}


@dataclass
class Life:
    namespace: str
    domain: str
    created: float
    deleted: float = float("inf")


def domain_of(pod):
    return next((objects.DOMAIN if each == objects.TEMPLATE else each for each in objects.templates_of(pod)), None)


def test_no_domain_is_deleted_under_a_pod_leaked_or_missing(product, new_namespace):
    rng = random.Random(int(os.environ.get("CHAOS_SEED", 1)))
    namespaces = [new_namespace() for _ in range(3)]
    opted_out, lives, alive = dict.fromkeys(namespaces, False), [], []
    reconcilers = [product.reconciler, product.spawn("reconciler")]
    kills = 0
    for step in range(int(os.environ.get("CHAOS_STEPS", 200))):
        namespace, roll = rng.choice(namespaces), rng.random()
        if step % 60 == 30:
            leader = until(lambda: next((each for each in reconcilers if each.lines("leading")), None), "a leader")
            leader.kill()
            reconcilers[reconcilers.index(leader)] = product.spawn("reconciler")
            kills += 1
        elif roll < 0.2:
            opted_out[namespace] ^= True
            namespace.configure(objects.workload_config(opted_out[namespace]))
        elif roll < 0.55 or not alive:
            group = rng.choice(["auto", "a", "b"])
            pod = namespace.create(objects.pod(f"pod-{step}", annotations={objects.GROUP: group}))
            lives.append(Life(namespace.name, domain_of(pod), time.time()))
            alive.append((namespace, f"pod-{step}", lives[-1]))
        else:
            namespace, name, life = alive.pop(rng.randrange(len(alive)))
            life.deleted = time.time()
            namespace.kube.delete("pods", namespace.name, name)
        time.sleep(rng.uniform(0, 0.2))

    def wanted(namespace):
        return {domain_of(pod) for pod in namespace.pods()} - {None} | (
            set() if opted_out[namespace] else {objects.DOMAIN}
        )

    until(lambda: all(each.domains() == wanted(each) for each in namespaces), "none leaked and none missing")

    checked, deletions = {}, 0
    for entry in product.requests("reconciler"):
        target, at = entry.get("objectRef", {}), datetime.fromisoformat(entry["requestReceivedTimestamp"]).timestamp()
        if (entry["verb"], target.get("resource")) == ("list", "pods"):
            checked[target.get("namespace")] = at
        elif entry["verb"] == "delete" and target["namespace"] in [each.name for each in namespaces]:
            deletions += 1
            last_check = checked[target["namespace"]]
            users = [each for each in lives if (each.namespace, each.domain) == (target["namespace"], target["name"])]
            assert [each for each in users if each.created < last_check and each.deleted > at] == []
    print(f"{len(lives)} Pods, {kills} kills, {deletions} deletions")
    assert deletions >= 3, "the run was too tame to show anything"
