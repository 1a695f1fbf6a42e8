"""Asking `doctor --pod` about a Pod."""

from tests.harness.waiting import until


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
