"""`buslens failed`: the dead letters."""

import re
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import click
import psutil

from ..bus.errors import Conflict
from ..operations import NotFound, Operations
from ..operations.documents import to_json
from ..operations.inputs import clean_id
from ..operations.model import BulkOutcome, DeadLetterList
from ..operations.sources import require_answer
from ..operations.wording import counted
from .listing import dead_letter_listing
from .options import CommandT, json_option, location_options, opened, paging_options
from .output import note, warn, write, write_json
from .show import show


class Action(NamedTuple):
    verb: str
    report: str
    one: Callable[..., None]
    many: Callable[..., BulkOutcome]


RETRY = Action("Retry", "Put {} back on the queue.", Operations.retry, Operations.retry_selection)
REMOVE = Action(
    "Remove",
    "Removed {}. For a day, `buslens failed restore ID` undoes it.",
    Operations.remove,
    Operations.remove_selection,
)
RESTORE = Action(
    "Restore", "Restored {} to the dead letters.", Operations.restore, Operations.restore_selection
)


@click.group(commands=[show])
def failed() -> None:
    """List, retry, remove and restore dead letters."""


@failed.command("list")
@paging_options
@location_options
@json_option
def list_dead_letters(
    limit: int, cursor: str | None, bus: str | None, traces: str | None, as_json: bool
) -> None:
    """List dead letters, the latest to die first."""
    with opened(bus, traces, needs="store") as operations:
        letters = require_answer(operations.dead_letters(cursor, limit))
    warn(letters.missing)
    if as_json:
        write_json(to_json(letters))
    elif letters.items:
        _write_list(letters)
    else:
        note("There are no more dead letters." if cursor else "There are no dead letters.")


def _choosing(command: CommandT) -> CommandT:
    for option in (
        json_option,
        location_options,
        click.option("-y", "--yes", is_flag=True, help="Do not ask before --all or --query."),
        click.option("--query", help="Those that match a search, such as 'type:SendEmail since:1h'."),
        click.option("--all", "everything", is_flag=True, help="Every dead letter."),
        click.argument("ids", metavar="[ID]...", nargs=-1),
    ):
        command = option(command)
    return command


@failed.command()
@_choosing
def retry(**options: Any) -> None:
    """Put dead letters back on their queues, with a fresh retry budget."""
    _act(RETRY, **options)


@failed.command()
@_choosing
def remove(**options: Any) -> None:
    """Take dead letters away. They can be restored for a day."""
    _act(REMOVE, **options)


@failed.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@location_options
@json_option
def restore(**options: Any) -> None:
    """Make removed messages dead letters again."""
    _act(RESTORE, **options)


def _act(
    action: Action,
    ids: tuple[str, ...],
    bus: str | None,
    traces: str | None,
    as_json: bool,
    everything: bool = False,
    query: str | None = None,
    yes: bool = False,
) -> None:
    if sum((bool(ids), everything, query is not None)) != 1:
        raise click.UsageError("Say which dead letters with exactly one of: ids, --all or --query.")
    if query is not None and not query.strip():
        raise click.UsageError("The query is empty. To choose every dead letter, use --all.")
    actor = f"{psutil.Process().username()} (command line)"
    # A search needs traces, and those of dead letters can be made again from the store.
    with opened(bus, traces, needs="store", creates_traces=query is not None) as operations:
        if ids:
            outcome = _act_on_each(action, operations, ids, actor)
        else:
            selection = operations.select_dead(query or "")
            if selection and not yes:
                _confirm(f"{action.verb} {counted(len(selection), 'dead letter')}?")
            outcome = action.many(operations, selection, actor=actor)
        if outcome.moved and "traces" in operations.absent:
            warn([f"This is not recorded in any trace. {operations.absent['traces']}"])

    if as_json:
        write_json(to_json(outcome))
    elif outcome.moved:
        click.echo(action.report.format(counted(outcome.moved, "message")))
    if ids and outcome.skipped:
        raise click.exceptions.Exit(1)
    if outcome.skipped:
        note(f"Skipped {outcome.skipped:,} that had moved on since they were counted.")
    elif not outcome.moved:
        note("No dead letters match." if query else "There are no dead letters.")


def _act_on_each(action: Action, operations: Operations, pasted: tuple[str, ...], actor: str) -> BulkOutcome:
    """One that cannot be moved is explained, and does not stop the rest."""
    ids = dict.fromkeys(filter(None, map(clean_id, re.split(r"[\s,;]+", " ".join(pasted)))))
    if not ids:
        raise click.UsageError("The id is empty.")
    skipped = 0
    for message_id in ids:
        try:
            action.one(operations, message_id, actor=actor)
        except (Conflict, NotFound) as error:
            note(str(error), label="Error: ")
            skipped += 1
    return BulkOutcome(moved=len(ids) - skipped, skipped=skipped)


def _confirm(question: str) -> None:
    try:
        agreed = click.confirm(question, err=True)
    except click.Abort:
        click.echo(err=True)
        agreed = False
    if not agreed:
        raise click.ClickException("Nothing was changed. To go ahead without the question, add --yes.")


def _write_list(letters: DeadLetterList) -> None:
    write(dead_letter_listing(letters.items, time.time()))
    if letters.next:
        note(f"{len(letters.items)} of {letters.total:,}. For more, add --cursor {letters.next}")
