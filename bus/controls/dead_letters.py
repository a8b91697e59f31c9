"""What an operator does with dead letters. Each is a guarded move of the stored original."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from .. import signals
from ..bus import Bus
from ..chains.stored import abandon
from ..errors import Conflict
from ..messages.headers import decode_headers, rewritten
from ..stores.contract import MAIN_LANE, Delete, Group, Row, RowState, Store, Update, moved
from .actions import act
from .waiting import is_cancelled, uncancel_rows

REMOVED_KEPT_FOR = 86400.0

_STANDING = {
    "ready": "it is back on its queue",
    "leased": "it is running",
    "dead": "it is a dead letter",
    "removed": "it was removed",
}


def retry(
    bus: Bus, message_id: str, *, actor: str, reason: str | None = None, death: int | None = None
) -> None:
    """Put a dead letter back on its queue, with a fresh budget. `death` is the one the operator saw."""
    _move_one(partial(retry_rows, actor=actor, reason=reason), bus, message_id, "dead", death)


def retry_edited(
    bus: Bus, message_id: str, body: bytes, *, actor: str, reason: str, death: int | None = None
) -> None:
    """Retry it with another body. Its type stays, and handlers that have succeeded still do not run again."""

    def move(bus: Bus, rows: list[Row]) -> list[str]:
        revived = _revived(rows[0], bus.store.now())
        return act(
            bus,
            [replace(revived, row=replace(revived.row, body=body))],
            signals.operator_retried,
            actor,
            reason,
        )

    _move_one(move, bus, message_id, "dead", death)


def remove(
    bus: Bus, message_id: str, *, actor: str, reason: str | None = None, death: int | None = None
) -> None:
    """Take a dead letter away. It can be restored for a day."""
    _move_one(partial(remove_rows, actor=actor, reason=reason), bus, message_id, "dead", death)


def restore(bus: Bus, message_id: str, *, actor: str, reason: str | None = None) -> None:
    _move_one(partial(restore_rows, actor=actor, reason=reason), bus, message_id, "removed", None)


def retry_rows(bus: Bus, rows: Sequence[Row], *, actor: str, reason: str | None = None) -> list[str]:
    """Retry those of `rows` that are still dead as they were read, in one commit, and give their ids."""
    now = bus.store.now()
    changes = [_revived(row, now) for row in rows if row.state == "dead"]
    return act(bus, changes, signals.operator_retried, actor, reason)


def remove_rows(bus: Bus, rows: Sequence[Row], *, actor: str, reason: str | None = None) -> list[str]:
    now = bus.store.now()
    changes = [_restated(row, "removed", now) for row in rows if row.state == "dead"]
    return act(bus, changes, signals.operator_removed, actor, reason)


def restore_rows(bus: Bus, rows: Sequence[Row], *, actor: str, reason: str | None = None) -> list[str]:
    """Undo a removal or a cancellation."""
    removed = [row for row in rows if row.state == "removed" and not is_cancelled(row)]
    changes = [_restated(row, "dead", _time_of_death(row)) for row in removed]
    return act(bus, changes, signals.operator_restored, actor, reason) + uncancel_rows(
        bus, rows, actor=actor, reason=reason
    )


def purge_removed(store: Store, limit: int = 500) -> None:
    """Delete for good some of what was removed more than a day ago."""
    if rows := store.rows(state="removed", due_by=store.now() - REMOVED_KEPT_FOR, limit=limit):
        groups: list[Group] = [
            [Delete(row.id, row.token), *abandon(store, decode_headers(row.headers).chain)] for row in rows
        ]
        store.commit(groups, durable=False)


def _revived(row: Row, now: float) -> Update:
    return moved(
        row,
        state="ready",
        lane=MAIN_LANE,
        due=now,
        headers=rewritten(row.headers, given_up=(), reason=None, deferred_since=None, unique=()),
        failures=0,
        crashes=0,
        deferrals=0,
        revision=row.revision + 1,
    )


def _restated(row: Row, state: RowState, since: float) -> Update:
    return moved(row, state=state, due=since, revision=row.revision + 1)


def _time_of_death(removed: Row) -> float:
    """The end of its last attempt, since its `due` has become the time of the removal."""
    history = decode_headers(removed.headers).history
    return min(history[-1].started_at + history[-1].duration, removed.due) if history else removed.due


def _move_one(
    move: Callable[[Bus, list[Row]], list[str]], bus: Bus, message_id: str, state: RowState, death: int | None
) -> None:
    rows = bus.store.rows(ids=[message_id])
    wanted = "a dead letter" if state == "dead" else "a removed message"
    if not rows or rows[0].state != state:
        standing = _STANDING[rows[0].state] if rows else "the store does not hold it"
        raise Conflict(f"{message_id} is not {wanted}: {standing}.")
    if death is not None and rows[0].deaths != death:
        raise Conflict(
            f"{message_id} was retried, and has failed again since you saw it. Look at it again first."
        )
    if not move(bus, rows):
        raise Conflict(f"{message_id} is no longer {wanted}: someone else has just acted on it.")
