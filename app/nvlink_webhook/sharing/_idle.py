"""What the reports say of the idle GPUs behind shared channels, and of what would free them."""

import itertools
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._needs import together
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.fabric._usage import NodeUse, stranded_in_a_share
from nvlink_webhook.model import domains
from nvlink_webhook.model._findings import Finding
from nvlink_webhook.model.codes import Code
from nvlink_webhook.sharing._shares import Sitter

_MOST_MOVED = 20
"""The most Pods that one command replaces."""

_Node = tuple[NodeUse, list[PodRecord]]


def idle_gpus(fabric: Fabric, namespace: str, nodes: Iterable[NodeUse], cluster: Sequence[str]) -> Iterator[Finding]:
    """For each domain, its shares' stranded GPUs, and the nodes that it could give back."""
    by_domain: defaultdict[str, list[_Node]] = defaultdict(list)
    for use in nodes:
        holder = fabric.devices.channel_holder(use.name) if use.stranded or use.domain_only else None
        if holder and holder[0] == namespace and (domain := domains.for_share(holder[1])):
            by_domain[domain.name].append((use, list(fabric.sharers.of(*holder))))
    for name, used in sorted(by_domain.items()):
        subject = f"ComputeDomain/{namespace}/{name}"
        if stranded := sum(use.stranded for use, _ in used):
            yield stranded_in_a_share("Pods that share", stranded).about(subject)
        open_nodes = [each for each in used if each[0].domain_only]
        if vacated := _to_vacate(fabric, open_nodes):
            message = (
                f"{sum(use.domain_only for use, _ in open_nodes)} idle GPUs on {len(open_nodes)} nodes are closed to "
                f"every other domain, and its Pods could give back {len(vacated)} of those nodes"
            )
            moved = [pod.name for pods in vacated[: _first_few(vacated)] for pod in pods]
            remedy = "delete the Pods on its emptiest nodes, whose replacements fill the others, and then look again"
            command = shlex.join(("kubectl", "delete", "pod", *moved, "-n", namespace, *cluster))
            yield Finding("warning", Code.GPUS_FOR_ONE_DOMAIN, subject, message, remedy).with_command(command)


def _to_vacate(fabric: Fabric, nodes: list[_Node]) -> list[list[PodRecord]]:
    """The Pods of each node that could be emptied into the fuller ones. The emptiest node is first."""
    # Of equally full shares, seating takes the first by name. So those are kept, and no replacement goes to another.
    nodes = sorted(nodes, key=lambda each: (each[0].domain_only, fabric.devices.channel_holder(each[0].name)))
    spare = {use.name: use.domain_only for use, _ in nodes}  # of the nodes that could still take a Pod
    gets: dict[str, list[PodRecord]] = {}

    def takes(node: str, pods: list[PodRecord]) -> bool:
        pods, host = [*gets.get(node, ()), *pods], fabric.hosts[node]
        return (
            sum(pod.gpus for pod in pods) <= spare[node]
            and Sitter.of(pods[-1]).afresh().may_use(host)
            and fabric.resources.holds(host, together([pod.needs for pod in pods]))
        )

    vacated = []
    for use, pods in reversed(nodes):
        spare.pop(use.name, None)
        if use.name in gets or not all(map(_moves_freely, pods)):
            continue
        moves: dict[str, list[PodRecord]] = {}
        for pod in sorted(pods, key=lambda pod: -pod.gpus):
            if (to := next((node for node in spare if takes(node, [*moves.get(node, ()), pod])), None)) is None:
                break
            moves.setdefault(to, []).append(pod)
        else:
            vacated.append(pods)
            for node, moved in moves.items():
                gets.setdefault(node, []).extend(moved)
                if sum(pod.gpus for pod in gets[node]) == spare[node]:
                    del spare[node]
    return vacated


def _moves_freely(pod: PodRecord) -> bool:
    return bool(pod.sharing and pod.sharing.is_replaceable and pod.node and not (pod.gang or pod.terminating))


def _first_few(vacated: list[list[PodRecord]]) -> int:
    return max(1, sum(total <= _MOST_MOVED for total in itertools.accumulate(map(len, vacated))))
