"""The read side. A file that cannot be read raises `StoreError`."""

import sqlite3
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

import msgspec

from ..bus.messages.headers import EncodedStamp
from ..bus.sqlite_file import SqliteFile
from .activity import read_activity, read_by_type
from .events import Event
from .history import attempts_of, events_of
from .model import STATES, Activity, Health, Page, State, Summary, Trace, TypeActivity
from .payloads import payload_data, preview
from .search import QueryError
from .search.find import Search, read_cursor, write_cursor
from .search.index import Lookup, all_blocks, look_up
from .search.plan import plan_query
from .search.terms import facet
from .storage.bulk import as_json, select_one, select_rows
from .storage.counters import read_counter
from .storage.failures import read_failures
from .storage.size import file_size

LONGEST_PAGE = 1000

_SUMMARY_COLUMNS = [
    name for name in Summary.__struct_fields__ if name not in ("preview", "flow_id", "group", "keys")
]
_SUMMARIES = f"""
    SELECT {", ".join(_SUMMARY_COLUMNS)}, coalesce(flow_id, id), preview, iif(preview IS NULL, body, NULL)
    FROM messages LEFT JOIN payloads ON message = key"""


class Traces:
    def __init__(
        self,
        file: SqliteFile,
        clock: Callable[[], float],
        unstored_drops: Callable[[], int],
        search_timeout: float,
    ) -> None:
        self._file = file
        self._clock = clock
        self._unstored_drops = unstored_drops
        self._search_timeout = search_timeout

    def reading(self) -> AbstractContextManager[sqlite3.Connection]:
        """A read-only connection, on which every query sees the same moment."""
        return self._file.read()

    def messages(self, query: str = "", cursor: str | None = None, limit: int = 50) -> Page:
        """The messages that match, newest first. Raises `QueryError` for what it cannot read."""
        if not 1 <= limit <= LONGEST_PAGE:
            raise QueryError(f"limit must be from 1 to {LONGEST_PAGE:,}, not {limit}.")
        plan, before = plan_query(query, self._clock()), read_cursor(cursor)
        with self._file.read() as connection:
            found = Search(connection, plan, self._search_timeout).newest(before, limit + 1)
            summaries = _summaries_by_id(connection, [position[1] for position in found[:limit]])
        items = [summaries[position[1]] for position in found[:limit]]
        return Page(items, write_cursor(found[limit - 1]) if len(found) > limit else None)

    def message(self, id: str) -> Trace | None:
        sql = """
            SELECT key, events, payload_size, truncated, origin, stamps, body
            FROM messages LEFT JOIN payloads ON message = key WHERE id = ?"""
        with self._file.read() as connection:
            if not (summary := _summaries_by_id(connection, [id]).get(id)):
                return None
            [(key, stored_events, size, truncated, origin, stamps, body)] = connection.execute(
                sql, (id,)
            ).fetchall()
            failures = read_failures(connection, key)
        events = msgspec.json.decode(stored_events, type=list[Event])
        return Trace(
            summary=summary,
            payload=body and payload_data(body),
            payload_size=size or 0,
            payload_truncated=bool(truncated),
            stamps=msgspec.json.decode(stamps or "[]", type=tuple[EncodedStamp, ...]),
            origin=origin,
            attempts=attempts_of(summary, events, failures),
            events=events_of(summary, events),
        )

    def summaries(self, ids: Iterable[str]) -> dict[str, Summary]:
        """Of those that the traces have."""
        with self._file.read() as connection:
            return _summaries_by_id(connection, ids)

    def children(self, id: str, limit: int = 50) -> list[Summary]:
        """The messages that its handlers dispatched, oldest first."""
        with self._file.read() as connection:
            return _summaries(connection, "parent_id = ? ORDER BY dispatched_at LIMIT ?", id, limit)

    def state_counts(self) -> dict[State, int]:
        """For every state."""
        with self._file.read() as connection:
            blocks = all_blocks(connection)
            found = {
                state: look_up(connection, Lookup.exactly(facet("state", state)), blocks) for state in STATES
            }
        return {state: sum(bits.bit_count() for bits in members.values()) for state, members in found.items()}

    def health(self) -> Health:
        """Drops that this process could not write down yet are included."""
        messages, unstored = sum(self.state_counts().values()), self._unstored_drops()
        with self._file.read() as connection:
            return Health(
                messages=messages,
                size=file_size(connection),
                oldest_at=select_one(connection, "SELECT min(earliest) FROM search_blocks"),
                dropped_events=(read_counter(connection, "dropped_events") or 0) + unstored,
                last_drop_at=self._clock() if unstored else read_counter(connection, "last_drop_at"),
            )

    def activity(self, since: float, until: float) -> Activity:
        """Outcomes and percentiles over time, in about 200 buckets at most, rounded outwards."""
        with self._file.read() as connection:
            return read_activity(connection, since, until, self._clock())

    def by_type(self, since: float, until: float) -> list[TypeActivity]:
        """The same period for each type and queue, busiest first."""
        with self._file.read() as connection:
            return read_by_type(connection, since, until, self._clock())


def _summaries_by_id(connection: sqlite3.Connection, ids: Iterable[str]) -> dict[str, Summary]:
    wanted = as_json(list(filter(str.isprintable, ids)))
    return {
        found.id: found for found in _summaries(connection, "id IN (SELECT value FROM json_each(?))", wanted)
    }


def _summaries(connection: sqlite3.Connection, condition: str, *parameters: Any) -> list[Summary]:
    rows = select_rows(connection, len(_SUMMARY_COLUMNS) + 3, f"{_SUMMARIES} WHERE {condition}", *parameters)
    return [
        Summary(
            **dict(zip(_SUMMARY_COLUMNS, columns, strict=True)),
            flow_id=flow_id,
            preview=preview(payload_data(body)) if body else shown or "",
        )
        for *columns, flow_id, shown, body in rows
    ]
