"""The rows of --extra-gangs: the domains that they give, what stays as it is without them, and how a set is placed."""

import json

import msgspec
import pytest

from nvlink_webhook.fabric._inquiry import Inquiry
from nvlink_webhook.fabric._pods import record_of
from nvlink_webhook.fabric._verdict import judge
from nvlink_webhook.kube._api import decode
from nvlink_webhook.model._full_pod import FullPod
from nvlink_webhook.model.pod import Pod
from nvlink_webhook.placement._planner import plan_releases
from nvlink_webhook.placement._timers import timers_of_a_new_leader
from nvlink_webhook.policy._gangs import GangId, gang_place
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.workloads import registry
from tests.harness import objects
from tests.harness.explaining import explain, run
from tests.harness.fabrics import NAMESPACE, START, World
from tests.harness.gang_manifests import INTENT, LWS, REVIEWS, leader_worker_set, recorded_pod, renamed_pod, template
from tests.harness.objects import GROUP, INDEX, pod
from tests.harness.offline import admit
from tests.harness.racks import CLIQUE, GATE

ROWS = ("disaggregatedset", "kserve", "llm-d", "volcano", "kueue")
KSERVE = {"app.kubernetes.io/part-of": "llminferenceservice", "app.kubernetes.io/name": "kiln"}
LLM_D = {"llm-d.ai/model": "kiln"}
VOLCANO = {"volcano.sh/job-name": "kiln"}
POD_GROUP = {"kueue.x-k8s.io/pod-group-name": "pg"}
REQUIRED = {INTENT: "required"}


def labelled(subject, labels):
    subject["metadata"]["labels"] |= labels
    return subject


def halves(labels):
    return [labelled(renamed_pod("lws-worker", {"llama": role}), labels) for role in ("prefill", "decode")]


def view(subject):
    return msgspec.convert(subject, Pod)


MEMBERS = {
    "disaggregatedset": [recorded_pod("disaggregated-prefill"), recorded_pod("disaggregated-decode")],
    "kserve": halves(KSERVE),
    "llm-d": halves(LLM_D),
    "volcano": [pod("a", labels=VOLCANO), pod("b", labels=VOLCANO)],
    "kueue": [recorded_pod("kueue-pod-group"), renamed_pod("kueue-pod-group", {"pg-0": "pg-1"})],
}
# These names are stored in clusters. A change to any of them would split running gangs in two.
DOMAINS = {
    "disaggregatedset": "nvl-disagg-pd-0-98af399875635209",
    "kserve": "nvl-kserve-kiln-69815df596cf414f",
    "llm-d": "nvl-llmd-kiln-ca27ad525edb45c2",
    "volcano": "nvl-volcano-kiln-12de74783f51828c",
    "kueue": "nvl-kueue-pg-e5902cfa96623e5c",
}


@pytest.mark.parametrize("row", ROWS)
def test_a_row_gives_its_gang_one_domain_and_no_other_row_does(row):
    others = tuple(each for each in ROWS if each != row)
    for member in MEMBERS[row]:
        assert admit(member, domain_scope="gang", extra_gangs=(row,)).domain == DOMAINS[row]
        before = admit(member, domain_scope="gang")
        assert before.domain == objects.DOMAIN or before.domain.startswith("nvl-lws-")
        assert admit(member, domain_scope="gang", extra_gangs=others).patch == before.patch
        assert admit(member, extra_gangs=ROWS).patch == admit(member).patch


@pytest.mark.parametrize("row", ROWS)
def test_the_registry_names_the_row_that_is_off(row):
    metadata = view(MEMBERS[row][0]).metadata
    off = registry.off_row_for(metadata, ())
    assert (off.row, off.gang.domain().name) == (row, DOMAINS[row])
    assert registry.off_row_for(metadata, (row,)) is None
    assert registry.off_row_for(metadata, (), [next(iter(metadata.labels))]) is None


def test_each_slice_has_its_own_domain_through_a_rollout():
    def domain(change):
        subject = labelled(recorded_pod("disaggregated-decode"), change)
        return admit(subject, domain_scope="gang", extra_gangs=ROWS).domain

    assert domain({"disaggregatedset.x-k8s.io/revision": "new"}) == DOMAINS["disaggregatedset"]
    assert domain({"disaggregatedset.x-k8s.io/slice": "1"}).startswith("nvl-disagg-pd-1-")


OTHERS = [path.stem for path in REVIEWS.glob("*.json") if not path.stem.startswith(("disaggregated", "kueue-"))]


@pytest.mark.parametrize(
    "subject",
    [
        *(labelled(recorded_pod(name), POD_GROUP | VOLCANO) for name in sorted(OTHERS)),
        pod(labels=POD_GROUP, owner=("StatefulSet", "db")),
        pod(labels=LLM_D | {"nvidia.com/dynamo-graph-deployment-name": "r1"}),
        pod(labels=KSERVE | {"app.kubernetes.io/part-of": "shop"}),
        pod(labels=KSERVE | {"llm-d.ai/role": "both", "app.kubernetes.io/component": "llminferenceservice-workload"}),
        recorded_pod("kueue-deployment"),
        recorded_pod("kueue-plain-pod"),
    ],
)
def test_other_pods_keep_their_gangs_with_every_row_on(subject):
    assert admit(subject, domain_scope="gang", extra_gangs=ROWS).patch == admit(subject, domain_scope="gang").patch
    assert gang_place(view(subject), 4, Policy(extra_gangs=ROWS)) == gang_place(view(subject), 4, Policy())
    assert registry.off_row_for(view(subject).metadata, ()) is None


@pytest.mark.parametrize("rows", [(), ROWS])
def test_volcano_jobs_and_pod_groups_are_gangs_with_their_rows_on_or_off(rows):
    subjects = (recorded_pod("kueue-pod-group"), pod(labels=VOLCANO, schedulerName="volcano"))
    found = [gang_place(view(each), 4, Policy(extra_gangs=rows)) for each in subjects]
    assert [(each.gang.name, each.size, each.ours_to_place) for each in found] == [
        ("kueue/pg", 2, False),
        ("volcano/kiln", None, False),
    ]


def test_a_pod_group_with_an_index_keeps_its_patch_under_placement():
    annotations = {INDEX: "0", "kueue.x-k8s.io/pod-group-total-count": "2"}
    grouped, plain = (admit(pod(labels=each, annotations=annotations), placement="clique") for each in (POD_GROUP, {}))
    assert grouped.pod["spec"] == plain.pod["spec"]


@pytest.mark.parametrize(("row", "labels"), [("volcano", VOLCANO), ("kueue", POD_GROUP)])
def test_required_with_the_row_off_is_pinned_or_warned_of_and_never_ties_the_namespace(row, labels):
    subject = pod(labels=labels, annotations=REQUIRED)
    off = admit(subject)
    assert off.patch == admit(pod(labels=labels)).patch
    (warning,) = off.warnings
    assert f"add {row} to --extra-gangs" in warning
    assert explain(subject)["codes"] == ["RequiredWithoutGang"]

    placed = admit(subject, placement="clique")
    assert (placed.pod["spec"], placed.warnings) == (off.pod["spec"] | {"schedulingGates": [GATE]}, [])
    assert admit(pod(labels=labels, annotations=REQUIRED, schedulerName="volcano"), placement="clique").warnings

    for mended in (admit(subject, extra_gangs=(row,)), admit(pod(labels=labels, annotations=REQUIRED | {GROUP: "a"}))):
        assert "requiredDuringSchedulingIgnoredDuringExecution" in mended.pod["spec"]["affinity"]["podAffinity"]
        assert (mended.domain != objects.DOMAIN, mended.warnings) == (True, [])


def test_an_unknown_row_is_refused_with_the_valid_ones():
    result = run("-", "--extra-gangs", "kueue,llmd", stdin="")
    assert result.exit_code == 2
    assert "--extra-gangs is 'llmd': use any of disaggregatedset, kserve, kueue, llm-d, volcano" in result.stderr


def test_a_set_under_exclusive_topology_is_judged_by_its_groups():
    subject = view(labelled(recorded_pod("lws-exclusive-leader"), LLM_D))
    assert gang_place(subject, 4, Policy(extra_gangs=ROWS)) == gang_place(subject, 4, Policy())
    worker = template(annotations=REQUIRED)
    worker["metadata"]["labels"] = LLM_D
    tied = leader_worker_set(2, 2, worker, {f"{LWS}/exclusive-topology": CLIQUE})
    assert explain(tied, options=["--extra-gangs=llm-d"])["codes"] == ["TopologyConflict"]


class Serving:
    """The groups of one llm-d model in a world. Each starts as a leader, and gets its workers after its release."""

    def __init__(self, rows=ROWS, **cliques):
        self.world, self.policy, self.now = World(**cliques), Policy(extra_gangs=rows), START
        self.timers, self.pods = timers_of_a_new_leader(self.world.fabric, START), {}

    def put(self, subject):
        name, text = subject["metadata"]["name"], json.dumps(subject)
        self.pods[name] = subject
        member = record_of(decode(text, FullPod), self.policy)
        self.world.fabric.put_pod(NAMESPACE, name, member)

    def add(self, role, size, ordinal=0, annotations=None):
        subject = labelled(renamed_pod("lws-worker" if ordinal else "lws-leader", {"llama": role}), LLM_D)
        subject["metadata"] |= {"name": f"{role}-{ordinal}", "namespace": NAMESPACE, "uid": f"{role}-{ordinal}"}
        subject["metadata"]["annotations"] |= {f"{LWS}/size": str(size)} | (annotations or {})
        self.put(subject | {"spec": pod(templates={"channel": objects.TEMPLATE}, schedulingGates=[GATE])["spec"]})

    def release(self):
        released = {}
        for seconds in (0, 1):
            self.now += seconds
            plan = plan_releases(self.world.fabric, {}, self.timers, self.now, 30)
            self.timers = plan.timers
            for member, clique in plan.releases:
                released[member.name] = clique
                self.pods[member.name]["spec"] |= {
                    "schedulingGates": [],
                    "nodeSelector": {CLIQUE: clique} if clique else {},
                }
                self.put(self.pods[member.name])
        return released

    def start(self, annotations=None, **sizes):
        """The clique of each group that is released. Each one's workers must follow their leader."""
        for role, size in sizes.items():
            self.add(role, size, 0, annotations)
        cliques = {name.removesuffix("-0"): clique for name, clique in self.release().items()}
        for role in cliques:
            for ordinal in range(1, sizes[role]):
                self.add(role, sizes[role], ordinal, annotations)
        assert self.release() == {f"{role}-{n}": cliques[role] for role in cliques for n in range(1, sizes[role])}
        return cliques


def test_a_set_goes_to_one_clique_even_if_its_halves_come_in_turn():
    assert Serving((), a=2, b=3, c=5).start(prefill=2, decode=3) == {"prefill": "a", "decode": "b"}
    assert Serving(a=2, b=3, c=5).start(prefill=2, decode=3) == {"prefill": "c", "decode": "c"}
    serving = Serving(a=2, b=3, c=6)
    assert serving.start(prefill=2) | serving.start(decode=3, single=1) == dict.fromkeys(
        ("prefill", "decode", "single"), "c"
    )


@pytest.mark.parametrize(
    ("cliques", "sizes"),
    [({"a": 4, "b": 3}, {"p": 3, "d": 2, "e": 2}), ({"a": 3, "b": 3}, {"p": 2, "d": 2}), ({"a": 3}, {"p": 2, "d": 2})],
)
def test_a_set_that_fits_no_clique_is_placed_as_with_the_row_off(cliques, sizes):
    assert Serving(**cliques).start(**sizes) == Serving((), **cliques).start(**sizes) != {}


def test_a_late_group_goes_elsewhere_whole_and_the_set_is_reported_as_split():
    serving = Serving(a=3, b=2)
    assert serving.start(prefill=2) | serving.start(decode=2) == {"prefill": "a", "decode": "b"}
    for name, subject in serving.pods.items():
        subject["spec"]["nodeName"] = f"{subject['spec']['nodeSelector'][CLIQUE]}-{name[-1]}"
        serving.put(subject)
    verdict = judge(GangId.named(NAMESPACE, "llmd/kiln"), serving.world.fabric, {}, Inquiry(START + 1000))
    assert "GangSplit" in [each.code for each in verdict.findings]


def test_a_required_set_is_held_and_never_split():
    assert Serving(a=3, b=3).start(REQUIRED, prefill=2, decode=2) == {}
    serving = Serving(a=3, b=2)
    assert serving.start(REQUIRED, prefill=2) | serving.start(REQUIRED, decode=2) == {"prefill": "a"}
