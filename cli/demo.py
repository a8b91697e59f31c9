"""`buslens demo`."""

import contextlib
import secrets
import signal

import click

from ..demo.keeper import temporary_service


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), help="By default 8000, or a free port if that is busy."
)
def demo(port: int | None) -> None:
    """Run a sample podcast service, with its workers and the dashboard."""
    token = secrets.token_urlsafe(18)

    def announce(url: str) -> None:
        click.echo("A podcast service is running on Buslens. Open its dashboard:\n")
        click.secho(f"    {url}?token={token}\n", bold=True)
        click.echo("Its European speech provider is down, so transcripts are failing. Read a dead letter,")
        click.echo("switch the outage off, and press Retry. Ctrl-C stops everything and removes the data.")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with temporary_service(), contextlib.suppress(KeyboardInterrupt):
        from ..demo.hosting import host

        host(port, token, announce)
