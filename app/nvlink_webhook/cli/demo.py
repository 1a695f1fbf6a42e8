"""`nvlink-webhook demo`."""

import base64
import contextlib
import json
import os
import shlex
import signal
import ssl
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import httpx

from nvlink_webhook.cli.options import Settings, options
from nvlink_webhook.cli.output import Printer
from nvlink_webhook.cli.settings import Port
from nvlink_webhook.errors import Error
from nvlink_webhook.inspection.explain.diff import diff
from nvlink_webhook.model import names

DATA = Path(__file__).with_name("demo_data")
SCENES = (
    ("inference", "gpu-pod.json", "A 4-GPU Pod, in a namespace with no config"),
    ("inference", "cpu-pod.json", "A Pod without GPUs, in the same namespace"),
    ("embeddings", "gpu-pod.json", f"The 4-GPU Pod, in a namespace that sets {names.OPT_OUT_FLAG}"),
)


class DemoSettings(Settings):
    keep_running: bool = False
    """Post nothing: keep the server up, and print a curl line for it."""
    port: Port = 0
    """HTTPS port. Defaults to a free one."""
    tls_dir: Path | None = None
    """Where to keep the certificates. Defaults to a temporary directory."""


@click.command()
@options(DemoSettings)
def demo(settings: DemoSettings) -> None:
    """Start a webhook with no cluster, and post recorded reviews to it.

    \b
    Examples:
      nvlink-webhook demo
      nvlink-webhook demo --keep-running --port 8443
    """
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that the server ends with us
    with tempfile.TemporaryDirectory() as scratch:
        tls_dir = (settings.tls_dir or Path(scratch)).resolve()
        with _server(tls_dir, settings.port) as (server, url):
            if settings.keep_running:
                _stay_up(server, url, tls_dir / "ca.crt")
            else:
                _play(url, tls_dir / "ca.crt")


@contextlib.contextmanager
def _server(tls_dir: Path, port: int) -> Iterator[tuple[subprocess.Popen[str], str]]:
    command = [sys.executable, "-m", "nvlink_webhook", "serve", f"--config-dir={DATA / 'config'}"]
    command += [
        f"--tls-dir={tls_dir}",
        f"--port={port}",
        "--health-port=0",
        "--shutdown-delay=0",
        "--log-level=debug",
    ]
    environment = {key: value for key, value in os.environ.items() if not key.startswith(names.ENV_PREFIX)}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = ""
            for line in server.stderr or ():
                if line.startswith("{") and (entry := json.loads(line))["event"] == "serving":
                    yield server, f"https://127.0.0.1:{entry['port']}/mutate"
                    return
            raise Error(f"the server did not start: {line.removeprefix('Error: ').strip()}")
        finally:
            server.terminate()
            server.communicate()


def _stay_up(server: subprocess.Popen[str], url: str, ca: Path) -> None:
    curl = ["curl", "-sS", "--cacert", str(ca), "-H", "Content-Type: application/json"]
    curl += ["--data-binary", f"@{DATA / 'gpu-pod.json'}", url]
    click.echo(f"The webhook is up; Ctrl-C stops it. In another terminal:\n\n{shlex.join(curl)}\n")
    with contextlib.suppress(KeyboardInterrupt):
        for line in server.stderr or ():
            click.echo(line, nl=False, err=True)


def _play(url: str, ca: Path) -> None:
    printer = Printer()
    printer.line(f"A webhook is serving {url} with no cluster.")
    with httpx.Client(verify=ssl.create_default_context(cafile=ca), trust_env=False) as client:
        for namespace, file, title in SCENES:
            review = json.loads((DATA / file).read_text())
            request = review["request"]
            request["namespace"] = request["object"]["metadata"]["namespace"] = namespace
            printer.section(f"{title} ({namespace})")
            _show(
                printer,
                request["object"],
                client.post(url, json=review).raise_for_status().json()["response"],
            )


def _show(printer: Printer, pod: dict[str, Any], response: dict[str, Any]) -> None:
    verdict = "allowed" if response["allowed"] else "denied"
    printer.line(f"  decision: {verdict}, {response['auditAnnotations']['reason']}")
    if "patch" not in response:
        printer.line("  patch:    none")
        return
    patch = json.loads(base64.b64decode(response["patch"]))
    for number, operation in enumerate(patch):
        printer.line(f"  {'' if number else 'patch:':<9} {operation['op']} {operation['path']}")
    printer.diff(diff(pod, patch))
