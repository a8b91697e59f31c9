"""What an operator does with dead letters. Each is a guarded move of the stored original."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from . import signals
from .bus import Bus
from .chains.stored import abandon
from .errors import Conflict
from .messages.envelope import Envelope
from .messages.headers import UNREADABLE_TYPE, decode_headers, encode_headers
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
    return _commit(bus, changes, signals.operator_retried, actor)


def remove_rows(bus: Bus, rows: Sequence[Row], *, actor: str) -> list[str]:
    return _commit(bus, _restated(bus, rows, "dead", "removed"), signals.operator_removed, actor)


def restore_rows(bus: Bus, rows: Sequence[Row], *, actor: str) -> list[str]:
    return _commit(bus, _restated(bus, rows, "removed", "dead"), signals.operator_restored, actor)


def purge_removed(store: Store, limit: int = 500) -> None:
    """Delete for good some of what was removed more than a day ago."""
    if rows := store.rows(state="removed", due_by=store.now() - REMOVED_KEPT_FOR, limit=limit):
        groups: list[Group] = [
            [Delete(row.id, row.token), *abandon(store, decode_headers(row.headers).chain)] for row in rows
        ]
        store.commit(groups, durable=False)


def _revived(row: Row, now: float) -> Update:
    headers = decode_headers(row.headers)
    fresh = replace(headers, given_up=(), reason=None, deferred_since=None)
    return moved(
        row,
        state="ready",
        lane=MAIN_LANE,
        due=now,
        headers=row.headers if headers.type == UNREADABLE_TYPE else encode_headers(fresh),
        failures=0,
        crashes=0,
        deferrals=0,
        revision=row.revision + 1,
    )


def _restated(bus: Bus, rows: Sequence[Row], old: RowState, new: RowState) -> list[Update]:
    now = bus.store.now()
    return [moved(row, state=new, due=now, revision=row.revision + 1) for row in rows if row.state == old]


def _commit(
    bus: Bus, changes: list[Update], signal: signals.EventSignal[signals.OperatorAction], actor: str
) -> list[str]:
    conflicts = bus.store.commit([[change] for change in changes]) if changes else set()
    rows = [change.row for index, change in enumerate(changes) if index not in conflicts]
    if signal.receivers:
        for row in rows:
            envelope = Envelope(row.id, None, decode_headers(row.headers), row.queue)
            signal.emit(bus, signals.OperatorAction(envelope, row.due, actor, row.attempts, row.revision))
    return [row.id for row in rows]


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
