"""Asking `status` and `doctor --pod` about a workload."""

from tests.harness.waiting import until

SETTLED, STARTING = "--gang-settle=0", "--gang-settle=3600"


def status(cluster, team, *options, **how):
    """The report on one namespace. `rows` has each gang's health, and its numbers of bound and waiting Pods."""
    report = cluster.report("status", "-n", team.name, *options, **how)
    report |= report["namespaces"][0]
    return report | {"rows": [(each["health"], each["bound"], each["waiting"]) for each in report["gangs"]]}


def doctor(cluster, team, pod, *options, **how):
    """The report on one Pod, with the fields of its first finding."""
    report = cluster.report("doctor", "--pod", f"{team.name}/{pod}", *options, **how)
    return report | report["findings"][0]


def waiting(team, reason="Unschedulable"):
    """The name of a Pod that is unbound for this reason."""

    def has_reason(pod):
        return any(each.get("reason") == reason for each in pod["status"].get("conditions", []))

    return until(lambda: [pod for pod in team.pods() if has_reason(pod)], reason)[0]["metadata"]["name"]


def diagnosis(product, team, name, with_remedy=False):
    report = product.cluster.report("doctor", "--pod", f"{team.name}/{name}")
    (finding,) = [each for each in report["findings"] if not each["subject"].startswith("Gang/")]
    assert report["exit"] == (finding["code"] != "NotWaiting")
    return finding["code"], f"{finding['message']}; {finding['remedy']}" if with_remedy else finding["message"]


def refused_by_scheduler(team, pod):
    name = team.create(pod)["metadata"]["name"]
    until(
        lambda: any(
            "nodes are available" in each.get("message", "") for each in team.pod(name)["status"].get("conditions", [])
        )
    )
    return name


def on(node):
    return {"nodeSelector": {"kubernetes.io/hostname": node}}


def post_event(team, pod, reason, message, **fields):
    """As a component that does not run here would post it."""
    metadata = team.pod(pod)["metadata"]
    about = {"kind": "Pod", "namespace": team.name, "name": pod, "uid": metadata["uid"]}
    event = {"kind": "Event", "metadata": {"generateName": f"{pod}."}, "involvedObject": about}
    team.create(event | {"reason": reason, "message": message, **fields})
