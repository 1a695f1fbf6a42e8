"""`nvlink-webhook certs`."""

from pathlib import Path

import click

from nvlink_webhook.cli.options import CommaSeparated, Settings, options
from nvlink_webhook.errors import Error
from nvlink_webhook.tls import files


class CertsSettings(Settings):
    tls_dir: Path = Path("certs")
    """Where to write ca.crt, tls.crt and tls.key."""
    hosts: CommaSeparated[str] = ()
    """DNS names and addresses to cover, besides localhost."""
    force: bool = False
    """Replace the files if they exist."""


@click.command()
@options(CertsSettings)
def certs(settings: CertsSettings) -> None:
    """Make a CA and a serving certificate, valid for a year.

    \b
    Examples:
      nvlink-webhook certs
      nvlink-webhook certs --tls-dir tls --hosts nvlink-webhook.nvlink-webhook.svc
    """
    if not files.create_local(settings.tls_dir, settings.hosts, replace=settings.force):
        raise Error(f"{settings.tls_dir} holds a certificate or key already; --force replaces them")
    hosts = ", ".join(dict.fromkeys((*files.LOCAL_HOSTS, *settings.hosts)))
    click.echo(f"Wrote ca.crt, tls.crt and tls.key to {settings.tls_dir}, for {hosts}.")
