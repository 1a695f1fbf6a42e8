"""Runs the tests on real nodes, in a PID and a mount namespace. The arguments go to pytest.

When the first process of a PID namespace ends, the kernel ends all the others, and their mounts and files go with the
mount namespace. So nothing is left behind, however this program ends.
"""

import os
import subprocess
import sys

from hack.nodes import debian, namespaces
from hack.tools import CLIENTS, SERVERS, Unavailable, program

LIMIT_MINUTES = 40
ENCLOSED = ["setpriv", "--pdeathsig=KILL", "unshare", "--pid", "--kill-child", "--mount-proc"]


def check_machine() -> None:
    """Raise Unavailable, with the reason, unless the nodes can run here."""
    namespaces.check(ENCLOSED)
    debian.check()
    for name in [*SERVERS, *CLIENTS.keys() - {"actionlint"}, "kubelet"]:
        program(name)


def main() -> int | str:
    try:
        check_machine()
    except Unavailable as error:
        if os.environ.get("CI", "").lower() == "true":
            return f"CI=true, and the tests on real nodes cannot run: {error}"
        print(f"SKIPPED: the tests on real nodes cannot run: {error}")
        return 0
    command = [*ENCLOSED, sys.executable, "-m", "hack.nodes.enclosed", *sys.argv[1:]]
    try:
        return subprocess.run(command, timeout=LIMIT_MINUTES * 60).returncode
    except subprocess.TimeoutExpired:
        return f"the tests on real nodes were stopped after {LIMIT_MINUTES} minutes"
    except KeyboardInterrupt:
        return "the tests on real nodes were interrupted"


if __name__ == "__main__":
    sys.exit(main())
