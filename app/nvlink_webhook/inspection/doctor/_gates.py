"""What the Pods behind our scheduling gate wait for, and whether anyone will release them."""

import shlex
from collections import defaultdict
from collections.abc import Iterator

from nvlink_webhook.inspection._additions import Additions
from nvlink_webhook.inspection._judging import Judging
from nvlink_webhook.inspection.doctor._case import Case
from nvlink_webhook.inspection.installation import Installation, Installations
from nvlink_webhook.model import names
from nvlink_webhook.model._findings import Finding, warning
from nvlink_webhook.model._text import some
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.objects import NamespacedName

_UNGATE = "release the Pods yourself"
_OVERDUE = warning(
    Code.LEFT_GATED,
    "the reconciler has not removed it, although we find nothing left to wait for",
    f"if this lasts, read the reconciler's log; to go on without placement, {_UNGATE}",
)


def half_on(installation: Installation) -> Iterator[Finding]:
    components = installation.components
    off = [each for command, each in components.items() if not _places(installation, command)]
    if 0 < len(off) < len(components):
        effect = "no gang is placed" if off[0].command == "serve" else "the Pods that the webhook gates are not placed"
        message = f"it has placement off, and our other process has it on, so {effect}"
        remedy = "give both the same --placement, as the chart's value `placement` does"
        yield Finding("error", Code.PLACEMENT_HALF_ON, f"Deployment/{off[0].name}", message, remedy)


def left_gated_by(
    installation: Installation, among: Installations, judging: Judging, additions: Additions, *, led: bool | None
) -> Iterator[Finding]:
    """The gated Pods that `installation` should release and does not. `led` is None if its Lease is hidden."""
    overdue = _overdue(judging, additions)
    pods: defaultdict[Finding, list[str]] = defaultdict(list)
    for namespace, name in sorted(judging.fabric.gated):
        if among.serving(namespace).namespace != installation.namespace:
            continue
        if cause := nobody_releases(installation, namespace, led=led):
            pods[cause].append(f"{namespace}/{name}")
        elif (namespace, name) in overdue:
            pods[_OVERDUE].append(f"{namespace}/{name}")
    for cause, waiting in pods.items():
        message = f"{len(waiting)} Pod(s) are behind our gate, and {cause.message}: {some(waiting)}"
        finding = Finding("warning" if cause is _OVERDUE else "error", cause.code, "Pods", message, cause.remedy)
        namespaces = ",".join(dict.fromkeys(each.partition("/")[0] for each in waiting))
        yield finding.with_command(shlex.join((names.PRODUCT, "ungate", "-n", namespaces, *judging.cluster)))


def nobody_releases(installation: Installation, namespace: str, *, led: bool | None) -> Finding | None:
    watched = installation.options("reconcile").get("watch_namespaces")
    if "reconcile" not in installation.components:
        return warning(Code.LEFT_GATED, "no reconciler is installed to remove it", _UNGATE)
    if not _places(installation, "reconcile"):
        return warning(Code.LEFT_GATED, "the reconciler has placement off", _UNGATE)
    if watched and namespace not in watched.split(","):
        return warning(Code.LEFT_GATED, "the reconciler does not watch that namespace", _UNGATE)
    if led is False:
        remedy = f"read the reconciler's log; to go on without placement, {_UNGATE}"
        return warning(Code.LEFT_GATED, "no reconciler holds the Lease", remedy)
    return None


def left_gated(case: Case, cause: Finding) -> Finding:
    finding = case.say(cause.code, f"it is behind our gate {names.PLACEMENT_GATE}, and {cause.message}", cause.remedy)
    return finding.with_command(case.command(names.PRODUCT, "ungate"))


def waits_for(case: Case) -> Finding:
    """What a Pod behind any scheduling gate waits for.

    If it has our gate, the caller has checked that the reconciler works, as far as the user may see.
    """
    member = case.member
    if member.other_gates:
        message = f"it waits for the scheduling gate {some(list(member.other_gates))}"
        if member.gated:
            message += "; we choose its clique after that"
        elif case.channels:
            message += "; we cannot tell whether its owner minds the channel claim"
        return case.say(Code.OTHER_GATE, message, "ask whoever set that gate, such as Kueue")
    if (member.namespace, member.name) in _overdue(case.judging, case.additions):
        return left_gated(case, _OVERDUE)
    findings = {finding.code: finding for finding in case.findings}
    finding = findings.get(Code.GANG_TOO_LARGE) or findings.get(Code.GANG_WAITING)
    if finding is None:
        message = f"it is behind our gate {names.PLACEMENT_GATE}, which the reconciler has yet to remove"
        return case.say(Code.GANG_WAITING, message, "wait; if this lasts, ask an administrator to run `doctor`")
    if finding.command:
        return finding.about(case.subject, "error")
    remedy = finding.remedy
    if case.installations.hidden or not case.snapshot.whole_cluster:
        remedy += "; if this lasts, ask an administrator to check with `doctor` that the reconciler runs"
    return case.say(finding.code, finding.message, remedy)


def _places(installation: Installation, command: str) -> bool:
    return installation.options(command).get("placement") == "clique"


def _overdue(judging: Judging, additions: Additions) -> set[NamespacedName]:
    """The settled Pods that a working reconciler would have released."""
    if not judging.fabric.sees.nodes:
        return set()
    pods = additions.overdue_pods(judging.fabric, judging.sizes, judging.now)
    return {(pod.namespace, pod.name) for pod in pods if judging.has_settled(pod)}
