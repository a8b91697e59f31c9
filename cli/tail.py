"""`buslens tail`."""

import time
from collections.abc import Iterator
from contextlib import suppress

import click
from rich.text import Text

from ..collector import Traces
from ..collector.model import Summary
from ..operations.documents import to_json
from ..operations.wording import short_name
from .listing import detail_of
from .opening import opened
from .options import QUERY_SETTINGS, location_options, query_argument
from .output import line, local_time, note, state_label, write, write_json

_POLL_EVERY = 0.2


@click.command(context_settings=QUERY_SETTINGS)
@query_argument
@location_options
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object a line, as the API lists it.")
def tail(query: str, bus: str | None, traces: str | None, as_json: bool) -> None:
    """Follow messages as they change, until Ctrl+C.

    \b
    buslens tail state:dead,retrying
    buslens tail --json type:ProcessPodcast -state:succeeded
    """
    with opened(bus, traces, needs="traces") as operations, suppress(KeyboardInterrupt):
        _, start = operations.traces.changes(None, query)
        note(f"Following {query or 'all messages'}. Ctrl+C stops.")
        for changed in _changes(operations.traces, query, start):
            if as_json:
                write_json(b"\n".join(map(to_json, changed)))
            else:
                write(*map(_line, changed))


def _changes(traces: Traces, query: str, cursor: int) -> Iterator[list[Summary]]:
    while True:
        changed, following = traces.changes(cursor, query)
        if changed:
            yield changed
        if following == cursor:
            time.sleep(_POLL_EVERY)
        cursor = following


def _line(summary: Summary) -> Text:
    cells = [
        (line(local_time(summary.updated_at)[11:23], "dim"), 12),
        (line(summary.id, "dim"), 24),
        (state_label(summary.state), 11),
        (line(short_name(summary.type), "bold"), 24),
        (line(summary.queue or "inline"), 13),
    ]
    for cell, width in cells:
        cell.pad_right(max(0, width - cell.cell_len) + 2)
    return Text.assemble(*(cell for cell, _ in cells), detail_of(summary), no_wrap=True, overflow="ellipsis")
