"""The store in one SQLite file, for any number of processes on one host."""

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from sqlite3 import Connection
from threading import Event

from ..sqlite_file import SqliteFile
from .contract import MAIN_LANE, Count, Group, Record, Risk, Row, RowState, pause_within
from .sqlite_bells import Bells
from .sqlite_changes import LIVE, apply, json_list
from .sqlite_claims import claim_rows
from .sqlite_counts import count_rows, count_rows_before
from .sqlite_parts import parts
from .sqlite_schema import prepare

_ANY_DUE = """
    SELECT EXISTS (
        SELECT 1 FROM json_each(?) AS wanted CROSS JOIN messages
        WHERE lane = '' AND queue = wanted.value AND state = 'ready' AND due <= ?)"""


class SqliteStore:
    def __init__(self, path: Path, clock: Callable[[], float] = time.time) -> None:
        self._file = SqliteFile(path, prepare, label="store")
        self.clock = clock
        self.path = self._file.path
        self._bells = Bells(self.path)
        self.location = self.url = f"sqlite:///{self.path}"

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def risks(self) -> list[Risk]:
        return []

    def open(self) -> None:
        with self._file.read():
            pass

    def close(self) -> None:
        self._file.close()

    def now(self) -> float:
        return self.clock()

    def claim(
        self, queue: str, limit: int, owner: str, lease: float, lane: str = MAIN_LANE, *, unless: str = ""
    ) -> list[Row]:
        with self._file.write(durable=False) as connection:
            if connection.execute("SELECT 1 FROM records WHERE space = ? LIMIT 1", (unless,)).fetchall():
                return []
            now = self.clock()
            return claim_rows(connection, queue, lane, limit, owner, now, now + lease)

    def commit(self, groups: Sequence[Group], *, durable: bool = True) -> set[int]:
        conflicts = self._apply(groups, durable)
        self._bells.ring(groups)
        return conflicts

    def _apply(self, groups: Sequence[Group], durable: bool) -> set[int]:
        conflicts: set[int] = set()
        if not any(groups):
            return conflicts
        with self._file.write(durable) as connection:
            now = self.clock()
            # Conflicts are rare and savepoints cost a copy of each page, so first try without them.
            for group in groups:
                if not apply(connection, group, now):
                    break
            else:
                return conflicts
            connection.rollback()
            connection.execute("BEGIN IMMEDIATE")
            for index, group in enumerate(groups):
                connection.execute("SAVEPOINT one_group")
                if not apply(connection, group, now):
                    connection.execute("ROLLBACK TO one_group")
                    conflicts.add(index)
                connection.execute("RELEASE one_group")
        return conflicts

    def rows(
        self,
        *,
        ids: Sequence[str] | None = None,
        state: RowState | None = None,
        queue: str | None = None,
        lane: str | None = None,
        owner: str | None = None,
        due_by: float | None = None,
        after: tuple[float, int] | None = None,
        descending: bool = False,
        limit: int = 100,
        bodies: bool = False,
    ) -> list[Row]:
        page = _Page("due", "position", due_by, after, descending, limit)
        with self._file.read() as connection:
            if ids is None:
                sources = [part[:2] for part in parts(connection, state=state, queue=queue, lane=lane)]
            else:
                sources = [
                    (
                        """id IN (SELECT value FROM json_each(:ids)) AND state = coalesce(:state, state)
                        AND queue = coalesce(:queue, queue) AND lane = coalesce(:lane, lane)""",
                        {"ids": json_list(ids), "state": state, "queue": queue, "lane": lane},
                    )
                ]
            if owner is not None:
                sources = [
                    (f"{condition} AND +state = 'leased' AND owner = :owner", values | {"owner": owner})
                    for condition, values in sources
                    if values["state"] in (None, "leased")
                ]
            positions = page.keys(connection, "messages", sources)
            if not positions:
                return []
            query = f"""
                SELECT messages.id, queue, headers, {"body" if bodies else "NULL"}, due, state, lane, token,
                    owner, position, attempts, failures, crashes, deferrals, deaths, revision
                FROM json_each(?) AS wanted CROSS JOIN messages ON position = wanted.value"""
            return [Row(*row) for row in connection.execute(query, (json_list(positions),))]

    def counts(
        self,
        *,
        state: RowState | None = None,
        lane: str | None = None,
        before: tuple[float, int] | None = None,
    ) -> list[Count]:
        with self._file.read() as connection:
            if before is not None:
                return count_rows_before(connection, state, lane, before, self.clock())
            return count_rows(connection, state, lane, self.clock())

    def records(
        self,
        space: str,
        *,
        keys: Sequence[str] | None = None,
        rank_by: float | None = None,
        after: tuple[float, str] | None = None,
        descending: bool = False,
        limit: int = 100,
    ) -> list[Record]:
        page = _Page("rank" if keys is None else "+rank", "key", rank_by, after, descending, limit)
        condition = f"space = :space AND {LIVE}"
        values: dict[str, object] = {"space": space, "now": self.clock()}
        if keys is not None:
            condition += " AND key IN (SELECT value FROM json_each(:keys))"
            values["keys"] = json_list(keys)
        query = """
            SELECT space, records.key, records.value, rank, expires, version
            FROM json_each(?) AS wanted CROSS JOIN records ON space = ? AND records.key = wanted.value"""
        with self._file.read() as connection:
            found = page.keys(connection, "records", [(condition, values)])
            return [Record(*record) for record in connection.execute(query, (json_list(found), space))]

    def expire(self, limit: int = 1000) -> int:
        with self._file.write(durable=False) as connection:
            deleted = connection.execute(
                "DELETE FROM records WHERE rowid IN (SELECT rowid FROM records WHERE expires <= ? LIMIT ?)",
                (self.clock(), max(limit, 0)),
            ).rowcount
        self._file.tidy()
        return deleted

    def wait(self, queues: Sequence[str], timeout: float, interrupt: Event) -> bool:
        deadline = time.monotonic() + timeout
        names = json_list(queues)
        # Behind the bells, a waiter looks for what has come due, or rang for another.
        pause = pause_within(timeout)
        with self._bells.listening(queues) as sleep:
            while not interrupt.is_set():
                with self._file.read(snapshot=False) as connection:
                    if connection.execute(_ANY_DUE, (names, self.clock())).fetchall() == [(1,)]:
                        return True
                if (remaining := deadline - time.monotonic()) <= 0:
                    break
                sleep(min(pause, remaining))
        return False


class _Page:
    """One page of a listing that is ordered by a number and then by a unique key."""

    def __init__(
        self,
        number: str,
        key: str,
        up_to: float | None,
        after: tuple[float, int | str] | None,
        descending: bool,
        limit: int,
    ) -> None:
        beyond, direction = ("<", "DESC") if descending else (">", "ASC")
        self._columns = f"{number}, {key}"
        self._descending = descending
        self._limit = max(limit, 0)
        self._values: dict[str, object] = {"up_to": up_to, "limit": self._limit}
        ending = f"ORDER BY {number} {direction}, {key} {direction} LIMIT :limit"
        if up_to is not None:
            ending = f"AND {number} <= :up_to {ending}"
        self._endings = [ending]
        if after is not None:
            self._values |= {"last_number": after[0], "last_key": after[1]}
            # Two stretches, since one comparison of pairs would walk through all the rows that tie.
            self._endings = [
                f"AND {number} = :last_number AND {key} {beyond} :last_key {ending}",
                f"AND {number} {beyond} :last_number {ending}",
            ]

    def keys(
        self, connection: Connection, table: str, sources: Sequence[tuple[str, dict[str, object]]]
    ) -> list[int | str]:
        found = []
        for condition, values in sources:
            for ending in self._endings:
                query = f"SELECT {self._columns} FROM {table} WHERE {condition} {ending}"
                found += connection.execute(query, values | self._values).fetchall()
        return [key for _, key in sorted(found, reverse=self._descending)[: self._limit]]
