"""What an operator does with bulk operations: start, pause, resume, cancel and undo."""

import math
from typing import TYPE_CHECKING, Literal, get_args

from ...bus.errors import Conflict
from ...bus.messages.ids import new_id
from .. import audit
from ..inputs import InputError
from . import records
from .choosing import rows_of
from .model import DEFAULT_PACE, MAX_PACE, Item, Kind, Operation, Run, Selection, Status, item_of
from .stepping import step

if TYPE_CHECKING:
    from ..service import Operations

DUTY = "bulk operations"
Command = Literal["pause", "resume", "cancel", "undo"]
COMMANDS: tuple[Command, ...] = get_args(Command)
_CHANGES: dict[Command, tuple[tuple[Status, ...], Status, str]] = {
    "pause": (("running",), "paused", "paused"),
    "resume": (("paused", "stopped", "running"), "running", "resumed"),
    "cancel": (("running", "paused", "stopped"), "cancelled", "cancelled the rest of"),
}


def start(
    operations: "Operations",
    kind: Kind,
    selection: Selection,
    *,
    actor: str,
    reason: str | None = None,
    pace: float | None = None,
) -> Operation:
    """It takes the first step itself, so a small operation is done when this returns."""
    store, pace = operations.bus.store, checked_pace(kind, pace)
    operation = Operation(
        id=new_id(),
        kind=kind,
        subject=selection.subject,
        group=selection.group,
        actor=actor,
        reason=audit.clean_reason(reason),
        started_at=store.now(),
        total=len(selection.items),
        pace=pace,
    )
    if not selection.items:
        operation.status, operation.ended_at = "done", operation.started_at
        return operation
    # Ids are in order of dispatch, and workers take each step's messages before the next step's are moved.
    items = sorted(selection.items, key=lambda item: item.id) if kind == "hasten" else selection.items
    records.create(store, Run(operation), items)
    _record(operations, operation, actor, "started", operation.reason)
    return _set_going(operations, operation.id)


def checked_pace(kind: Kind, pace: float | None) -> float | None:
    if kind != "careful":
        if pace is not None:
            raise InputError("Only a careful retry keeps a pace. Leave the pace out, or retry carefully.")
        return None
    if pace is not None and not (math.isfinite(pace) and 0 < pace <= MAX_PACE):
        raise InputError(f"The pace is in messages a second, above 0 and up to {MAX_PACE:g}; not {pace:g}.")
    return pace or DEFAULT_PACE


def command(operations: "Operations", operation_id: str, name: Command, *, actor: str) -> Operation:
    """Undoing gives the new operation that does it. Raises `Conflict` for a command that no longer fits."""
    if name == "undo":
        return _undo(operations, operation_id, actor)
    fitting, status, action = _CHANGES[name]
    now = operations.bus.store.now()

    def change(run: Run) -> None:
        operation = run.operation
        if operation.status not in fitting:
            raise Conflict(f"This operation is {operation.status}, so nothing changed.")
        if operation.status == "stopped" and name == "resume":
            run.stage = run.stage_successes = run.stage_errors = 0
            operation.stop_reason = operation.culprit = None
        operation.status, operation.ended_at = status, now if name == "cancel" else None

    operation = records.update(operations.bus.store, operation_id, change).operation
    _record(operations, operation, actor, action, None)
    return _set_going(operations, operation.id) if name == "resume" else operation


def _undo(operations: "Operations", operation_id: str, actor: str) -> Operation:
    store = operations.bus.store

    run = records.read(store, operation_id)
    if run.moving or not run.operation.can_undo:
        raise Conflict("Only a removal or a cancelling that has ended can be undone, and only once.")
    original, items = run.operation, list[Item]()
    for position in range(0, original.reached, records.CHUNK):
        chunk = {item.id: item for item in records.items_from(store, original.id, position)}
        rows = rows_of(store, list(chunk))
        items += [
            item_of(row)
            for row in rows
            if row.state == "removed" and row.revision == chunk[row.id].revision + 1
        ]
    if not items:
        raise Conflict("None of its messages can be restored: they are kept for a day.")
    undoing = start(operations, "restore", Selection(items, original.subject, original.group), actor=actor)
    records.update(store, original.id, lambda run: setattr(run.operation, "undone_by", actor))
    return undoing


def _set_going(operations: "Operations", operation_id: str) -> Operation:
    step(operations, operation_id)
    operations.background.wake(DUTY)
    return records.read(operations.bus.store, operation_id).operation


def _record(
    operations: "Operations", operation: Operation, actor: str, action: str, reason: str | None
) -> None:
    subject = f"the {operation.title[0].lower()}{operation.title[1:]}"
    link = f"/activity#operation-{operation.id}"
    audit.record(operations.bus.store, actor=actor, action=action, subject=subject, reason=reason, link=link)
