"""One step of a bulk operation. Any process may take the next, so it outlives the one it began in."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from ...bus.controls.dead_letters import remove_rows, restore_rows, retry_rows
from ...bus.controls.waiting import cancel_rows, due_at_front, hasten_rows
from ...bus.stores.contract import Row, Store
from ..leases import Lease
from . import careful, records
from .choosing import STATE_OF, rows_of
from .model import UNFIT, Flight, Item, Kind, Run, item_of

if TYPE_CHECKING:
    from ..service import Operations

_LEASE = 10.0
_MOVES: dict[Kind, Callable[..., list[str]]] = {
    "retry": retry_rows,
    "careful": retry_rows,
    "remove": remove_rows,
    "cancel": cancel_rows,
    "restore": restore_rows,
}


def step_all(operations: "Operations") -> bool:
    return sum(step(operations, each) for each in records.active_ids(operations.bus.store)) > 0


def step(operations: "Operations", operation_id: str) -> bool:
    """True when another step is worth taking at once."""
    store = operations.bus.store
    lease = Lease(store, f"bulk/{operation_id}", _LEASE)
    if not lease.hold():
        return False
    try:
        run = records.read(store, operation_id)
        taken_over = bool(run.moving)
        if not taken_over:
            run = records.update(store, operation_id, partial(_plan, store))
        if not run.moving:
            return False
        with operations.recorded():
            moved = _move(operations, run, taken_over)
        return records.update(store, operation_id, partial(_account, moved, store.now())).needs_steps
    finally:
        lease.release()


def _plan(store: Store, run: Run) -> None:
    operation, now, count = run.operation, store.now(), records.CHUNK
    if operation.kind == "careful":
        careful.note_outcomes(run, _rows(store, [flight.item for flight in run.awaited]))
        count = careful.allowance(run, now)
    if operation.status == "running" and count and operation.reached < operation.total:
        items = records.items_from(store, operation.id, operation.reached)[:count]
        if not items:
            operation.status, operation.stop_reason = "cancelled", "its set is over a week old"
        rows = _rows(store, items) if operation.kind == "careful" else {}
        if operation.kind == "hasten":
            due_at_front(store, list(_rows(store, items).values()), run.fronts)
        run.moving = [
            Flight(item, row.attempts, careful.cause_of(row))
            if (row := rows.get(item.id))
            else Flight(item, 0, "")
            for item in items
        ]
        operation.reached += len(items)
    _end_if_done(run, now)


def _move(operations: "Operations", run: Run, taken_over: bool) -> set[str]:
    operation, store = run.operation, operations.bus.store
    items = [flight.item for flight in run.moving]
    rows = _rows(store, items)
    moved = {item.id for item in items if taken_over and _was_moved(operation.kind, item, rows.get(item.id))}
    move = partial(hasten_rows, fronts=run.fronts) if operation.kind == "hasten" else _MOVES[operation.kind]
    # A worker may sort a waiting row into a lane between the read and the move, and it still waits then.
    while fitting := [
        row
        for item in items
        if (row := rows.get(item.id)) and row.state == STATE_OF[operation.kind] and item_of(row) == item
    ]:
        moved.update(move(operations.bus, fitting, actor=operation.actor, reason=operation.reason))
        items = [item_of(row) for row in fitting if row.id not in moved]
        rows = _rows(store, items)
    return moved


def _was_moved(kind: Kind, item: Item, row: Row | None) -> bool:
    """By a process that ended before it could say so."""
    if item.revision == UNFIT:
        return False
    if row is None:
        return kind not in ("remove", "cancel")
    return row.revision == item.revision + 1


def _account(moved: set[str], now: float, run: Run) -> None:
    operation, ours = run.operation, [flight for flight in run.moving if flight.item.id in moved]
    operation.moved += len(ours)
    operation.skipped += len(run.moving) - len(ours)
    if operation.kind == "careful":
        run.awaited += ours
    run.moving = []
    _end_if_done(run, now)


def _end_if_done(run: Run, now: float) -> None:
    operation = run.operation
    if operation.status in ("running", "paused") and not (operation.left or run.moving or run.awaited):
        operation.status = "done"
    if operation.status not in ("running", "paused"):
        operation.ended_at, run.fronts = operation.ended_at or now, {}


def _rows(store: Store, items: list[Item]) -> dict[str, Row]:
    return {row.id: row for row in rows_of(store, [item.id for item in items])}
