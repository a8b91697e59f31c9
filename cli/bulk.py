"""What the commands that act on many messages share: choosing them, the question, and the progress bar."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import click
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from ..bus.errors import Conflict, StoreError
from ..operations import NotFound, Operations
from ..operations.audit import clean_reason
from ..operations.bulk import control, records
from ..operations.bulk.choosing import Scope, choose
from ..operations.bulk.model import Kind, Operation
from ..operations.bulk.stepping import step
from ..operations.documents import to_json
from ..operations.inputs import clean_ids
from ..operations.wording import counted
from .escaping import one_line
from .opening import actor, opened
from .options import (
    target_options,
    with_options,
)
from .output import note, warn, write_json

_LOOK_EVERY = 0.1

choosing_options = with_options(
    click.argument("ids", metavar="[ID]...", nargs=-1),
    click.option("--all", is_flag=True, help="Every one."),
    click.option("-y", "--yes", is_flag=True, help="Do not ask first."),
    target_options,
)


class Action(NamedTuple):
    kind: Kind
    verb: str
    noun: str
    report: str
    one: Callable[..., object]
    """Acts on one id, and raises an error that explains why it could not."""


def act(
    action: Action,
    ids: tuple[str, ...],
    bus: str | None,
    traces: str | None,
    as_json: bool,
    reason: str | None,
    yes: bool = False,
    dry_run: bool = False,
    pace: float | None = None,
    **chosen: Any,
) -> None:
    scope = Scope(ids=_split(ids) if ids else None, **chosen)
    reason = clean_reason(reason)
    pace = control.checked_pace(action.kind, pace)
    searches = scope.query is not None or scope.group is not None
    # A search needs traces, and those of dead letters can be made again from the store.
    rebuilds = searches and action.noun == "dead letter"
    with opened(bus, traces, needs="store", creates_traces=rebuilds) as operations:
        if searches and "traces" in operations.absent:
            raise StoreError(operations.absent["traces"])
        selection = choose(operations, action.kind, scope)
        described = f"{counted(selection.fitting, action.noun)} {selection.subject}".strip()
        if dry_run:
            document = to_json({"total": selection.fitting, "dry_run": True})
            return (
                write_json(document)
                if as_json
                else click.echo(one_line(f"Would {action.verb.lower()} {described}."))
            )
        if "traces" in operations.absent:
            warn([f"This is not recorded in any trace. {operations.absent['traces']}"])
        if scope.ids and action.kind != "careful":
            return _act_on_each(action, operations, scope.ids, reason, as_json)
        if selection.items and not (yes or ids):
            _confirm(one_line(f"{action.verb} {described}?"))
        return finish(
            operations,
            control.start(operations, action.kind, selection, actor=actor(), reason=reason, pace=pace),
            as_json,
        )


def finish(operations: Operations, operation: Operation, as_json: bool) -> None:
    """Carry it out to its end, and report. Ctrl-C leaves the rest untouched."""
    try:
        operation = _with_progress(operations, operation)
    except KeyboardInterrupt:
        with suppress(Conflict):
            control.command(operations, operation.id, "cancel", actor=actor())
        step(operations, operation.id)
        operation = records.read(operations.bus.store, operation.id).operation
    if as_json:
        write_json(to_json(operation))
    elif not operation.total:
        note("No messages match.")
    else:
        undo = f" For a day, `buslens activity undo {operation.id}` undoes it." if operation.can_undo else ""
        culprit = (
            f" See `buslens show {operation.culprit}`." if operation.stop_reason and operation.culprit else ""
        )
        click.echo(operation.outcome + undo + culprit)
    if operation.status != "done":
        raise click.exceptions.Exit(1)


def _with_progress(operations: Operations, operation: Operation) -> Operation:
    console = Console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("", total=operation.total)
        while operation.status == "running":
            progress.update(
                task,
                completed=operation.total - operation.left - operation.waiting,
                description=operation.outcome,
            )
            if not step(operations, operation.id):
                time.sleep(_LOOK_EVERY)
            operation = records.read(operations.bus.store, operation.id).operation
    return operation


def _split(pasted: tuple[str, ...]) -> list[str]:
    if ids := clean_ids(pasted):
        return ids
    raise click.UsageError("The id is empty.")


def _act_on_each(
    action: Action, operations: Operations, ids: list[str], reason: str | None, as_json: bool
) -> None:
    """One that cannot be moved is explained, and does not stop the rest."""
    skipped = 0
    for message_id in ids:
        try:
            action.one(operations, message_id, actor=actor(), reason=reason)
        except (Conflict, NotFound) as error:
            note(str(error), label="Error: ")
            skipped += 1
    if as_json:
        write_json(to_json({"moved": len(ids) - skipped, "skipped": skipped}))
    elif skipped < len(ids):
        click.echo(action.report.format(counted(len(ids) - skipped, "message")))
    if skipped:
        raise click.exceptions.Exit(1)


def _confirm(question: str) -> None:
    try:
        agreed = click.confirm(question, err=True)
    except click.Abort:
        click.echo(err=True)
        agreed = False
    if not agreed:
        raise click.ClickException("Nothing was changed. To go ahead without the question, add --yes.")
