"""What an operator does with messages that are waiting: cancel them, undo that, or bring them forward."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from .. import signals
from ..limits.inspection import is_parked
from ..limits.release import Release, leave_lanes, release
from ..messages.headers import decode_headers, rewritten
from ..stores.contract import MAIN_LANE, Row, moved
from .actions import act

if TYPE_CHECKING:
    from ..bus import Bus

_JUST_BEFORE = 0.001


def cancel_rows(bus: "Bus", rows: Sequence[Row], *, actor: str, reason: str | None = None) -> list[str]:
    """Cancel those that still wait as they were read. Like removed dead letters, they are kept for a day."""
    now = bus.store.now()
    waiting = [row for row in rows if row.state == "ready"]
    changes = [
        moved(
            row,
            state="removed",
            lane=MAIN_LANE,
            due=now,
            headers=rewritten(row.headers, cancelled_due=row.due, unique=()),
            revision=row.revision + 1,
        )
        for row in waiting
    ]
    cancelled = act(bus, changes, signals.operator_cancelled, actor, reason)
    gone = set(cancelled)
    known = [(row, decode_headers(row.headers)) for row in waiting if row.id in gone]
    leave_lanes(bus.store, [(row, headers) for row, headers in known if is_parked(row)])
    unique = [Release(row.id, replace(headers, keys=()), "ended") for row, headers in known if headers.unique]
    if unique:
        release(bus.store, unique)
    return cancelled


def is_cancelled(row: Row) -> bool:
    return row.state == "removed" and decode_headers(row.headers).cancelled_due is not None


def uncancel_rows(bus: "Bus", rows: Sequence[Row], *, actor: str, reason: str | None = None) -> list[str]:
    """Put cancelled messages back in their places."""
    changes = [
        moved(
            row,
            state="ready",
            due=decode_headers(row.headers).cancelled_due,
            headers=rewritten(row.headers, cancelled_due=None),
            revision=row.revision + 1,
        )
        for row in rows
        if is_cancelled(row)
    ]
    return act(bus, changes, signals.operator_uncancelled, actor, reason)


def hasten_rows(bus: "Bus", rows: Sequence[Row], *, actor: str, reason: str | None = None) -> list[str]:
    """End their delay or backoff, and put them first in line. Limits and pauses still hold."""
    store = bus.store
    waiting = [row for row in rows if row.state == "ready"]
    fronts = {
        (queue, lane): min(
            [store.now(), *(row.due for row in store.rows(state="ready", queue=queue, lane=lane, limit=1))]
        )
        for queue, lane in {(row.queue, row.lane) for row in waiting}
    }
    changes = [
        moved(row, due=fronts[row.queue, row.lane] - _JUST_BEFORE, revision=row.revision + 1)
        for row in waiting
    ]
    return act(bus, changes, signals.operator_hastened, actor, reason)
