"""Where the control plane's programs come from."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd", "kubernetes-helm"]
PROGRAMS = ["etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl", "helm"]
HINT = f"install micromamba, or set CONTROL_PLANE_BIN to a folder with {', '.join(PROGRAMS)}"


class Unavailable(Exception):
    pass


@functools.cache
def _folder():
    if named := os.environ.get("CONTROL_PLANE_BIN"):
        return Path(named).resolve(), f"it is not in CONTROL_PLANE_BIN={named}"
    prefix = ROOT / ".tools"
    if not all((prefix / "bin" / program).exists() for program in PROGRAMS):
        if not shutil.which("micromamba"):
            return prefix / "bin", HINT
        shutil.rmtree(prefix, ignore_errors=True)
        create = ["micromamba", "create", "-y", "-q", "-p", prefix, "--override-channels", "-c", "conda-forge"]
        result = subprocess.run([*create, *PACKAGES], capture_output=True, text=True, timeout=900)
        return prefix / "bin", f"micromamba could not install it ({result.stderr.strip()[-300:]}); {HINT}"
    return prefix / "bin", HINT


def program(name):
    folder, why_not = _folder()
    # Folders made for envtest hold no helm, so the clients may also come from PATH.
    found = shutil.which(name, path=folder) or (name in ("helm", "kubectl") and shutil.which(name))
    if not found:
        raise Unavailable(f"no {name}: {why_not}")
    return found
