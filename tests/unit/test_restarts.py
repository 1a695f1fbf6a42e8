"""Which object a printed restart acts on, and that it never waits without end."""

import re
import subprocess

import msgspec
import pytest

from nvlink_webhook.inspection._snapshot import NamespaceContents
from nvlink_webhook.inspection.status.restarts import outdated, owner_of
from nvlink_webhook.model.objects import Metadata, Owner
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.policy._decision import Decision, Reason
from tests.harness.gang_manifests import REVIEWS, recorded_pod, renamed_pod
from tests.harness.objects import pod

KUBEFLOW = {"training.kubeflow.org/job-name": "a"}


def view(subject):
    subject["metadata"].setdefault("name", "pod")
    return msgspec.convert(subject, Pod)


def commands(*subjects, owners=None):
    pods = list(map(view, subjects))
    contents = NamespaceContents(owners=owners or {}, ready={each.metadata.name for each in pods})
    return [
        each.command for each in outdated([(each, Decision(Reason.CLAIMED)) for each in pods], contents, ["-n", "t"])
    ]


def owned(version, kind, labels, name="pod"):
    subject = pod(name, labels=labels)
    subject["metadata"]["ownerReferences"] = [{"apiVersion": version, "kind": kind, "name": "a", "controller": True}]
    return subject


def in_a_group(labels):
    subject = recorded_pod("lws-worker")
    subject["metadata"]["labels"] |= labels
    return subject


@pytest.mark.parametrize(
    ("subject", "owner"),
    [
        (recorded_pod("lws-worker"), "leaderworkerset/llama"),
        (recorded_pod("disaggregated-decode"), "disaggregatedset/pd"),
        (in_a_group({"nvidia.com/dynamo-graph-deployment-name": "a"}), "dynamographdeployment/a"),
        (
            in_a_group({"app.kubernetes.io/part-of": "llminferenceservice", "app.kubernetes.io/name": "a"}),
            "llminferenceservice/a",
        ),
        (recorded_pod("jobset-worker"), "jobset/train"),
        (recorded_pod("kueue-deployment"), "deployment/dep"),
        (owned("kubeflow.org/v1", "PyTorchJob", KUBEFLOW), "pytorchjob.kubeflow.org/a"),
        (owned("batch.volcano.sh/v1alpha1", "Job", {"volcano.sh/job-name": "a"}), "job.batch.volcano.sh/a"),
        (
            owned(
                "grove.io/v1alpha1",
                "PodClique",
                {"app.kubernetes.io/part-of": "b", "grove.io/podcliqueset-replica-index": "0"},
            ),
            "podcliqueset/b",
        ),
    ],
)
def test_the_owner_is_the_top_level_one(subject, owner):
    assert owner_of(view(subject)) == owner


@pytest.mark.parametrize("name", sorted(path.stem for path in REVIEWS.glob("*.json")))
def test_nothing_waits_without_a_timeout(name):
    (command,) = commands(recorded_pod(name))
    waiting = [each for each in re.findall(r"kubectl [^&;|]*", command) if re.match("kubectl (wait|delete)", each)]
    assert [each for each in waiting if "--timeout=" not in each and "--wait=false" not in each] == []


def test_the_groups_of_a_set_are_in_one_command_in_turn():
    (command,) = commands(recorded_pod("disaggregated-prefill"), recorded_pod("disaggregated-decode"))
    assert command.startswith("(for pod in pd-0-3fb481b2-decode-0 pd-0-3fb481b2-prefill-0; do ")


def test_an_mpi_job_is_suspended_once_for_its_launcher_and_workers():
    (command,) = commands(
        owned("batch/v1", "Job", KUBEFLOW, "launcher"), owned("kubeflow.org/v2beta1", "MPIJob", KUBEFLOW)
    )
    assert command.startswith(
        """kubectl patch mpijob.kubeflow.org/a --type=merge -p '{"spec":{"runPolicy":{"suspend":true}}}'"""
    )


def test_a_job_under_kueue_is_stopped_through_its_workload():
    (command,) = commands(recorded_pod("kueue-topology-job"))
    assert command.startswith("kubectl patch workloads.kueue.x-k8s.io/job-kj-8f48a ")
    assert "suspend" not in command


def test_a_train_job_is_found_through_its_job_set():
    owners = {
        "jobset/train": Metadata(
            owner_references=(Owner("trainer.kubeflow.org/v1alpha1", "TrainJob", "train", True, "u"),)
        )
    }
    assert commands(recorded_pod("jobset-worker"), owners=owners)[0].startswith("kubectl patch trainjob/train ")
    owners["trainjob/train"] = Metadata(uid="u", labels={"kueue.x-k8s.io/queue-name": "q"})
    assert "-l kueue.x-k8s.io/job-uid=u " in commands(recorded_pod("jobset-worker"), owners=owners)[0]


@pytest.mark.parametrize(
    ("recording", "old"), [("lws-worker", "llama"), ("kueue-topology-job", "job-kj-8f48a"), ("jobset-worker", "train")]
)
def test_a_users_text_stays_one_word(recording, old):
    text = "a b; echo $(echo c) 'd"
    (command,) = commands(renamed_pod(recording, {old: text}))
    script = f'kubectl() {{ printf "%s\\n" "$@"; }}\n{command}'
    words = subprocess.run(["/bin/sh", "-ec", script], capture_output=True, text=True, check=True).stdout.splitlines()
    assert any(text in word for word in words)
    assert "c d" not in words
