"""What the nodes take from Debian: a container runtime, an image builder, and the base of our image."""

import platform
import shutil
import sysconfig
from pathlib import Path

from hack.nodes.files import PROGRAMS, SCRATCH, cached, run
from hack.tools import Unavailable

RELEASE = "bookworm"
PACKAGES = ("containerd", "runc", "containernetworking-plugins", "catatonit", "buildah", "debootstrap")
BASE_PACKAGES = ("python3-venv", "python-is-python3")
LIBRARIES = [f"{PROGRAMS}/{each}/{sysconfig.get_config_var('MULTIARCH')}" for each in ("usr/lib", "lib")]
VARIABLES = (
    f"PATH={PROGRAMS}/usr/bin:{PROGRAMS}/usr/sbin:/usr/bin:/usr/sbin:/bin:/sbin",
    f"LD_LIBRARY_PATH={':'.join(LIBRARIES)}",
)
"""The environment in which the unpacked programs find each other and their libraries."""


def check() -> None:
    """Raise Unavailable on another system, whose containerd would need another configuration."""
    if not shutil.which("apt-get") or platform.freedesktop_os_release().get("VERSION_CODENAME") != RELEASE:
        raise Unavailable(f"they use the packages of Debian 12 ({RELEASE}), and this is another system")


def programs() -> Path:
    """A folder with PACKAGES and whatever they need that this machine lacks.

    They are unpacked, because installing containerd would start a service.
    """

    def unpack(folder: Path) -> None:
        archives, lists = SCRATCH / "apt/archives", SCRATCH / "apt/lists"
        for each in (archives, lists):
            (each / "partial").mkdir(parents=True)
        apt = ["apt-get", "-qq", f"-oDir::Cache={archives.parent}", f"-oDir::State::Lists={lists}"]
        run(*apt, "update")
        run(*apt, "install", "--download-only", "--reinstall", "--no-install-recommends", *PACKAGES)
        for package in archives.glob("*.deb"):
            run("dpkg-deb", "--extract", package, folder)

    return cached("programs", repr((RELEASE, PACKAGES)).encode(), unpack)


def base() -> Path:
    """A tar file of a small Debian with Python. It takes the place of the Dockerfile's base, which needs a registry."""

    def bootstrap(folder: Path) -> None:
        root = SCRATCH / "base"
        debootstrap = ["env", *VARIABLES, f"DEBOOTSTRAP_DIR={PROGRAMS}/usr/share/debootstrap", "debootstrap"]
        run(*debootstrap, "--variant=minbase", f"--include={','.join(BASE_PACKAGES)}", RELEASE, root)
        # An unprivileged user could not unpack the devices, and the rest would only make each node's copy larger.
        unwanted = ["dev", "var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/locale", "usr/share/man"]
        excluded = [f"--exclude=./{each}/*" for each in unwanted]
        run("tar", "--create", "--one-file-system", f"--file={folder}/base.tar", *excluded, "-C", root, ".")

    return cached("base", repr((RELEASE, BASE_PACKAGES)).encode(), bootstrap) / "base.tar"
