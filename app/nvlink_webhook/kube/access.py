"""Chooses between a kubeconfig and the Pod's service account as kubectl does, and gathers what a request needs."""

import os
from dataclasses import dataclass
from pathlib import Path

from nvlink_webhook.errors import Error
from nvlink_webhook.kube.credentials import Credentials, credentials_for
from nvlink_webhook.kube.kubeconfig import Cluster, Target, User, find_target, search_path
from nvlink_webhook.kube.proxies import proxy_for

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True, repr=False)
class Access:
    """All that a request needs to reach a cluster."""

    target: Target
    namespace: str
    proxy: str | None
    credentials: Credentials

    @property
    def server(self) -> str:
        return self.target.cluster.server.rstrip("/")


async def find_access(kubeconfig: Path | None, context: str | None) -> Access:
    """Find the cluster, and the credentials for it.

    The Pod's service account is used only if no kubeconfig is named, and the usual ones have no current context.
    """
    paths = search_path(kubeconfig)
    source = f"kubeconfig {os.pathsep.join(map(str, paths))}"
    try:
        if kubeconfig and not any(map(Path.exists, paths)):
            raise Error("there is no such file")
        target = find_target(paths, context)
        if target is None and not kubeconfig and _in_a_pod():
            source, target = "the Pod's service account", _service_account()
        if target is None:
            raise Error("no current-context is set" if any(map(Path.exists, paths)) else "there is no such file")
        proxy = proxy_for(target.cluster.server, target.cluster.proxy_url, os.environ)
        credentials = await credentials_for(target.cluster, target.user)
        return Access(target, target.namespace or _implied_namespace(), proxy, credentials)
    except OSError as error:
        cause = f"cannot read {error.filename}: {error.strerror}"
    except Error as error:
        cause = str(error)
    raise Error(f"cannot use {source}: {cause} (see --kubeconfig and --context)")


def own_namespace() -> str | None:
    """The namespace of the Pod that we run in."""
    file = SERVICE_ACCOUNT / "namespace"
    return file.read_text().strip() if file.exists() else None


def _in_a_pod() -> bool:
    has_address = os.environ.get("KUBERNETES_SERVICE_HOST") and os.environ.get("KUBERNETES_SERVICE_PORT")
    return bool(has_address) and (SERVICE_ACCOUNT / "token").is_file()


def _service_account() -> Target:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = Cluster(server=server, certificate_authority=str(SERVICE_ACCOUNT / "ca.crt"))
    return Target(context=None, cluster=cluster, user=User(token_file=str(SERVICE_ACCOUNT / "token")), namespace="")


def _implied_namespace() -> str:
    """The namespace for a context that names none.

    In a Pod, kubectl takes the Pod's namespace for any such context, even one for another cluster.
    """
    if not _in_a_pod():
        return "default"
    return os.environ.get("POD_NAMESPACE") or own_namespace() or "default"
