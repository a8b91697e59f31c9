"""Many rows in few steps.

Python lets go of the interpreter lock at every step of a statement, and may wait 5 ms to get it back from
a busy application. So rows go in as long VALUES lists, and come out as one JSON text.
"""

import sqlite3
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec

# Powers of four keep the number of distinct statements within the connection's cache.
_CHUNKS = (1024, 256, 64, 16, 4, 1)
_MANY = 256
_encode = msgspec.json.Encoder().encode
_decode_rows = msgspec.json.Decoder(list[list[Any]]).decode


def as_json(value: Any) -> str:
    return _encode(value).decode()


def insert_rows(
    connection: sqlite3.Connection,
    table: str,
    columns: Sequence[str],
    rows: Sequence[Sequence[Any]],
    on_conflict: str = "DO NOTHING",
) -> None:
    if not rows:
        return
    # Binding None is slow, so a column that is null throughout is left out. Not for a few rows, since
    # each mix of columns is another statement for the connection to keep.
    filled = {
        column: values
        for column, values in zip(columns, zip(*rows, strict=True), strict=True)
        if len(rows) < _MANY or values[0] is not None or values.count(None) < len(rows)
    }
    values = list(chain.from_iterable(zip(*filled.values(), strict=True)))
    names, position = tuple(filled), 0
    for count in _CHUNKS:
        while (end := position + count * len(names)) <= len(values):
            connection.execute(_statement(table, names, count, on_conflict), values[position:end])
            position = end


def overwrite(key: Sequence[str], columns: Sequence[str]) -> str:
    """The `on_conflict` that sets these columns."""
    return f"({', '.join(key)}) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in columns)}"


def select_one(connection: sqlite3.Connection, sql: str, *parameters: Any) -> Any:
    """The first value of the first row, or None."""
    rows = connection.execute(sql, parameters).fetchall()
    return rows[0][0] if rows else None


def select_rows(connection: sqlite3.Connection, width: int, sql: str, *parameters: Any) -> list[list[Any]]:
    """The rows of a query with `width` columns, none of them a blob."""
    names = [f"c{number}" for number in range(width)]
    row = ", ".join(map(exactly, names))
    whole = f"WITH found({', '.join(names)}) AS ({sql}) SELECT json_group_array(json_array({row})) FROM found"
    return _decode_rows(select_one(connection, whole, *parameters))


def exactly(column: str) -> str:
    """SQL for a column as an argument of a JSON function, which would round a real to 15 digits."""
    return f"CASE typeof({column}) WHEN 'real' THEN json(quote({column})) ELSE {column} END"


@lru_cache(maxsize=128)
def _statement(table: str, columns: tuple[str, ...], count: int, on_conflict: str) -> str:
    rows = ",".join([f"({','.join('?' * len(columns))})"] * count)
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES {rows} ON CONFLICT {on_conflict}"
