"""`buslens demo`."""

import contextlib
import secrets
import signal
import time

import click

from ..bus.stores import store_at
from ..demo import store_url
from ..demo.faults import FAULTS, SPEECH_OUTAGE
from ..demo.keeper import temporary_service

SWITCH = click.Choice(list(FAULTS), case_sensitive=False)


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), help="By default 8000, or a free port if that is busy."
)
@click.option(
    "--bus", metavar="URL", help="Run on this PostgreSQL or Redis server, apart from its other data."
)
@click.option("--on", type=SWITCH, multiple=True, help="Start with this switch on.")
@click.option("--off", type=SWITCH, multiple=True, help="Start with this switch off.")
def demo(port: int | None, bus: str | None, on: tuple[str, ...], off: tuple[str, ...]) -> None:
    """Run a sample podcast service, with its workers and the dashboard."""
    if both := set(on) & set(off):
        raise click.UsageError(f"{min(both)} cannot start both on and off.")
    token = secrets.token_urlsafe(18)

    def announce(url: str) -> None:
        click.echo("A podcast service is running on Buslens. Open its dashboard:\n")
        click.secho(f"    {url}?token={token}\n", bold=True)
        if SPEECH_OUTAGE.is_on():
            click.echo("Its European speech provider is down, so transcripts are failing.")
            click.echo("Read a dead letter, switch the outage off, and press Retry.")
        if bus is not None:
            click.echo(f"Its store is {store_at(store_url(), time.time).location}")
        click.echo("Ctrl-C stops everything and removes the data.")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    switches = dict.fromkeys(on, True) | dict.fromkeys(off, False)
    with temporary_service(switches, bus), contextlib.suppress(KeyboardInterrupt):
        # The application opens its files as it is imported, so their folder must exist first.
        from ..demo.hosting import host

        host(port, token, announce)
