"""A duty's lease, kept in the traces file. It is taken only when there is something to write."""

import math
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ...bus.messages.ids import new_id
from ...bus.sqlite_file import SqliteFile
from ..storage.bulk import select_one

LEASE = 3.0


class Interrupted(Exception):
    """Another process has the duty, this one is stopping, or its turn is over. Every duty can resume."""


class Lease:
    def __init__(
        self,
        file: SqliteFile,
        duty: str,
        clock: Callable[[], float],
        stopping: threading.Event,
        turn: float = math.inf,
        length: float = LEASE,
    ) -> None:
        """After `turn` seconds the duty is interrupted, so that a long one does not hold up the others."""
        self._turn_ends = time.monotonic() + turn
        self._length = length
        self.file = file
        self.clock = clock
        self._duty = duty
        self._stopping = stopping
        self._owner = new_id()
        self._held = False

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        """A transaction that first takes or renews the lease, or else raises `Interrupted`."""
        sql = """
            INSERT INTO leases VALUES (?1, ?2, ?3 + ?4) ON CONFLICT DO UPDATE SET owner = ?2, until = ?3 + ?4
            WHERE owner = ?2 OR until NOT BETWEEN ?3 AND ?3 + 2 * ?4 RETURNING 1"""
        if self._stopping.is_set() or (self._held and time.monotonic() > self._turn_ends):
            raise Interrupted
        with self.file.write(durable=False) as connection:
            self._held = bool(
                select_one(connection, sql, self._duty, self._owner, self.clock(), self._length)
            )
            if not self._held:
                raise Interrupted
            yield connection

    def release(self) -> None:
        if self._held and not self._stopping.is_set():
            with self.file.write(durable=False) as connection:
                connection.execute(
                    "DELETE FROM leases WHERE duty = ? AND owner = ?", (self._duty, self._owner)
                )
        self._held = False
