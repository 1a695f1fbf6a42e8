"""Runs a kubeconfig's exec plugin. One that fails is an error, so that we never go on anonymously."""

import asyncio
import os
import sys
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

import msgspec
from msgspec import Struct

from nvlink_webhook.errors import Error
from nvlink_webhook.kube.kubeconfig import Cluster, Plugin
from nvlink_webhook.model._text import printable, quoted

_V1, _V1BETA1 = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"


class Credential(Struct, frozen=True, rename="camel"):
    """What an exec plugin gives: a token, or a client certificate and key."""

    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None


class _Answer(Struct, rename="camel"):
    api_version: str
    status: Credential


async def run_plugin(plugin: Plugin, cluster: Cluster) -> Credential:
    """Run the plugin, and return its credential.

    The plugin shares our standard error, as it does kubectl's, because it may ask the user to log in there.
    """
    name = f"the exec plugin {printable(plugin.command)}"
    if plugin.api_version not in (_V1, _V1BETA1):
        raise Error(f"{name} has the apiVersion {quoted(plugin.api_version)}; use {_V1} or {_V1BETA1}")
    interactive = _is_interactive(plugin, name)
    spec: dict[str, object] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster)
    request = msgspec.json.encode({"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec})
    environment = os.environ | {each.name: each.value for each in plugin.env}
    environment["KUBERNETES_EXEC_INFO"] = request.decode()
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command, *plugin.args, env=environment, stdin=None if interactive else DEVNULL, stdout=PIPE
        )
    except OSError as error:
        hint = printable(" ".join(plugin.install_hint.split()))
        raise Error(f"{name} cannot be run: {error.strerror}" + (f". {hint}" if hint else "")) from None
    try:
        output, _ = await process.communicate()
    finally:
        if process.returncode is None:  # we were cancelled
            process.kill()
    if process.returncode:
        raise Error(f"{name} failed with exit status {process.returncode}")
    return _credential(output, plugin, name)


def _is_interactive(plugin: Plugin, name: str) -> bool:
    mode = plugin.interactive_mode or ("IfAvailable" if plugin.api_version == _V1BETA1 else "")
    if mode not in ("Never", "IfAvailable", "Always"):
        raise Error(f"{name} needs an interactiveMode of Never, IfAvailable or Always")
    has_terminal = sys.stdin is not None and sys.stdin.isatty()
    if mode == "Always" and not has_terminal:
        raise Error(f"{name} needs a terminal, and standard input is not one")
    return mode != "Never" and has_terminal


def _cluster_info(cluster: Cluster) -> dict[str, Any]:
    info: dict[str, Any] = msgspec.to_builtins(cluster)
    info.pop("extensions", None)
    if path := info.pop("certificate-authority", None):
        info["certificate-authority-data"] = Path(path).read_bytes()
    info["config"] = next((each.extension for each in cluster.extensions if each.name == _CLUSTER_EXTENSION), None)
    return info


def _credential(output: bytes, plugin: Plugin, name: str) -> Credential:
    try:
        answer = msgspec.json.decode(output, type=_Answer)
    except ValueError as error:  # the message names a field or an offset, and never a value
        raise Error(f"{name} did not print an ExecCredential: {error}") from None
    if answer.api_version != plugin.api_version:
        raise Error(f"{name} answered in {quoted(answer.api_version)}, not in {plugin.api_version}")
    credential = answer.status
    if bool(credential.client_certificate_data) != bool(credential.client_key_data):
        raise Error(f"{name} gave only one of a certificate and its key")
    if not (credential.token or credential.client_certificate_data):
        raise Error(f"{name} gave neither a token nor a certificate")
    return credential
