"""The shell commands that replace one owner's Pods. Every wait in them has a timeout."""

import json
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from nvlink_webhook.workloads.builtin import POD_NAME_LABEL
from nvlink_webhook.workloads.interface import Method, Replica, Restart

_TO_STOP = "--timeout=10m"
_TO_START = "--timeout=30m"
"""How long to wait for a new Pod. A server may have to load a large model."""
_OLD_LABEL = "nvlink-webhook.io/restarting"
_WORKLOADS = "workloads.kueue.x-k8s.io"


class _Shell(str):
    """A word of our own that the shell is meant to expand. Every other word is quoted."""


_POD = _Shell('"$pod"')


@dataclass(frozen=True)
class Kubectl:
    """Writes kubectl commands for the user to run. It runs none."""

    scope: Sequence[str]
    """kubectl's options for the Pods' namespace and cluster."""

    def restart(self, restarts: Mapping[str, Restart], *, can_roll: bool) -> str:
        """The command that replaces one owner's outdated Pods. `restarts` holds each of them by its name."""
        pods = list(restarts)
        # An MPIJob's launcher may not show the Workload that its workers show.
        restart = max(restarts.values(), key=lambda each: each.method is Method.REQUEUE)
        owner, method = restart.owner, restart.method
        replicas = [each.replica for each in restarts.values() if each.replica]
        if can_roll and method in (Method.ROLLOUT, Method.ROLLOUT_IF_READY):
            return self._run("rollout", "restart", owner)
        if can_roll and method is Method.POD_BY_POD:
            steps = [self._run("delete", "pod", _POD, _TO_STOP), self._run("rollout", "status", owner, _TO_START)]
            return f"({_for_each(pods, steps)})"
        if len(replicas) == len(pods):
            return self._replica_by_replica(replicas)
        if method is Method.SUSPEND:
            return self._stop_and_start(owner, restart.switch, pods, stopped=True)
        if method is Method.REQUEUE:
            command = self._stop_and_start(self._workload(restart), "spec.active", pods, stopped=False)
            return f"{command}  # it gives up its quota, and queues again"
        if owner.startswith("pod/"):
            return f"{self._run('delete', 'pod', *pods, _TO_STOP)}  # it has no owner: create it again yourself"
        # kubectl can mistake a replacement of the same name for the deleted Pod, and wait for ever.
        return self._run("delete", "pod", *pods, "--wait=false")

    def _run(self, *words: str) -> str:
        return " ".join(
            each if isinstance(each, _Shell) else shlex.quote(each) for each in ("kubectl", *words, *self.scope)
        )

    def _stop_and_start(self, target: str, switch: str, pods: list[str], *, stopped: bool) -> str:
        """The command that stops an owner, waits for its Pods to go, and starts it again even if the wait fails.

        It waits for the Pods themselves, since an owner can report that it is suspended before they have been deleted.
        """

        def turn(value: object) -> str:
            for field in reversed(switch.split(".")):
                value = {field: value}
            return self._run("patch", target, "--type=merge", "-p", json.dumps(value, separators=(",", ":")))

        return f"{turn(stopped)} && {self._run('wait', '--for=delete', 'pod', *pods, _TO_STOP)}; {turn(not stopped)}"

    def _workload(self, restart: Restart) -> str:
        if restart.workload:
            return f"{_WORKLOADS}/{restart.workload}"
        find = self._run("get", _WORKLOADS, "-l", restart.workload_selector, "-o", "name")
        return _Shell(f'"$({find})"')

    def _replica_by_replica(self, replicas: Iterable[Replica]) -> str:
        """Delete a leader together with its workers, and go on once their replacements are ready.

        The new leader has the old one's name, so a label on the old one tells them apart.
        """
        leaders_with: defaultdict[int, list[str]] = defaultdict(list)
        for leader, workers in sorted(set(replicas)):
            leaders_with[workers].append(leader)
        new_leader = _Shell(f"""{POD_NAME_LABEL}="$pod",'!{_OLD_LABEL}'""")
        loops = []
        for workers, leaders in leaders_with.items():
            steps = [
                self._run("label", "pod", _POD, f"{_OLD_LABEL}=true", "--overwrite"),
                self._run("delete", "pod", _POD, "--cascade=foreground", "--wait=false"),
                self._run("wait", "--for=create", "pod", "-l", new_leader, _TO_STOP),
            ]
            if workers:
                all_ready = f"--for=jsonpath={{.status.readyReplicas}}={workers}"
                steps.append(self._run("wait", "--for=create", "statefulset", _POD, _TO_START))
                steps.append(self._run("wait", all_ready, "statefulset", _POD, _TO_START))
            steps.append(self._run("wait", "--for=condition=Ready", "pod", _POD, _TO_START))
            loops.append(_for_each(leaders, steps))
        return f"({'; '.join(loops)})"


def _for_each(pods: list[str], steps: list[str]) -> str:
    """A loop that exits at the first failure. It belongs in a subshell, or it would end the user's shell."""
    return f"for pod in {shlex.join(pods)}; do {' && '.join(steps)} || exit; done"
