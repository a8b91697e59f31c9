"""`buslens activity`."""

import time

import click

from ..operations.activity import activity_view
from ..operations.bulk import control
from ..operations.documents import to_json
from ..operations.sources import require_answer
from .bulk import finish
from .opening import actor, opened
from .options import json_option, location_options, paging_options
from .output import ago, figures, line, note, note_next_page, table, text, write, write_json


@click.command()
@click.argument("command", type=click.Choice(control.COMMANDS, case_sensitive=False), required=False)
@click.argument("operation_id", metavar="[OPERATION]", required=False)
@paging_options
@location_options
@json_option
def activity(
    command: control.Command | None,
    operation_id: str | None,
    limit: int,
    cursor: str | None,
    bus: str | None,
    traces: str | None,
    as_json: bool,
) -> None:
    """Show who did what; or pause, resume, cancel or undo a bulk operation."""
    if command and not operation_id:
        raise click.UsageError(f"Name the operation to {command}. `buslens activity` lists their ids.")
    with opened(bus, traces, needs="store") as operations:
        if command and operation_id:
            operation = control.command(operations, operation_id, command, actor=actor())
            if command in ("resume", "undo"):
                return finish(operations, operation, as_json)
            return (
                write_json(to_json(operation))
                if as_json
                else click.echo(f"It is {operation.status}. {operation.outcome}")
            )
        view = require_answer(activity_view(operations.sources(), cursor, limit))
    if as_json:
        return write_json(to_json(view))
    if not view.items:
        return note("Nobody has changed anything yet.")
    for each in view.operations:
        write(line(f"{each.id}  {each.title}: {each.status}", "bold"), text(f"  {each.outcome}"))
    listing, now = table(figures("When"), "Who", "What", "Why"), time.time()
    for entry in view.items:
        listing.add_row(
            ago(entry.at, now),
            line(entry.actor),
            text(f"{entry.action} {entry.subject}"),
            text(entry.reason or ""),
        )
    write(*([""] if view.operations else []), listing)
    return note_next_page(view.next)
