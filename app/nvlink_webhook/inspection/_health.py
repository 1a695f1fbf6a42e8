"""The findings on one namespace's gangs and lone Pods, each with a remedy that can be run as it is printed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from nvlink_webhook.fabric._inquiry import Fault
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.fabric._verdict import Verdict, judge, judge_alone
from nvlink_webhook.inspection._judging import Judging, gang_findings
from nvlink_webhook.inspection._kubectl import Kubectl
from nvlink_webhook.inspection._rescoping import will_split
from nvlink_webhook.inspection._snapshot import NamespaceContents
from nvlink_webhook.model._findings import Finding
from nvlink_webhook.model._full_pod import FullPod
from nvlink_webhook.model.codes import Code
from nvlink_webhook.policy._gangs import GangId
from nvlink_webhook.policy.settings import Policy
from nvlink_webhook.workloads.interface import Restart
from nvlink_webhook.workloads.registry import gang_of, restart_of


@dataclass(frozen=True)
class NamespaceHealth:
    """Judges a namespace's workloads for `status` and `doctor`."""

    namespace: str
    contents: NamespaceContents
    judging: Judging
    owed: Set[str] = frozenset()
    """What `owed_a_channel` returns for the namespace."""
    policy: Policy | None = None
    """The options with which a new Pod would be admitted here. None if that is not known, or no webhook is called."""

    @cached_property
    def members(self) -> list[PodRecord]:
        found = (self.judging.fabric.member(self.namespace, name) for name in self._pods)
        return [member for member in found if member]

    @property
    def gangs(self) -> list[GangId]:
        return sorted({member.gang for member in self.members if member.gang})

    def of_gang(self, key: GangId, above_all: PodRecord | None = None) -> tuple[Verdict | None, list[Finding]]:
        """A gang's verdict, and one finding for each code. Where `above_all` has that fault, the finding names it."""
        inquiry = self.judging.inquiry()
        verdict = judge(key, self.judging.fabric, self.judging.sizes, inquiry, self.owed)
        if verdict is None:
            return None, []
        found = []
        for first in verdict.foremost:
            alike = [each for each in verdict.faults if each.finding.code is first.finding.code]
            fault = next((each for each in alike if above_all and each.pod is above_all), first)
            found.append(self._completed(fault, self._to_restart(key, alike)))
        subject = f"Gang/{key}"
        notes = [self._completed(note, self._to_restart(key, [note])).about(subject) for note in inquiry.notes.values()]
        return verdict, [*gang_findings(key, found), *notes, *self.at_risk(key)]

    def of_lone_pods(self, pods: Iterable[PodRecord]) -> list[Finding]:
        """The findings for Pods that are in no gang, each once for each owner."""
        faults: defaultdict[tuple[str, Code], list[Fault]] = defaultdict(list)
        notes: dict[tuple[str, Code], Finding] = {}
        for pod in pods:
            inquiry = self.judging.inquiry()
            for fault in judge_alone(pod, self.judging.fabric, inquiry, self.owed):
                faults[self._restart(pod).owner, fault.finding.code].append(fault)
            notes |= {
                (self._restart(pod).owner, code): self._completed(note, [pod]) for code, note in inquiry.notes.items()
            }
        findings = []
        for (owner, _), alike in faults.items():
            finding = self._completed(alike[0], [each.pod for each in alike if each.pod and each.restart])
            findings.append(finding.about(f"{self.namespace}/{owner}", "error"))
        return findings + [note.about(f"{self.namespace}/{owner}") for (owner, _), note in notes.items()]

    def at_risk(self, key: GangId) -> list[Finding]:
        """The warning, if any, that the gang's next Pod would join another domain than its running ones."""
        return self._will_split(self._staying(key), f"Gang/{key}")

    def others_at_risk(self) -> list[Finding]:
        """The same for small Pods that we take to work alone, but to which an operator's gang rule gives a domain."""
        alike = defaultdict(list)
        for member in self.members:
            if self.policy and member.template and not (member.gang or member.terminating):
                alike[gang_of(self._pods[member.name].metadata, self.policy.gang_labels)].append(member)
        found = (
            self._will_split(pods, f"{self.namespace}/{self._restart(pods[0]).owner}")
            for gang, pods in alike.items()
            if gang
        )
        return [replace(each, remedy=f"if its Pods work together, {each.remedy}") for some in found for each in some]

    def _will_split(self, members: list[PodRecord], subject: str) -> list[Finding]:
        pods = [self._pods[member.name] for member in members if member.gpus]
        finding = will_split(pods, self.contents, self.policy) if self.policy else None
        return [self.with_restart(finding, members).about(subject)] if finding else []

    def with_restart(self, finding: Finding, pods: Iterable[PodRecord]) -> Finding:
        """The finding, with the command that replaces these Pods."""
        restarts = {pod.name: self._restart(pod) for pod in sorted(pods, key=lambda pod: pod.name)}
        kubectl = Kubectl(["-n", self.namespace, *self.judging.cluster])
        return finding.with_command(kubectl.restart_together(restarts))

    @cached_property
    def _pods(self) -> dict[str, FullPod]:
        return {pod.metadata.name: pod for pod in self.contents.pods}

    def _completed(self, fault: Fault, pods: Sequence[PodRecord]) -> Finding:
        return self.with_restart(fault.finding, pods) if fault.restart else fault.completed(self.judging.cluster)

    def _staying(self, key: GangId) -> list[PodRecord]:
        return [member for member in self.judging.fabric.gangs[key].values() if not member.terminating]

    def _to_restart(self, key: GangId, faults: Sequence[Fault]) -> list[PodRecord]:
        """For a fault of the gang, all its Pods. For a fault of some Pods, all those of the same owners."""
        if not all(fault.pod for fault in faults):
            return self._staying(key)
        owners = {self._restart(fault.pod).owner for fault in faults if fault.pod and fault.restart}
        return [member for member in self._staying(key) if self._restart(member).owner in owners]

    def _restart(self, pod: PodRecord) -> Restart:
        return restart_of(self._pods[pod.name].metadata, self.contents.owners)
