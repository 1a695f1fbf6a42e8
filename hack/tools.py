"""Finds the programs that the tests run, and installs those of conda-forge into .tools when they are first needed."""

import fcntl
import functools
import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PREFIX = ROOT / ".tools"
KUBERNETES_VERSION = "1.34.3"

SERVERS = {
    "etcd": "etcd",
    "kube-apiserver": f"kubernetes-server={KUBERNETES_VERSION}",
    "kube-scheduler": f"kubernetes-server={KUBERNETES_VERSION}",
    "kube-controller-manager": f"kubernetes-server={KUBERNETES_VERSION}",
}
CLIENTS = {
    "kubectl": f"kubernetes-client={KUBERNETES_VERSION}",
    "helm": "kubernetes-helm",
    "actionlint": "actionlint",
}
PACKAGES = SERVERS | CLIENTS | {"kubelet": f"kubernetes-node={KUBERNETES_VERSION}"}
"""The conda-forge package that holds each program."""
FROM_THE_SYSTEM = {"promtool": "install Prometheus, such as Debian's package prometheus"}
"""The programs that conda-forge lacks, and how to get each."""


class Unavailable(Exception):
    """A program is missing and cannot be installed."""


def program(name: str) -> str:
    """The path of a program. One of conda-forge is in the folder CONTROL_PLANE_BIN if that is set, else in .tools."""
    if name in FROM_THE_SYSTEM:
        if found := shutil.which(name):
            return found
        raise Unavailable(f"no {name} in PATH: {FROM_THE_SYSTEM[name]}")
    if named := os.environ.get("CONTROL_PLANE_BIN"):
        folder, why_not = Path(named).resolve(), f"it is not in CONTROL_PLANE_BIN={named}"
    else:
        folder, why_not = PREFIX / "bin", _install(name)
    found = shutil.which(name, path=folder)
    # Folders made for envtest hold no helm, so the clients may also come from PATH.
    if not found and name in CLIENTS:
        found = shutil.which(name)
    if not found:
        raise Unavailable(f"no {name}: {why_not}")
    return found


@functools.cache
def _install(name: str) -> str:
    """Install the program unless it is there, and return what to tell the user if it is still missing."""
    hint = f"set CONTROL_PLANE_BIN to a folder with {', '.join(PACKAGES)}"
    # Test workers start together. A lock on this file lets one install while the others wait for the whole package.
    with Path(__file__).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (PREFIX / "bin" / name).exists():
            return f"it is not executable; delete {PREFIX}"
        if not shutil.which("micromamba"):
            return f"install micromamba, or {hint}"
        verb = "install"
        if not (PREFIX / "conda-meta").exists():
            verb = "create"
            shutil.rmtree(PREFIX, ignore_errors=True)
        command = ["micromamba", verb, "-y", "-q", "-p", str(PREFIX), "--override-channels", "-c", "conda-forge"]
        result = subprocess.run([*command, PACKAGES[name]], capture_output=True, text=True, timeout=900)
    return f"micromamba could not install it ({result.stderr.strip()[-300:]}); delete {PREFIX} and try again, or {hint}"
