"""What an operator does with dead letters. Each is a guarded move of the stored original."""

from collections.abc import Callable, Sequence

from . import signals
from .bus import Bus
from .chains.stored import abandon
from .controls.actions import act
from .controls.waiting import is_cancelled, uncancel_rows
from .errors import Conflict
from .messages.headers import decode_headers, rewritten
from .stores.contract import MAIN_LANE, Delete, Group, Row, RowState, Store, Update, moved

REMOVED_KEPT_FOR = 86400.0

_STANDING = {
    "ready": "it is back on its queue",
    "leased": "it is running",
    "dead": "it is a dead letter",
    "removed": "it was removed",
}


def retry(bus: Bus, message_id: str, *, actor: str, death: int | None = None) -> None:
    """Put a dead letter back on its queue, with a fresh budget. `death` is the one the operator saw."""
    _move_one(retry_rows, bus, message_id, "dead", actor, death)


def remove(bus: Bus, message_id: str, *, actor: str, death: int | None = None) -> None:
    """Take a dead letter away. It can be restored for a day."""
    _move_one(remove_rows, bus, message_id, "dead", actor, death)


def restore(bus: Bus, message_id: str, *, actor: str) -> None:
    _move_one(restore_rows, bus, message_id, "removed", actor, None)


def retry_rows(bus: Bus, rows: Sequence[Row], *, actor: str) -> list[str]:
    """Retry those of `rows` that are still dead as they were read, in one commit, and give their ids."""
    now = bus.store.now()
    changes = [_revived(row, now) for row in rows if row.state == "dead"]
    return act(bus, changes, signals.operator_retried, actor)


def remove_rows(bus: Bus, rows: Sequence[Row], *, actor: str) -> list[str]:
    return act(bus, _restated(bus, rows, "dead", "removed"), signals.operator_removed, actor)


def restore_rows(bus: Bus, rows: Sequence[Row], *, actor: str) -> list[str]:
    """Undo a removal or a cancellation."""
    changes = _restated(bus, [row for row in rows if not is_cancelled(row)], "removed", "dead")
    return act(bus, changes, signals.operator_restored, actor) + uncancel_rows(bus, rows, actor=actor)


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


def _restated(bus: Bus, rows: Sequence[Row], old: RowState, new: RowState) -> list[Update]:
    now = bus.store.now()
    return [moved(row, state=new, due=now, revision=row.revision + 1) for row in rows if row.state == old]


def _move_one(
    move: Callable[..., list[str]], bus: Bus, message_id: str, state: RowState, actor: str, death: int | None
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
    if not move(bus, rows, actor=actor):
        raise Conflict(f"{message_id} is no longer {wanted}: someone else has just acted on it.")
