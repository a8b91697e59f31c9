"""The read side. A file that cannot be read raises `StoreError`."""

import math
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress

import msgspec

from ..bus.messages.headers import ChainFailure, EncodedStamp
from ..bus.sqlite_file import SqliteFile
from .events import Event
from .model import Activity, Completion, Health, Page, Sampled, State, Summary, Trace, TypeActivity
from .payloads import leaves, payload_data
from .reading.activity import Order, read_activity, read_by_type
from .reading.history import attempts_of, events_of
from .reading.summaries import summaries, summaries_by_id
from .search import QueryError
from .search.completion import complete
from .search.find import Search, read_cursor, write_cursor
from .search.members import keys_of
from .search.plan import plan_query
from .search.states import StateCounter
from .storage.bulk import as_json, select_one, select_rows
from .storage.counters import read_counter
from .storage.failures import read_failures
from .storage.logs import read_logs
from .storage.outgoing import read_forwarding
from .storage.size import file_size

LONGEST_PAGE = 1000
_SAMPLED_FOR_COMPLETION = 100
_AMONG_KEYS = "key IN (SELECT value FROM json_each(?))"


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
        self._states = StateCounter()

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
            summaries = summaries_by_id(connection, [position[1] for position in found[:limit]])
        items = [summaries[position[1]] for position in found[:limit]]
        return Page(items, write_cursor(found[limit - 1]) if len(found) > limit else None)

    def message(self, id: str) -> Trace | None:
        sql = """
            SELECT key, events, payload_size, truncated, origin, stamps, body, on_error, failure
            FROM messages LEFT JOIN payloads ON message = key WHERE id = ?"""
        with self._file.read() as connection:
            if not (summary := summaries_by_id(connection, [id]).get(id)):
                return None
            [(key, stored_events, size, truncated, origin, stamps, body, on_error, told)] = (
                connection.execute(sql, (id,)).fetchall()
            )
            failures, logs = read_failures(connection, key), read_logs(connection, key)
        events = msgspec.json.decode(stored_events, type=list[Event])
        return Trace(
            summary=summary,
            payload=body and payload_data(body),
            payload_size=size or 0,
            payload_truncated=bool(truncated),
            stamps=msgspec.json.decode(stamps or "[]", type=tuple[EncodedStamp, ...]),
            origin=origin,
            attempts=attempts_of(summary, events, failures, logs),
            events=events_of(summary, events),
            on_error=on_error,
            failure=told and msgspec.json.decode(told, type=ChainFailure),
        )

    def summaries(self, ids: Iterable[str]) -> dict[str, Summary]:
        """Of those that the traces have."""
        with self._file.read() as connection:
            return summaries_by_id(connection, ids)

    def sample(self, query: str, limit: int) -> list[Sampled]:
        """The newest matches that have a payload."""
        sql = """
            SELECT error_type, worker, release, queue, body FROM messages JOIN payloads ON message = key
            WHERE id IN (SELECT value FROM json_each(?)) AND body IS NOT NULL ORDER BY key DESC"""
        with self._file.read() as connection:
            found = self._search(connection, query).newest(read_cursor(None), limit)
            rows = select_rows(connection, 5, sql, as_json([position[1] for position in found]))
        return [Sampled(row[0], row[1], row[2], row[3], leaves(payload_data(row[4]))) for row in rows]

    def complete(self, query: str) -> list[Completion]:
        def sample(context: str) -> list[Sampled]:
            with suppress(QueryError):
                return self.sample(context, _SAMPLED_FOR_COMPLETION)
            return []

        with self._file.read() as connection:
            return complete(connection, query.encode(errors="replace").decode(), sample)

    def count(self, query: str) -> int:
        with self._file.read() as connection:
            return sum(bits.bit_count() for bits in self._search(connection, query).members().values())

    def ids(self, query: str) -> list[str]:
        """Of every match, in order of arrival, however long that takes."""
        sql = f"SELECT id FROM messages WHERE {_AMONG_KEYS}"
        with self._file.read() as connection:
            members = Search(connection, plan_query(query, self._clock()), math.inf).members()
            blocks = (as_json(keys_of(block, bits)) for block, bits in sorted(members.items()))
            return [row[0] for keys in blocks for row in select_rows(connection, 1, sql, keys)]

    def changes(self, after: int | None, query: str = "") -> tuple[list[Summary], int]:
        """The matches that commits since `after` have changed, and the `after` to go on from."""
        with self._file.read() as connection:
            search, latest = self._search(connection, query), read_counter(connection, "commit_sequence") or 0
            if after is None or after == latest:
                return [], latest
            # A sequence that has gone back belongs to a new file.
            after = after if after < latest else 0
            keys = [key for block, bits in search.members(after).items() for key in keys_of(block, bits)]
            condition = f"{_AMONG_KEYS} AND commit_sequence > ? ORDER BY updated_at"
            return summaries(connection, condition, as_json(keys), after), latest

    def state_counts(self, query: str = "") -> dict[State, int]:
        """For every state."""
        with self._file.read() as connection:
            return self._states.count(
                connection, self._search(connection, query).members() if query else None
            )

    def health(self) -> Health:
        """Drops that this process could not write down yet are included."""
        states, unstored = self.state_counts(), self._unstored_drops()
        with self._file.read() as connection:
            return Health(
                messages=sum(states.values()),
                states=states,
                size=file_size(connection),
                oldest_at=select_one(connection, "SELECT min(earliest) FROM search_blocks"),
                dropped_events=(read_counter(connection, "dropped_events") or 0) + unstored,
                last_drop_at=self._clock() if unstored else read_counter(connection, "last_drop_at"),
                export=read_forwarding(connection),
            )

    def activity(self, since: float, until: float) -> Activity:
        """Outcomes and percentiles over time, in about 200 buckets at most, rounded outwards."""
        with self._file.read() as connection:
            return read_activity(connection, since, until, self._clock())

    def by_type(
        self, since: float, until: float, order: Order = "dispatched", limit: int = 1000
    ) -> list[TypeActivity]:
        """The same period for each type and queue."""
        with self._file.read() as connection:
            return read_by_type(connection, since, until, self._clock(), order, limit)

    def _search(self, connection: sqlite3.Connection, query: str) -> Search:
        return Search(connection, plan_query(query, self._clock()), self._search_timeout)
