"""The GPUs that the input's shares will leave idle."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

from nvlink_webhook.fabric._usage import is_closed_to_others, stranded_in_a_share
from nvlink_webhook.inspection._additions import Additions
from nvlink_webhook.inspection.explain._decided import Decided, subject_of
from nvlink_webhook.inspection.explain._sizes import MOST_SEATED, on_usual_racks, pods_in_gang, size_of
from nvlink_webhook.model._findings import Finding
from nvlink_webhook.model.codes import Code
from nvlink_webhook.policy.settings import Policy


def idle_gpus(
    decided: Iterable[Decided], policy_in: Callable[[str], Policy], additions: Additions
) -> Iterator[Finding]:
    """A finding for each gang, and for each domain's other Pods, if they would not fill their nodes."""
    together: defaultdict[tuple[str, object, object], list[Decided]] = defaultdict(list)
    for role in decided:
        if role.shares and not role.workload.hypothetical and pods_in_gang(role):
            together[role.namespace, role.decision.domain, role.place and role.place.gang].append(role)
    for (namespace, *_), roles in together.items():
        if size_of(roles) > MOST_SEATED:
            continue
        policy, used = policy_in(namespace), Counter[tuple[bool, str]]()
        for pod in on_usual_racks(roles, MOST_SEATED, policy, additions):
            if pod.sharing:
                used[is_closed_to_others(pod), pod.sharing.share] += pod.gpus
        idle = Counter[bool]()
        for (is_closed, _), gpus in used.items():
            idle[is_closed] += policy.gpus_per_node - gpus
        if idle[True]:
            yield stranded_in_a_share("its Pods will", idle[True]).about(subject_of(roles))
        if idle[False]:
            message = (
                f"by themselves, its Pods will leave {idle[False]} GPU(s) idle on their nodes, which are closed to "
                "every other domain; a scale-down can leave more"
            )
            remedy = "run more small Pods in that domain; later, `nvlink-webhook status` says what would free them"
            yield Finding("info", Code.GPUS_FOR_ONE_DOMAIN, subject_of(roles), message, remedy)
