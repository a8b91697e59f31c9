"""`buslens messages`."""

import time

import click

from ..operations.documents import to_json
from ..operations.sources import require_answer
from .listing import message_listing
from .options import json_option, location_options, opened, paging_options
from .output import note, warn, write, write_json


# A negated term starts with a dash, so this command has no short options, not even -h.
@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("query", nargs=-1)
@paging_options
@location_options
@json_option
@click.pass_context
def messages(
    context: click.Context,
    query: tuple[str, ...],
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
    if "-h" in query:
        click.echo(context.get_help())
        return
    if option := next((term for term in query if term.startswith("--")), None):
        raise click.NoSuchOption(option)
    with opened(bus, traces, needs="traces") as operations:
        found = require_answer(operations.messages(" ".join(query), cursor, limit))
    warn(found.missing)
    if as_json:
        write_json(to_json(found))
    elif found.items:
        write(message_listing(found.items, time.time()))
        if found.next:
            note(f"There are more: add --cursor {found.next}")
    else:
        note("No messages match." if query else "No messages are recorded yet.")
