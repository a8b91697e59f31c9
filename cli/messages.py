"""`buslens messages`."""

import time

import click
from rich.table import Table
from rich.text import Text

from ..bus.quantities import format_duration
from ..collector.model import Summary
from ..operations.documents import to_json
from ..operations.sources import require_answer
from ..operations.wording import short_name
from .options import json_option, location_options, opened, paging_options
from .output import (
    ago,
    error_line,
    figures,
    line,
    note,
    state_label,
    table,
    warn,
    whole,
    write,
    write_json,
)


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
        write(summary_table(found.items, time.time()))
        if found.next:
            note(f"There are more: add --cursor {found.next}")
    else:
        note("No messages match." if query else "No messages are recorded yet.")


def summary_table(summaries: list[Summary], now: float) -> Table:
    listing = table(whole("Id"), whole("State"), "Type", "Queue", figures("Sent"), figures("Ran"), "Detail")
    for summary in summaries:
        listing.add_row(
            line(summary.id, "dim"),
            state_label(summary.state),
            line(short_name(summary.type), "bold", 40),
            line(summary.queue, longest=24) if summary.queue else line("inline", "dim"),
            line(ago(summary.dispatched_at, now)),
            line("" if summary.duration is None else format_duration(summary.duration)),
            _detail(summary),
        )
    return listing


def _detail(summary: Summary) -> Text:
    if summary.error_type and summary.state in ("dead", "failed", "retrying"):
        return error_line(
            summary.error_type, summary.error_message, "red" if summary.state == "dead" else "yellow"
        )
    return line(summary.preview, "dim", 160)
