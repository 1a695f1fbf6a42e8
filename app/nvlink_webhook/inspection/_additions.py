"""The places at which placement and sharing join the reports. `cli` fills them in."""

from collections.abc import Callable, Iterable, Sequence, Set
from typing import NamedTuple

from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._kept import KeptRoom
from nvlink_webhook.fabric._pods import PodRecord
from nvlink_webhook.fabric._sizes import Sizes
from nvlink_webhook.fabric._usage import NodeUse
from nvlink_webhook.model._findings import Finding
from nvlink_webhook.model._full_pod import FullPod
from nvlink_webhook.model.scheduling import Node
from nvlink_webhook.policy._decision import Decision
from nvlink_webhook.policy._gangs import GangId
from nvlink_webhook.policy.settings import Policy


class Additions(NamedTuple):
    """The questions that a report cannot answer from the core alone."""

    overdue_pods: Callable[[Fabric, Sizes, float], list[PodRecord]]
    """The gated Pods that a working reconciler would have released by this time."""
    gangs_being_placed: Callable[[Fabric, float], set[GangId]]
    """The gangs whose sizes `kept_room` needs."""
    kept_room: Callable[[Fabric, Sizes, float], KeptRoom]
    """The room that a working reconciler keeps at this time."""
    foresee_seat: Callable[[Decision, FullPod, Policy, Set[str]], Decision]
    """The decision for a small Pod that is yet to be made, given its volume claims that many nodes can mount."""
    recall_seat: Callable[[Decision, FullPod, Policy], Decision]
    """The decision for a small Pod that exists."""
    seat_in_turn: Callable[[Fabric, Sequence[PodRecord], Policy], list[PodRecord]]
    """Small Pods with the seats that they would get in this order."""
    kept_by_its_share: Callable[[Fabric, PodRecord, float], Finding | None]
    """Why its seat keeps a Pod waiting at this time, if it does."""
    finished_sharers: Callable[[Fabric, str, Sequence[FullPod], Sequence[str]], Iterable[Finding]]
    """The trouble that these finished Pods of a namespace cause, given the options that name the cluster."""
    idle_gpus: Callable[[Fabric, str, Iterable[NodeUse], Sequence[str]], Iterable[Finding]]
    """What would free the idle GPUs that a namespace's shares hold on these nodes."""
    unfit_kubelets: Callable[[Iterable[Node]], Iterable[Finding]]
    """The warning, if any, that sharing is not safe on these nodes."""
