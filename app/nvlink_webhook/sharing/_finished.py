"""A finished Pod that still names a share in use.

kube-controller-manager takes such a Pod out of the claim's `reservedFor` and puts it back, without end, until the Pod
is deleted (kubernetes/kubernetes issue 141274). That uses up the requests with which it makes every other claim.
"""

import shlex
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.model import domains
from nvlink_webhook.model._events import Subject
from nvlink_webhook.model._findings import Finding, warning
from nvlink_webhook.model._text import some
from nvlink_webhook.model.codes import Code
from nvlink_webhook.model.pod import Pod

_MOST_NAMED = 12
"""The most Pods in one command, so that it fits in an Event."""


class FinishedSharer(NamedTuple):
    name: str
    share: str
    addressee: Subject
    """Its controller, or else the Pod itself."""


def finished_sharer(pod: Pod) -> FinishedSharer | None:
    metadata, share = pod.metadata, domains.share_of(pod)
    if not (share and pod.finished and pod.spec.node_name) or metadata.deletion_timestamp:
        return None
    owner = metadata.controller
    about = Subject(owner.api_version, owner.kind, owner.name, owner.uid) if owner else Subject.pod(metadata)
    return FinishedSharer(metadata.name, share, about)


def in_live_shares(fabric: Fabric, namespace: str, pods: Iterable[FinishedSharer]) -> dict[Subject, list[str]]:
    """By addressee, the names of those Pods whose claims are being rewritten."""
    found: dict[Subject, list[str]] = {}
    for pod in pods:
        if any(other.node for other in fabric.sharers.of(namespace, pod.share)):
            found.setdefault(pod.addressee, []).append(pod.name)
    return found


def finding_on(namespace: str, pods: Sequence[str], cluster: Sequence[str] = ()) -> Finding:
    names = sorted(pods)
    message = (
        f"{len(names)} finished Pod(s) ({some(names, 2)}) still name a share that others use, so "
        "kube-controller-manager rewrites its claim without end, which delays every new claim in the cluster"
    )
    remedy = f"save any logs that you need, and delete {'the first of them' if names[_MOST_NAMED:] else 'them'}"
    command = ("kubectl", "delete", "pod", *names[:_MOST_NAMED], "-n", namespace, *cluster)
    return warning(Code.FINISHED_SHARER, message, remedy).with_command(shlex.join(command))
