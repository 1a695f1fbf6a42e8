"""A Pod whose own ComputeDomain is made after it, as Helm does, must not wait for ever on two channels."""

from concurrent.futures import ThreadPoolExecutor

import yaml

from tests.harness import objects
from tests.harness.diagnosing import diagnosis
from tests.harness.tools import ROOT
from tests.harness.waiting import stays, until


def helm_install(cluster, team, folder, text):
    (folder / "templates").mkdir()
    (folder / "Chart.yaml").write_text("apiVersion: v2\nname: own\nversion: 1.0.0\n")
    (folder / "templates/all.yaml").write_text(text)
    return cluster.run("helm", "install", "own", folder, "-n", team.name)


def channels_of(team, pod):
    """The uids of the domains whose channels are allocated to the Pod."""
    return [
        claim["spec"]["devices"]["config"][0]["opaque"]["parameters"]["domainID"]
        for claim in team.kube.list("resourceclaims", team.name)
        if any(each["name"] == pod for each in claim["status"].get("reservedFor", []))
        and "allocation" in claim["status"]
        and "config" in claim["spec"]["devices"]
    ]


def test_a_charts_bare_pod_runs_with_its_own_channel_alone(product, team, tmp_path):
    helm_install(product.cluster, team, tmp_path, (ROOT / "manifests/examples/own-channel.yaml").read_text())
    pod = team.running("independent")
    assert objects.templates_of(pod) == ["handmade-channel", objects.TEMPLATE]  # Helm waited for the Pod's admission
    assert channels_of(team, "independent") == [team.domain_uid("handmade")]
    assert team.event("ChannelWithdrawn")["involvedObject"]["name"] == "independent"
    code, message = diagnosis(product, team, "independent")
    assert (code, "ComputeDomain handmade" in message) == ("NotWaiting", True)
    assert product.cluster.report("status", "-n", team.name)["codes"] == []
    team.set_flag(True)
    until(lambda: not team.domain(), "our domain to go, since the Pod does not use it")


def test_a_late_channel_that_no_container_lists_is_not_called_healthy(product, team):
    team.create(objects.pod("pod", resourceClaims=[{"name": "imex", "resourceClaimTemplateName": "mine"}]))
    team.create(objects.domain("mine", "mine"))
    team.running("pod")
    assert diagnosis(product, team, "pod")[0] == "UnusedChannel"


def test_a_charts_job_gets_no_second_channel(product, team, tmp_path):
    job = objects.workload("Job", "ring", 2, templates={"channel": "ring"})
    helm_install(product.cluster, team, tmp_path, yaml.safe_dump_all([job, objects.domain("ring", "ring")]))
    until(lambda: len(team.bound()) == 2, "its Pods to be bound")
    assert [channels_of(team, pod["metadata"]["name"]) for pod in team.pods()] == [[team.domain_uid("ring")]] * 2


def test_admission_waits_for_a_domain_that_is_made_after_its_live_reads(product, team):
    def live_reads():
        return product.webhook.metric("nvlink_webhook_live_reads_total", result="ok") or 0

    def is_seen(name):
        before = live_reads()
        with ThreadPoolExecutor() as other_client:
            pod = other_client.submit(team.create, objects.pod(name, templates={"channel": name}), dryRun="All")
            until(lambda: live_reads() >= before + 2, "the reads of the template and of the domains")
            team.create(objects.domain(name, name))
        return objects.templates_of(pod.result()) == [name]

    assert any(is_seen(f"late-{attempt}") for attempt in range(10))  # on a busy machine, we may be slower than the wait


def test_our_claim_stays_if_the_late_template_is_no_channel(product, team):
    team.create(objects.pod("pod", templates={"nic": "late-nic"}))
    team.create(objects.claim_template("late-nic"))
    team.running("pod")
    stays(lambda: channels_of(team, "pod") == [team.domain_uid()], "it has our channel", 1)


def test_a_slurm_group_gets_a_domain_with_every_channel(product, team):
    annotations = {objects.GROUP: "slurm", "nvlink-webhook.io/channels": "all"}
    (name,) = objects.templates_of(team.create(objects.pod("slurmd", annotations=annotations)))
    (plain,) = objects.templates_of(team.create(objects.pod("forgot", annotations={objects.GROUP: "slurm"})))
    team.running("slurmd")
    team.running("forgot")
    assert [team.domain(each)["spec"]["channel"]["allocationMode"] for each in (name, plain)] == ["All", "Single"]
    assert product.cluster.report("status", "-n", team.name)["codes"] == ["DomainSplit"]
