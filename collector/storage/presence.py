"""Which releases and workers have written to the traces."""

import sqlite3
from collections.abc import Iterable

from ..model import Release
from .rollups import DAY, KEPT_FOR

_MOST_RELEASES_READ = 100


def note_presence(
    connection: sqlite3.Connection, release: str | None, workers: Iterable[str], now: float
) -> None:
    if release:
        connection.execute("INSERT OR IGNORE INTO releases VALUES (?, ?)", (release, now))
    connection.executemany("REPLACE INTO workers VALUES (?, ?)", [(worker, now) for worker in workers])


def delete_old_presence(connection: sqlite3.Connection, now: float) -> None:
    connection.execute("DELETE FROM workers WHERE heard_at < ?", (now - DAY,))
    connection.execute("DELETE FROM producers WHERE heard_at < ?", (now - KEPT_FOR[DAY],))
    # The latest stays, or a process that still runs it would mark it as new.
    sql = "DELETE FROM releases WHERE first_seen < min(?, (SELECT max(first_seen) FROM releases))"
    connection.execute(sql, (now - KEPT_FOR[DAY],))


def read_releases(connection: sqlite3.Connection, since: float, until: float) -> list[Release]:
    sql = "SELECT * FROM releases WHERE first_seen BETWEEN ? AND ? ORDER BY first_seen DESC LIMIT ?"
    return [
        Release(*row) for row in connection.execute(sql, (since, until, _MOST_RELEASES_READ)).fetchall()[::-1]
    ]


def read_workers(connection: sqlite3.Connection, since: float) -> set[str]:
    rows = connection.execute("SELECT id FROM workers WHERE heard_at >= ?", (since,)).fetchall()
    return {worker for (worker,) in rows}
