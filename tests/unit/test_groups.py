import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nvlink_webhook.model import domains
from nvlink_webhook.model.domains import Group
from tests.harness import objects
from tests.harness.gang_manifests import recorded_pod, renamed_pod
from tests.harness.objects import GROUP, INDEX, PARTITION, pod
from tests.harness.offline import admit

LWS = "leaderworkerset.sigs.k8s.io"
JOB = {"batch.kubernetes.io/job-name": "train"}
GROVE = {"app.kubernetes.io/part-of": "moe", "grove.io/podcliqueset-replica-index": "1"}
DYNAMO = {"nvidia.com/dynamo-graph-deployment-name": "r1"}


def lws(name, index):
    return recorded_pod("lws-worker")["metadata"]["labels"] | {f"{LWS}/name": name, f"{LWS}/group-index": index}


def gang(subject, **policy):
    return admit(subject, domain_scope="gang", **policy)


# These names are stored in clusters. A change to any of them would split running gangs in two.
PINNED = [
    (pod(annotations={GROUP: "rlhf"}), "nvl-group-rlhf-519a6640034d8555"),
    (pod(annotations={INDEX: "0"}, labels=JOB), "nvl-index-0-5592fd3ec3121edb"),
    (pod(annotations={INDEX: "Räck/7"}), "nvl-index-r-ck-7-e534133bf768de73"),
    (pod(labels=GROVE), "nvl-grove-moe-1-2ed4e155ef5079e3"),
    (pod(labels=DYNAMO), "nvl-dynamo-r1-a61668ecf2c85605"),
    (pod(labels=lws("llama", "10")), "nvl-lws-llama-10-b6d977ea8d95709d"),
    (pod(labels=lws("x" * 63, "10")), "nvl-lws-xxxxxxxxxxxxxxxxxxxx-10-fae7b78f42f9e108"),
    (renamed_pod("jobset-worker", {"train": "tune"}), "nvl-jobset-tune-3dfa897374920078"),
    (pod(labels={"training.kubeflow.org/job-name": "nccl", **JOB}), "nvl-mpi-nccl-60f0015b84642586"),
    (pod(labels={"ray.io/cluster": "rl"}), "nvl-ray-rl-bd5580e4aed0463e"),
    (
        pod(labels={"ray.io/cluster": "rl", "ray.io/worker-group-replica-name": "gpu-af03d"}),
        "nvl-ray-rl-gpu-af03d-1354f5084f04aa05",
    ),
    (pod(labels=JOB), "nvl-job-train-35714eba507de20b"),
    (pod(owner=("StatefulSet", "db")), "nvl-sts-db-b3d99f00ebaadc5b"),
    (pod(labels={"acme.io/run": "7", "acme.io/shard": "b", **JOB}), "nvl-gang-7-b-f0b45971d9c89b5b"),
    (pod(owner=("ReplicaSet", "web")), "nvcf-cd-index-0"),
]


@pytest.mark.parametrize(("subject", "name"), PINNED)
def test_names_are_stable_for_good(subject, name):
    assert gang(subject, gang_labels=("acme.io/run+acme.io/shard",)).domain == name


def test_a_groups_partition_is_stable_and_its_own():
    assert admit(pod(annotations={GROUP: "rlhf"})).pod["metadata"]["labels"][PARTITION] == "x5bc44da6c8ba3c3923x"
    assert len({gang(subject).pod["metadata"]["labels"][PARTITION] for subject, _ in PINNED[:-2]}) == len(PINNED) - 2


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (pod(labels=lws("a", "9")), pod(labels=lws("a", "10"))),
        (pod(labels=lws("a-1", "11")), pod(labels=lws("a-11", "1"))),
        (pod(labels=lws("x" * 62 + "a", "0")), pod(labels=lws("x" * 62 + "b", "0"))),
        (pod(labels=lws("a.b", "0")), pod(labels=lws("a-b", "0"))),
        (pod(labels=JOB), pod(owner=("StatefulSet", "train"))),
        (pod(annotations={GROUP: "1"}), pod(annotations={INDEX: "1"})),
        (pod(annotations={INDEX: "1"}), pod(annotations={INDEX: "01"})),
    ],
)
def test_distinct_groups_get_distinct_domains(one, other):
    assert gang(one).domain != gang(other).domain


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (recorded_pod("lws-leader-before-its-webhook"), recorded_pod("lws-worker")),
        (recorded_pod("lws-leader"), recorded_pod("lws-worker")),
        (recorded_pod("jobset-worker"), renamed_pod("jobset-worker", {"train-w-1": "train-w-0"})),
        (pod(labels=DYNAMO | lws("prefill", "0")), pod(labels=DYNAMO | lws("decode", "1"))),
        (pod(labels=DYNAMO | GROVE), pod(labels=GROVE)),
        (pod(labels={"app.kubernetes.io/part-of": "shop", **JOB}), pod(labels=JOB)),
        (pod(annotations={GROUP: "a", INDEX: "1"}, labels=JOB), pod(annotations={GROUP: "a"})),
    ],
)
def test_members_of_one_group_share_a_domain(one, other):
    assert gang(one).domain == gang(other).domain != objects.DOMAIN


parts = st.lists(st.text(min_size=1, max_size=80), min_size=1, max_size=3).map(tuple)


@given(st.sampled_from(["group", "jobset", "lws"]), parts, parts)
def test_names_are_valid_recognisable_and_distinct_for_any_input(kind, one, other):
    domain = Group(kind, one).domain()
    assert re.fullmatch(r"[a-z]([-a-z0-9]*[a-z0-9])?", domain.name)
    assert len(domain.name) <= 48
    assert domains.for_template(domain.template) == domain
    assert (Group(kind, other).domain() == domain) == (one == other)


@pytest.mark.parametrize(
    ("subject", "domain"),
    [
        (pod(labels=JOB), objects.DOMAIN),
        (pod(annotations={INDEX: "1"}), objects.DOMAIN),
        (pod(annotations={GROUP: "auto"}), objects.DOMAIN),
        (pod(labels=JOB, annotations={GROUP: "auto"}), "nvl-job-train-"),
        (pod(labels=JOB, annotations={GROUP: "auto", INDEX: "1"}), "nvl-index-1-"),
        (pod(labels=JOB, annotations={GROUP: "a"}), "nvl-group-a-"),
    ],
)
def test_in_namespace_scope_only_the_annotation_makes_a_group(subject, domain):
    assert admit(subject).domain.startswith(domain)


def test_an_index_keeps_nvcas_partition_and_required_affinity():
    plain, grouped = admit(pod(annotations={INDEX: "1"})).pod, gang(pod(annotations={INDEX: "1", GROUP: "a"})).pod
    assert plain["metadata"]["labels"] == grouped["metadata"]["labels"]
    assert plain["spec"]["affinity"] == grouped["spec"]["affinity"]


@pytest.mark.parametrize("key", [GROUP, "grove.io/mnnvl-group"])
def test_none_leaves_a_pod_alone_even_where_the_config_is_invalid(key):
    admitted = admit(pod(annotations={key: "none", INDEX: "1"}), objects.workload_config("maybe"))
    assert (admitted.reason, admitted.patch) == ("GroupNone", [])


@pytest.mark.parametrize("group", ["a", "auto", "Not Valid"])
def test_the_opt_out_beats_any_group(group):
    assert admit(pod(annotations={GROUP: group}), objects.workload_config(True)).reason == "OptedOut"


@pytest.mark.parametrize("name", ["", "None", "a_b", "-a", "a-", "a" * 64, "a\n", "é"])
def test_an_unusable_name_is_denied_with_the_rule(name):
    admitted = admit(pod(annotations={GROUP: name}))
    assert (admitted.allowed, admitted.reason) == (False, "InvalidGroup")
    assert "1 to 63 lower-case letters" in admitted.message


@pytest.mark.parametrize("first", [pod(), pod(labels=JOB), pod(annotations={GROUP: "a"})])
def test_a_second_pass_never_moves_a_pod(first):
    once = gang(first)
    once.pod["metadata"]["labels"] |= GROVE
    once.pod["metadata"]["annotations"] = {GROUP: "b"}
    twice = gang(once.pod)
    assert (twice.domain, twice.patch) == (once.domain, [])
