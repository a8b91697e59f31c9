"""Single named values: the last key, the commit sequence, drops, retention limits, and duties' progress."""

import sqlite3
from typing import Any

from .bulk import select_one


def read_counter(connection: sqlite3.Connection, name: str) -> Any:
    return select_one(connection, "SELECT value FROM counters WHERE name = ?", name)


def set_counter(connection: sqlite3.Connection, name: str, value: float | str) -> None:
    connection.execute("INSERT OR REPLACE INTO counters VALUES (?, ?)", (name, value))


def advance(connection: sqlite3.Connection, name: str, amount: int) -> int:
    """Add to a counter, and give its new value."""
    sql = "INSERT INTO counters VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = value + ?2 RETURNING value"
    return int(select_one(connection, sql, name, amount))


def count_drops(connection: sqlite3.Connection, events: int, now: float) -> None:
    advance(connection, "dropped_events", events)
    set_counter(connection, "last_drop_at", now)
