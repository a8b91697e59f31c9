"""What an operator does with messages that are waiting: cancel them, undo that, or bring them forward."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from .. import signals
from ..limits.inspection import is_parked, known_limits
from ..limits.release import Release, leave_lanes, release
from ..messages.headers import decode_headers, rewritten
from ..stores.contract import MAIN_LANE, Row, moved
from .actions import act
from .pauses import Pauses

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
    held_up = Pauses.read(store).types.union(*(limit.types for limit in known_limits(store)))

    @cache
    def front_of(queue: str, lane: str | None) -> float:
        first = store.rows(state="ready", queue=queue, lane=lane, limit=1)
        return min([store.now(), *(row.due for row in first)])

    def front_for(row: Row) -> float:
        # Only a worker can tell which lane it will wait in, so it goes ahead of them all.
        is_unsorted = row.lane == MAIN_LANE and decode_headers(row.headers).type in held_up
        return front_of(row.queue, None if is_unsorted else row.lane)

    changes = [moved(row, due=front_for(row) - _JUST_BEFORE, revision=row.revision + 1) for row in waiting]
    return act(bus, changes, signals.operator_hastened, actor, reason)
