"""`buslens messages`."""

import time

import click

from ..operations.documents import to_json
from ..operations.sources import require_answer
from .listing import message_listing
from .opening import opened
from .options import QUERY_SETTINGS, json_option, location_options, paging_options, query_argument
from .output import note, note_next_page, warn, write, write_json


@click.command(context_settings=QUERY_SETTINGS)
@query_argument
@paging_options
@location_options
@json_option
def messages(
    query: str,
    limit: int,
    cursor: str | None,
    bus: str | None,
    traces: str | None,
    as_json: bool,
) -> None:
    """Search messages, newest first.

    \b
    buslens messages state:dead,retrying -queue:media since:1h
    buslens messages payload.order.id:42
    """
    with opened(bus, traces, needs="traces") as operations:
        found = require_answer(operations.messages(query, cursor, limit))
    warn(found.missing)
    if as_json:
        write_json(to_json(found))
    elif found.items:
        write(message_listing(found.items, time.time()))
        note_next_page(found.next)
    else:
        note("No messages match." if query else "No messages are recorded yet.")
