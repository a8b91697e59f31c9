"""Each attempt's log records."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import astuple

from ..story import Logged
from .bulk import insert_rows, select_rows

_COLUMNS = Logged.__struct_fields__


def store_logs(connection: sqlite3.Connection, logs: Iterable[tuple[int, Logged]]) -> None:
    """Each is a message key and a record."""
    insert_rows(connection, "logs", ("message", *_COLUMNS), [(key, *astuple(log)) for key, log in logs])


def read_logs(connection: sqlite3.Connection, key: int) -> dict[int, list[Logged]]:
    """By attempt number."""
    sql = f"SELECT {', '.join(_COLUMNS)} FROM logs WHERE message = ? ORDER BY attempt, position"
    by_attempt = defaultdict(list)
    for row in select_rows(connection, len(_COLUMNS), sql, key):
        by_attempt[row[0]].append(Logged(*row))
    return by_attempt
