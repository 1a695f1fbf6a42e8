"""Why one Pod is Pending, or whether one that runs has NVLink."""

from msgspec import Raw
from msgspec.structs import replace

from nvlink_webhook.errors import Error
from nvlink_webhook.fabric._verdict import SHRINK
from nvlink_webhook.inspection._additions import Additions
from nvlink_webhook.inspection._judging import read_judging
from nvlink_webhook.inspection._snapshot import read_for, read_owners, read_pod
from nvlink_webhook.inspection.doctor import _blame as blame
from nvlink_webhook.inspection.doctor import _gates as gates
from nvlink_webhook.inspection.doctor._case import Case
from nvlink_webhook.inspection.doctor.claims import fault_in_claims
from nvlink_webhook.inspection.doctor.kueue import behind_kueues_gate
from nvlink_webhook.inspection.doctor.leader import has_leader
from nvlink_webhook.inspection.doctor.running import running_findings
from nvlink_webhook.inspection.doctor.waiting import why_unbound
from nvlink_webhook.inspection.installation import Installations, find_installations
from nvlink_webhook.inspection.reading import unreadable_object
from nvlink_webhook.inspection.views import ListedEvent, Quota
from nvlink_webhook.kube._api import Api, ignoring
from nvlink_webhook.kube.resources import EVENTS, PODS, QUOTAS, Selection
from nvlink_webhook.model._findings import Finding
from nvlink_webhook.model._timing import SETTLE
from nvlink_webhook.model.codes import Code
from nvlink_webhook.policy.settings import Policy

_LACK_OF_ROOM = (Code.CLIQUE_FULL, Code.CHANNEL_HELD, Code.SHARE_FULL)


async def diagnose_pod(
    api: Api,
    namespace: str,
    name: str,
    policy: Policy,
    additions: Additions,
    installations: Installations | None = None,
    settle: float = SETTLE,
) -> list[Finding]:
    if (raw := await api.get(PODS, Raw, namespace, name)) is None:
        hint = "if its controller cannot create it, run doctor without --pod"
        raise Error(f"Pod {namespace}/{name} does not exist; {hint}")
    try:
        read_pod(raw)
    except Error as error:
        return [replace(unreadable_object(f"{PODS.plural}/{namespace}/{name}", error), severity="error")]
    snapshot = await read_for(api, namespace)
    snapshot.follow_mini_services(lambda _: policy)
    await read_owners(api, snapshot, namespace)
    judging = await read_judging(api, snapshot, None, lambda _: policy, settle, additions)
    judging = await judging.with_answers(api, namespace)
    contents = snapshot.contents[namespace]
    # The Pod may have moved on since we fetched it. The snapshot's copy is the one that agrees with its peers.
    pod = next((each for each in contents.pods if each.metadata.name == name), None)
    if pod and (member := judging.fabric.member(namespace, name)):
        installations = installations or await find_installations(api)
        findings = await _examine(api, Case(pod, member, snapshot, judging, installations, policy, additions))
    else:
        finished = [each for each in contents.finished if each.metadata.name == name]
        findings = [*additions.finished_sharers(judging.fabric, namespace, finished, judging.cluster)] or [
            Finding("info", Code.NOT_WAITING, f"Pod/{namespace}/{name}", "it has finished", "none is needed")
        ]
    findings += snapshot.findings()
    if policy.follow_miniservices:
        findings += snapshot.mini_services.obstacles()
    else:
        findings += snapshot.mini_services.disagreement(namespace, contents.config)
    return findings


async def _examine(api: Api, case: Case) -> list[Finding]:
    pod, member = case.pod, case.member
    if pod.has_started:
        return [fault] if (fault := fault_in_claims(case)) else running_findings(case)
    about_it = Selection(EVENTS, member.namespace, fields=f"involvedObject.uid={member.uid}")
    events = await case.snapshot.read_if_allowed(api, about_it, ListedEvent)
    case.events = sorted(events, key=lambda event: event.metadata.creation_timestamp or "")
    case.quotas = await case.snapshot.read_if_allowed(api, Selection(QUOTAS, member.namespace), Quota)
    first = await _first_obstacle(api, case)
    if not (member.gang and case.verdict):
        return [first]
    if first.code in _LACK_OF_ROOM and any(each.code is Code.GANG_TOO_LARGE for each in case.findings):
        first = replace(first, remedy=SHRINK, command=None)
    # What `judge` says of a held gang presumes a working reconciler, so `first` alone explains a gate.
    return [first, *(each for each in case.findings if each.code not in (first.code, Code.GANG_WAITING))]


async def _first_obstacle(api: Api, case: Case) -> Finding:
    """The first obstacle that the Pod meets: in its claims, its gates, the scheduler, or its start on the node."""
    member = case.member
    if found := (await _left_gated(api, case) if member.gated else None) or fault_in_claims(case):
        return found
    if member.gated or member.other_gates:
        return await behind_kueues_gate(api, case) or gates.waits_for(case)
    return (case.own_fault or blame.bound_pod(case)) if member.node else why_unbound(case)


async def _left_gated(api: Api, case: Case) -> Finding | None:
    if case.installations.hidden:
        return None
    installation, led = case.installations.serving(case.member.namespace), None
    with ignoring(403):
        led = await has_leader(api, installation.namespace)
    cause = gates.nobody_releases(installation, case.member.namespace, led=led)
    return gates.left_gated(case, cause) if cause else None
