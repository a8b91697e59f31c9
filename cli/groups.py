"""`buslens failed groups`, `group` and `note`."""

import time

import click

from ..operations import NotFound
from ..operations.documents import to_json
from ..operations.failures.groups import group_list, group_view, set_note
from ..operations.sources import require_answer
from ..operations.wording import counted, short_name
from .listing import Listing
from .opening import actor, opened
from .options import json_option, limit_option, location_options
from .output import ago, figures, line, note, text, warn, write, write_json
from .tracebacks import failure_lines


@click.command()
@limit_option
@location_options
@json_option
def groups(limit: int, bus: str | None, traces: str | None, as_json: bool) -> None:
    """List dead letters by cause."""
    with opened(bus, traces, needs="store", creates_traces=True) as operations:
        operations.attach()
        operations.collector.catch_up()
        found = require_answer(group_list(operations.sources(), limit))
    warn(found.missing)
    if as_json:
        return write_json(to_json(found))
    if not found.items:
        return note("There are no dead letters.")
    listing = Listing(
        figures("Count"), "Error", "Type", figures("First"), figures("Last"), detail="Note or message"
    )
    now = time.time()
    for each in found.items:
        listing.add(
            each.id,
            line(f"{each.count:,}"),
            line(short_name(each.latest.error_type or ""), "red", 40),
            line(short_name(each.latest.type), "bold", 40),
            line(ago(each.first_at, now)),
            line(ago(each.last_at, now)),
            detail=line(each.note.text if each.note else each.latest.error_message, longest=160),
        )
    return write(listing)


@click.command()
@click.argument("group_id", metavar="GROUP")
@location_options
@json_option
def group(group_id: str, bus: str | None, traces: str | None, as_json: bool) -> None:
    """Show a group's error, and what its failures have in common."""
    with opened(bus, traces, needs="traces") as operations:
        view = group_view(operations.sources(), group_id)
    if view is None:
        raise NotFound(group_id, "failure group")
    warn(view.missing)
    if as_json:
        return write_json(to_json(view))
    lines = [
        line(
            f"{counted(view.group.count if view.group else 0, 'dead letter')} of {view.example.type}", "bold"
        )
    ]
    lines += [
        text(f"In common: {trait.text} ({trait.query})")
        for trait in (view.in_common.traits if view.in_common else ())
    ]
    lines += [text(f"Note by {view.note.actor}: {view.note.text}")] if view.note else []
    return write(*lines, "", *(failure_lines(view.failure) if view.failure else ()))


@click.command("note")
@click.argument("group_id", metavar="GROUP")
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@location_options
def write_note(group_id: str, words: tuple[str, ...], bus: str | None, traces: str | None) -> None:
    """Write a group's note. An empty text deletes it."""
    with opened(bus, traces, needs="store") as operations:
        saved = set_note(operations.bus.store, operations.sources(), group_id, " ".join(words), actor=actor())
    click.echo("The note is saved." if saved else "The note is deleted.")
