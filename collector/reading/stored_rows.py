"""A stored row as the traces would tell it, for when they missed its events."""

import math
import sqlite3
from collections.abc import Collection, Sequence
from contextlib import closing

from ...bus.limits.inspection import is_parked
from ...bus.messages.headers import Headers, decode_headers
from ...bus.stores.contract import Row
from ..events import (
    RECOVERED,
    DeadLettered,
    Discarded,
    Event,
    Finished,
    RetryScheduled,
    Sent,
    Throttled,
    ending_of,
    first_error,
)
from ..recording.notes import Note, stories_of
from ..search.find import Search
from ..search.plan import plan_query
from ..storage.bulk import as_json, select_rows
from ..storage.ingest import Batch
from ..storage.schema import bring_up_to_date


def note_of(row: Row) -> Note:
    headers = decode_headers(row.headers)
    attempts: list[Event] = [
        Finished(
            attempt.started_at + attempt.duration,
            attempt.number,
            RECOVERED,
            0,
            ending_of(attempt.failures),
            attempt.worker,
            attempt.started_at,
            attempt.duration,
            error=first_error(attempt.failures),
        )
        for attempt in headers.history
    ]
    failures = tuple((attempt.number, attempt.failures) for attempt in headers.history)
    return Note(row.id, headers, row.queue, row.body, (*attempts, _latest_event(row, headers)), failures)


def _latest_event(row: Row, headers: Headers) -> Event:
    if row.state == "dead":
        return DeadLettered(row.due, row.attempts, RECOVERED, 0, headers.reason or "", row.deaths)
    if row.state == "removed":
        return Discarded(row.due, row.attempts, RECOVERED, 0, "")
    if is_parked(row):
        return Throttled(row.due, row.attempts, RECOVERED, 0, "", "", "", row.revision)
    if headers.reason:
        return RetryScheduled(row.due, row.attempts, RECOVERED, 0, row.due, "failure", row.failures, 0)
    # Numbered after its attempts, which would otherwise decide its state.
    return Sent(headers.dispatched_at, row.attempts + bool(headers.history), RECOVERED, 0, row.due)


def searchable(connection: sqlite3.Connection, ids: Sequence[str], states: Collection[str]) -> set[str]:
    """Those that the traces have with their payload, and in one of these states."""
    sql = """
        SELECT id, state FROM messages
        WHERE id IN (SELECT value FROM json_each(?)) AND payload_size IS NOT NULL"""
    return {each for each, state in select_rows(connection, 2, sql, as_json(ids)) if state in states}


def matching_rows(rows: Sequence[Row], query: str, now: float) -> list[str]:
    """Searches rows with their bodies, in traces of their own that last for this call."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        bring_up_to_date(connection)
        Batch(stories_of(map(note_of, rows))).store(connection, now)
        found = Search(connection, plan_query(query, now), math.inf).newest((math.inf, ""), len(rows))
    return [message_id for _, message_id in found]
