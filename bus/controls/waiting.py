"""What an operator does with messages that are waiting: cancel them, undo that, or bring them forward."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from .. import signals
from ..limits.inspection import is_parked, known_limits
from ..limits.release import Release, leave_lanes, release
from ..messages.headers import decode_headers, rewritten
from ..stores.contract import MAIN_LANE, Row, Store, moved
from .actions import act
from .pauses import Pauses

if TYPE_CHECKING:
    from ..bus import Bus

_JUST_BEFORE = 0.001

Fronts = dict[str, float]
"""For each lane of each queue, a due time that is before all others."""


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


def hasten_rows(
    bus: "Bus",
    rows: Sequence[Row],
    *,
    actor: str,
    reason: str | None = None,
    fronts: Fronts | None = None,
) -> list[str]:
    """End their delay or backoff, and put them first in line. Limits and pauses still hold."""
    waiting = [row for row in rows if row.state == "ready"]
    dues = due_at_front(bus.store, waiting, dict(fronts or {}))
    changes = [moved(row, due=due, revision=row.revision + 1) for row, due in zip(waiting, dues, strict=True)]
    return act(bus, changes, signals.operator_hastened, actor, reason)


def due_at_front(store: Store, rows: Sequence[Row], fronts: Fronts) -> list[float]:
    """It adds to `fronts`. Rows given the same due time keep their order, however many commits move them."""
    held_up = Pauses.read(store).types.union(*(limit.types for limit in known_limits(store)))

    def front_for(row: Row) -> float:
        # Only a worker can tell which lane it will wait in, so it goes ahead of them all.
        is_unsorted = row.lane == MAIN_LANE and decode_headers(row.headers).type in held_up
        lane = None if is_unsorted else row.lane
        if (line := f"{row.queue} {lane!r}") not in fronts:
            first = store.rows(state="ready", queue=row.queue, lane=lane, limit=1)
            fronts[line] = min([store.now(), *(each.due for each in first)]) - _JUST_BEFORE
        return fronts[line]

    return [front_for(row) for row in rows]
