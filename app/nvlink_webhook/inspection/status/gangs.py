"""The statuses and findings of one namespace's gangs, and the faults of its Pods that are in no gang."""

from collections.abc import Iterator, Set

from nvlink_webhook.fabric._gangs import Gang
from nvlink_webhook.fabric._verdict import Health
from nvlink_webhook.inspection._judging import Judging, gang_findings
from nvlink_webhook.inspection._snapshot import NamespaceContents
from nvlink_webhook.inspection.status.restarts import owner_of
from nvlink_webhook.model._findings import Finding
from nvlink_webhook.model.results import Result


class GangStatus(Result, frozen=True):
    name: str
    health: Health
    bound: int
    waiting: int
    cliques: dict[str, int]
    """How many bound Pods each clique has."""
    idle_gpus: int


def gangs_in(
    namespace: str, contents: NamespaceContents, judging: Judging, owed: Set[str]
) -> tuple[list[GangStatus], list[Finding]]:
    """The statuses of the namespace's gangs, and the findings for its gangs and other Pods.

    A gang of one Pod is listed only if something is wrong with it, or if more Pods are to come.
    """
    members = (judging.fabric.member(namespace, pod.metadata.name) for pod in contents.pods)
    rows, findings = [], []
    for key in sorted({member.gang for member in members if member and member.gang}):
        if (verdict := judging.verdict(key, owed)) is None:
            continue
        size = Gang(judging.fabric.gangs[key].values(), judging.fabric, judging.sizes).size
        if verdict.findings or (size or verdict.bound + verdict.waiting) > 1:
            rows.append(
                GangStatus(key.name, verdict.health, verdict.bound, verdict.waiting, verdict.cliques, verdict.idle_gpus)
            )
        findings += gang_findings(key, verdict.findings)
    return rows, [*findings, *_faults_outside_gangs(namespace, contents, judging, owed)]


def _faults_outside_gangs(
    namespace: str, contents: NamespaceContents, judging: Judging, owed: Set[str]
) -> Iterator[Finding]:
    """The faults of the Pods that are in no gang, each once for each owner."""
    said = set()
    for pod in contents.pods:
        member = judging.fabric.member(namespace, pod.metadata.name)
        if member is None or member.gang or member.terminating:
            continue
        for notice in judging.faults_alone(member, owed):
            if (key := (notice.code, owner_of(pod))) not in said:
                said.add(key)
                yield notice.about(f"{namespace}/{owner_of(pod)}", "error")
