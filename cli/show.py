"""`buslens show`."""

import click

from ..operations import NotFound
from ..operations.documents import to_json
from .opening import opened
from .options import json_option, location_options
from .output import warn, write, write_json
from .story import story


@click.command()
@click.argument("message_id", metavar="ID")
@click.option("--full", is_flag=True, help="Show every attempt's log and traceback, with library frames.")
@location_options
@json_option
def show(message_id: str, full: bool, bus: str | None, traces: str | None, as_json: bool) -> None:
    """Show one message: its timeline, log, errors and payload."""
    with opened(bus, traces) as operations:
        view = operations.message(message_id)
    if view is None:
        raise NotFound(message_id)
    warn(view.missing)
    if as_json:
        write_json(to_json(view))
    else:
        write(*story(view, full=full))
