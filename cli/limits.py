"""`buslens limits`."""

import click

from ..bus.quantities import format_duration
from ..operations.documents import to_json
from ..operations.limits import KeyView, limit_list
from ..operations.sources import require_answer
from .opening import opened
from .options import json_option, location_options, paging_options
from .output import figures, line, note, table, write, write_json


@click.command()
@click.argument("name", required=False)
@click.option("--key", help="Only this key.")
@paging_options
@location_options
@json_option
def limits(
    name: str | None,
    key: str | None,
    limit: int,
    cursor: str | None,
    bus: str | None,
    traces: str | None,
    as_json: bool,
) -> None:
    """Show each limit's keys: those held shut, then the largest backlog."""
    with opened(bus, traces, needs="store") as operations:
        found = require_answer(
            limit_list(operations.sources(), name=name, key=key, cursor=cursor, count=limit)
        )
    if as_json:
        return write_json(to_json(found))
    if not found.items:
        return note("No worker has served a route with limits in the last week.")
    listing = table(
        "Limit",
        "Kind",
        "Key",
        *map(figures, ("Used", "Waiting", "Oldest wait", "Drains in")),
        "Next free slot",
    )
    for each in found.items:
        if not each.keys:
            listing.add_row(line(each.name, "bold"), each.kind, line("no such key" if key else "idle", "dim"))
        for state in each.keys:
            lengths = (
                "" if length is None else format_duration(length)
                for length in (state.oldest_wait, state.drains_in)
            )
            used = f"{state.used:,} of {state.allowed:,}"
            listing.add_row(
                line(each.name, "bold"),
                each.kind,
                line(state.label),
                used,
                f"{state.waiting:,}",
                *lengths,
                line(_next_slot(state, found.at)),
            )
    write(listing)
    return note(
        *(
            f"There are more: buslens limits {each.name} --cursor {each.next}"
            for each in found.items
            if each.next
        )
    )


def _next_slot(key: KeyView, now: float) -> str:
    if key.paused_by is not None:
        return f"paused by {key.paused_by}"
    if key.next_free_at is None:
        when = "when one ends"
    else:
        when = f"in {format_duration(key.next_free_at - now)}" if key.next_free_at > now else "now"
    return f"open, with a trial {when}" if key.open else when
