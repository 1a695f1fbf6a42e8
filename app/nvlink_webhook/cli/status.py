"""`nvlink-webhook status`."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Annotated

import click
from rich.text import Text

from nvlink_webhook.cli._additions import ADDITIONS
from nvlink_webhook.cli._reporting import ScopeSettings, installed
from nvlink_webhook.cli.options import Short, options
from nvlink_webhook.cli.output import OutputSettings, Printer, print_json
from nvlink_webhook.cli.settings import ClusterSettings, Name, PolicySettings, SettleSettings
from nvlink_webhook.errors import Error
from nvlink_webhook.fabric._usage import NodeUse
from nvlink_webhook.inspection._judging import read_judging
from nvlink_webhook.inspection._snapshot import read_cluster, read_for, read_owners
from nvlink_webhook.inspection.status._report import NamespaceStatus, Status, status_report
from nvlink_webhook.inspection.status.gangs import GangStatus
from nvlink_webhook.inspection.status.restarts import Difference
from nvlink_webhook.kube._api import Api
from nvlink_webhook.kube.transport import Transport
from nvlink_webhook.model import names
from nvlink_webhook.model._text import printable, some
from nvlink_webhook.model.codes import Code
from nvlink_webhook.runtime import logs

_NODES_PER_LINE = 4
_LONGEST_BAR = 16
_USUAL_TAINTS = (names.WHOLE_GPU, "kubernetes.io/arch")
"""The clouds put these on every GB200 node, so the map leaves them out."""
_FLAGS = {True: "true", False: "false", None: "not set"}
_DIFFERENCES = {
    Difference.HAS_CHANNEL: "still claiming a channel",
    Difference.HAS_AFFINITY: "still kept to NVLink nodes",
    Difference.LACKS_CHANNEL: "without a channel",
    Difference.LACKS_AFFINITY: "without NVLink affinity",
}


class StatusSettings(ScopeSettings, SettleSettings, PolicySettings, ClusterSettings, OutputSettings):
    namespace: Annotated[Name | None, Short("-n")] = None
    """Namespace to show. Defaults to the kubeconfig's."""
    all_namespaces: Annotated[bool, Short("-A")] = False
    """Show each namespace that is enrolled, or has a config or a domain."""


@click.command()
@options(StatusSettings)
def status(settings: StatusSettings) -> None:
    """Show flags, domains, gangs, Pods to restart, and stranded GPUs.

    The policy options default to those of the installed webhook.

    \b
    Examples:
      nvlink-webhook status -n inference
      nvlink-webhook status -A -o json
    """
    logs.configure("warning", "auto")  # stdout is for the report alone
    (print_json if settings.output == "json" else _print)(asyncio.run(_read(settings)))


async def _read(settings: StatusSettings) -> Status:
    async with Transport(settings.kubeconfig, settings.context) as transport:
        api = Api(transport)
        only = None if settings.all_namespaces else settings.namespace or transport.default_namespace
        snapshot = await (read_for(api, only) if only else read_cluster(api))
        if only and only not in snapshot.namespaces:
            raise Error(f"namespace {only} does not exist")
        await read_owners(api, snapshot, only)
        installations, policy_in = await installed(api, settings)
        settle = settings.settle_over(installations.serving(only or "").options("reconcile"))
        judging = await read_judging(api, snapshot, only, policy_in, settle, ADDITIONS)
        judging = await judging.with_answers(api, only)
    return status_report(snapshot, only, installations, policy_in, transport.options, judging, ADDITIONS)


def _print(report: Status) -> None:
    printer = Printer()
    invalid = {each.subject for each in report.findings if each.code == Code.INVALID_CONFIG}
    rows = [
        (
            each.name,
            "yes" if each.enrolled else "no",
            _flag(each, invalid=f"Namespace/{each.name}" in invalid),
            f"MiniService {each.source}" if each.source_kind == "MiniService" else each.source,
        )
        for each in report.namespaces
    ]
    printer.table(("NAMESPACE", "ENROLLED", names.OPT_OUT_FLAG, "FROM"), rows)
    if domains := [
        (home.name, each.name, each.state, each.driver_status, some(each.pods, 2))
        for home in report.namespaces
        for each in home.domains
    ]:
        printer.section()
        printer.table(("NAMESPACE", "DOMAIN", "STATE", "DRIVER", "PODS"), domains, "STATE")
    if gangs := [row for home in report.namespaces for gang in home.gangs for row in _gang_rows(home.name, gang)]:
        printer.section()
        printer.table(("NAMESPACE", "GANG", "BOUND", "WAITING", "CLIQUES", "HEALTH"), gangs, "HEALTH")
    if outdated := [each for home in report.namespaces for each in home.outdated]:
        printer.section("Pods that predate a change of the flag")
        for each in outdated:
            printer.line(f"{some(each.pods, 2)}: {_DIFFERENCES[each.difference]}")
            printer.line(f"  {each.command}")
    if idle := [
        (each.name, each.stranded_gpus, each.domain_only_gpus)
        for each in report.namespaces
        if each.stranded_gpus or each.domain_only_gpus
    ]:
        printer.section("Idle GPUs behind held channels")
        printer.table(("NAMESPACE", "STRANDED", "FOR ONE DOMAIN ONLY"), idle)
    if report.stranded:
        printer.section(f"{sum(each.gpus for each in report.stranded)} stranded GPU(s)")
        printer.table(("HOLDER", "NODE", "IDLE"), [(each.holder, each.node, each.gpus) for each in report.stranded])
    if shared := [
        (node.name, f"{node.used} of {node.gpus}", some([*node.sharers], 4)) for node in report.nodes if node.sharers
    ]:
        printer.section("Shared channels")
        printer.table(("NODE", "GPUS", "SHARERS"), shared)
    if report.nodes:
        _print_map(printer, report.nodes)
    printer.findings(report.findings)


def _flag(namespace: NamespaceStatus, *, invalid: bool) -> str:
    flag = "invalid" if invalid else _FLAGS[namespace.flag]
    return f"{flag} (may be wrong)" if namespace.flag_uncertain else flag


def _gang_rows(namespace: str, gang: GangStatus) -> Iterator[tuple[object, ...]]:
    yield namespace, gang.name, gang.bound, gang.waiting, _spread(gang.cliques), gang.health
    for each in gang.segments:
        yield (
            namespace,
            f"{gang.name} segment {each.name}",
            each.bound,
            each.waiting,
            _spread(each.cliques),
            each.health,
        )


def _spread(cliques: dict[str, int]) -> str:
    return some([f"{count} in {clique}" for clique, count in cliques.items()], 4)


def _print_map(printer: Printer, nodes: list[NodeUse]) -> None:
    printer.section()
    width = max(len(node.name) for node in nodes)
    note_width = max(len(_note(node)) for node in nodes)
    for clique, group in itertools.groupby(nodes, lambda node: node.clique):
        members = list(group)
        used, total, stranded, domain_only = (
            sum(getattr(node, field) for node in members) for field in ("used", "gpus", "stranded", "domain_only")
        )
        idle = f"{stranded} stranded" + (f", {domain_only} for one domain only" if domain_only else "")
        printer.line(
            f"{f'Clique {clique}' if clique else 'No clique'}: {used} of {total} GPUs in use, {idle}",
            "bold",
        )
        for start in range(0, len(members), _NODES_PER_LINE):
            line = Text()
            for node in members[start : start + _NODES_PER_LINE]:
                line.append(_cell(node, width)).append(_note(node).ljust(note_width), "yellow")
            line.rstrip()
            printer.line(line)
        if clique:
            printer.line(
                f"  Free whole nodes: {sum(node.is_free for node in members)} of {len(members)}{_but(members)}"
            )
    printer.line("  # in use   x stranded   . free   * channel held   + channel shared   ! no channel", "dim")
    if any(node.domain_only for node in nodes):
        printer.line("  o free for the domain that shares the channel, and for no other", "dim")


def _but(nodes: list[NodeUse]) -> str:
    """Which of a clique's free nodes not every gang can have."""
    free = [node for node in nodes if node.is_free]
    states = Counter(f"promised to {node.promised_to}" for node in free if node.promised_to)
    states.update(f"tainted {some(taints, 2)}" for node in free if (taints := _unusual_taints(node)))
    return f", of which {some([f'{count} {state}' for state, count in states.items()], 4)}" if states else ""


def _unusual_taints(node: NodeUse) -> list[str]:
    return [key for key in node.taints if key not in _USUAL_TAINTS]


def _note(node: NodeUse) -> str:
    known = {"cordoned": node.cordoned, "not ready": not node.ready, "GPU tainted": node.tainted_gpus}
    known |= {
        "stuck label": node.stuck_label,
        "tainted": bool(_unusual_taints(node)),
        "promised": bool(node.promised_to),
    }
    states = [state for state, applies in known.items() if applies]
    return f" {', '.join(states)}" if states else ""


def _cell(node: NodeUse, width: int) -> Text:
    used = min(node.used, node.gpus)
    free = node.gpus - used - node.stranded - node.domain_only
    many = node.gpus > _LONGEST_BAR  # MIG slices or shared GPUs: print counts instead of a mark for each
    bar = []
    idle = (("x", "bold red", node.stranded), ("o", "yellow", node.domain_only), (".", "dim", free))
    for mark, style, count in (("#", "green", used), *idle):
        if count:
            bar.append(Text(f"{count}{mark}" if many else mark * count, style))
    if node.sharers:
        channel = "+"
    elif node.channel_holder:
        channel = "*"
    elif node.has_channel:
        channel = " "
    else:
        channel = "!"
    return Text.assemble(f"  {printable(node.name):<{width}} [", *bar, f"]{channel}")
