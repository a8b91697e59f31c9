"""`buslens dashboard`."""

import os
import secrets
from contextlib import closing

import click

from ..bus import Bus
from ..collector import Collector
from ..dashboard import Alerts, Dashboard
from ..dashboard.serving import serve
from .escaping import printable
from .opening import absent_files
from .options import DURATION, location_options


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes a free one."
)
@click.option(
    "--base-path", default="", metavar="PATH", help="The prefix that browsers see, such as /ops/bus."
)
@click.option("--read-only", is_flag=True, help="Refuse every change.")
@click.option(
    "--late-after",
    type=DURATION,
    default="5m",
    show_default=True,
    help="The wait at which a queue needs attention.",
)
@click.option("--public-url", metavar="URL", help="The dashboard's address, for links in alerts.")
@location_options
def dashboard(
    host: str,
    port: int,
    base_path: str,
    read_only: bool,
    late_after: float,
    public_url: str | None,
    bus: str | None,
    traces: str | None,
) -> None:
    """Serve the dashboard and the JSON API.

    The token is $BUSLENS_TOKEN. Without it, a new one is made and printed in the link.
    Alerts are posted to $BUSLENS_ALERT_WEBHOOK, if it is set.
    Remote collectors deliver with $BUSLENS_INGEST_TOKEN.
    """
    given = os.environ.get("BUSLENS_TOKEN", "").strip()
    token = given or secrets.token_urlsafe(24)
    webhook = os.environ.get("BUSLENS_ALERT_WEBHOOK", "").strip()
    alerts = Alerts(webhook, public_url=public_url) if webhook else None
    with closing(Bus(bus)) as served, closing(Collector(traces)) as collector:
        absent = absent_files(served.store, collector.location)

        def announce(url: str) -> None:
            # A lasting token stays out of the output, which is often kept as a log.
            link = f"{url} (sign in with $BUSLENS_TOKEN)" if given else f"{url}?token={token}"
            for name, location in (("store", served.store.location), ("traces", collector.location)):
                remark = " (new: nothing has written to it yet)" if name in absent else ""
                click.echo(printable(f"{name.capitalize():<10} {location}{remark}"))
            click.echo(f"{'Dashboard':<10} {link}")

        app = Dashboard(
            served,
            collector,
            auth=token,
            read_only=read_only,
            base_path=base_path,
            alerts=alerts,
            late_after=late_after,
            ingest_token=os.environ.get("BUSLENS_INGEST_TOKEN"),
        )
        with closing(app):
            serve(app, host=host, port=port, on_ready=announce)
