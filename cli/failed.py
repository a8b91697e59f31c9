"""`buslens failed`: the dead letters."""

import time
from typing import Any

import click

from ..operations import Operations
from ..operations.documents import to_json
from ..operations.sources import require_answer
from .bulk import Action, act, choosing_options
from .editing import edit
from .groups import group, groups, write_note
from .listing import dead_letter_listing
from .opening import opened
from .options import json_option, location_options, paging_options, reason_option
from .output import note, warn, write, write_json
from .show import show

_NOUN = "dead letter"
RETRY = Action("retry", "Retry", _NOUN, "Put {} back on the queue.", Operations.retry)
CAREFUL_RETRY = RETRY._replace(kind="careful", verb="Carefully retry")
REMOVE = Action(
    "remove",
    "Remove",
    _NOUN,
    "Removed {}. For a day, `buslens failed restore ID` undoes it.",
    Operations.remove,
)
RESTORE = Action("restore", "Restore", "message", "Restored {}.", Operations.restore)

_group_option = click.option("--group", help="Those of this failure group.")


@click.group(commands=[show, groups, group, write_note, edit])
def failed() -> None:
    """List, retry, edit, remove and restore dead letters."""


@failed.command("list")
@click.option("--query", default="", help="Only those that match a search.")
@paging_options
@location_options
@json_option
def list_dead_letters(
    query: str, limit: int, cursor: str | None, bus: str | None, traces: str | None, as_json: bool
) -> None:
    """List dead letters, the latest first."""
    with opened(bus, traces, needs="traces" if query else "store") as operations:
        letters = require_answer(operations.dead_letters(cursor, limit, query))
    warn(letters.missing)
    if as_json:
        write_json(to_json(letters))
    elif letters.items:
        write(dead_letter_listing(letters.items, time.time()))
        if letters.next:
            note(f"{len(letters.items)} of {letters.total:,}. For more, add --cursor {letters.next}")
    elif query:
        note("No dead letters match.")
    else:
        note("There are no more dead letters." if cursor else "There are no dead letters.")


@failed.command()
@_group_option
@click.option(
    "--careful/--at-once",
    default=None,
    help="One, then ten, then the rest, stopping if the error returns. The default for --group.",
)
@click.option("--pace", type=float, help="Messages a second in a careful retry. Default: 10.")
@choosing_options
def retry(careful: bool | None, **options: Any) -> None:
    """Put dead letters back on their queues, with a fresh retry budget."""
    if careful is None:
        careful = options["group"] is not None or options["pace"] is not None
    act(CAREFUL_RETRY if careful else RETRY, **options)


@failed.command()
@_group_option
@choosing_options
def remove(**options: Any) -> None:
    """Take dead letters away. They can be restored for a day."""
    act(REMOVE, **options)


@failed.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@reason_option
@location_options
@json_option
def restore(**options: Any) -> None:
    """Undo the removal, or the cancelling, of these messages."""
    act(RESTORE, **options)
