"""Documents that wait to be sent elsewhere. Each is deleted once it is delivered."""

import gzip
import sqlite3
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from ..model import Forwarding
from .bulk import as_json, select_one
from .counters import read_counter, set_counter

MOST_BYTES = 4 * 1024 * 1024
_MOST_ROWS = 500
_STRIKES = 3
_AMONG = "key IN (SELECT value FROM json_each(?))"


class Document(NamedTuple):
    key: int
    items: int
    gzipped: bytes


def add_document(connection: sqlite3.Connection, json: bytes, items: int, now: float) -> None:
    sql = "INSERT INTO outgoing (at, items, size, document) VALUES (?, ?, ?, ?)"
    connection.execute(sql, (now, items, len(json), gzip.compress(json + b"\n", 1)))


def next_documents(connection: sqlite3.Connection, most_items: int) -> list[Document]:
    """The oldest. Those that the receiver has failed on come last, and alone."""
    found: list[Document] = []
    items = size = 0
    sql = "SELECT key, items, document, size, tried_at FROM outgoing ORDER BY tried_at, key LIMIT ?"
    for key, count, gzipped, length, tried_at in (rows := connection.execute(sql, (_MOST_ROWS,))):
        items, size = items + count, size + length
        if found and (tried_at or items > most_items or size > MOST_BYTES):
            break
        found.append(Document(key, count, gzipped))
    rows.close()
    return found


def note_delivered(
    connection: sqlite3.Connection, documents: Sequence[Document], refused: int, now: float, kept: int = 0
) -> None:
    """`kept` of their items have been set down again."""
    items = _delete(connection, _AMONG, as_json([each.key for each in documents])) - kept
    if items > refused:
        _update(connection, delivered=_saved(connection).delivered + items - refused, delivered_at=now)
    _count_lost(connection, refused, now)


def note_error(connection: sqlite3.Connection, error: str, now: float) -> None:
    _update(connection, error=error, error_at=now)


def set_aside(connection: sqlite3.Connection, documents: Sequence[Document], now: float) -> None:
    """A failure is a document's own fault only if others were delivered since its last try."""
    sql = f"""
        UPDATE outgoing SET strikes = strikes + (tried_at > 0 AND tried_at < ?), tried_at = ?
        WHERE {_AMONG}"""
    keys = as_json([each.key for each in documents])
    connection.execute(sql, (_saved(connection).delivered_at, now, keys))
    _count_lost(connection, _delete(connection, f"{_AMONG} AND strikes >= ?", keys, _STRIKES), now)


def trim_documents(connection: sqlite3.Connection, before: float, most_bytes: float, now: float) -> None:
    sql = """
        SELECT max(key) FROM (
            SELECT key, at, sum(length(document) + 64) OVER (ORDER BY key DESC) AS with_newer FROM outgoing
        ) WHERE at < ? OR with_newer > ?"""
    _count_lost(
        connection, _delete(connection, "key <= ?", select_one(connection, sql, before, most_bytes)), now
    )


def read_forwarding(connection: sqlite3.Connection) -> Forwarding | None:
    """None when there has never been anything to send."""
    [(waiting, since)] = connection.execute("SELECT total(items), min(at) FROM outgoing").fetchall()
    status = replace(_saved(connection), waiting=int(waiting), waiting_since=since)
    return None if status == Forwarding() else status


def _delete(connection: sqlite3.Connection, condition: str, *parameters: Any) -> int:
    deleted = connection.execute(f"DELETE FROM outgoing WHERE {condition} RETURNING items", parameters)
    return sum(items for (items,) in deleted.fetchall())


def _count_lost(connection: sqlite3.Connection, items: int, now: float) -> None:
    if items:
        _update(connection, lost=_saved(connection).lost + items, lost_at=now)


def newly_lost(connection: sqlite3.Connection) -> int:
    """Since the last call."""
    lost = _saved(connection).lost
    if news := lost - (read_counter(connection, "lost_reported") or 0):
        set_counter(connection, "lost_reported", lost)
    return news


def _saved(connection: sqlite3.Connection) -> Forwarding:
    return msgspec.json.decode(read_counter(connection, "forwarding") or "{}", type=Forwarding)


def _update(connection: sqlite3.Connection, **changes: Any) -> None:
    set_counter(connection, "forwarding", as_json(replace(_saved(connection), **changes)))
