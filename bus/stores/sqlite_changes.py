"""Applies a group of changes inside a SQLite transaction.

Runs of inserts, deletes and puts share statements: Python hands over the interpreter lock at every statement,
and beside a busy thread it waits milliseconds to get it back.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from operator import attrgetter
from sqlite3 import Connection
from typing import Any, TypeVar

import msgspec

from .contract import Delete, Drop, Group, Insert, Put, Renew, Update
from .sqlite_counts import note_deletes, note_inserts
from .sqlite_parts import parts

LIVE = "(expires IS NULL OR expires > :now)"
ChangeT = TypeVar("ChangeT")

_FIELDS = (
    *("id", "queue", "lane", "state", "due", "token", "owner"),
    *("attempts", "failures", "crashes", "deferrals", "deaths", "revision", "headers", "body"),
)
_values_of = attrgetter(*_FIELDS)
_ROWS_AT_ONCE = (256, 16, 1)
_INSERT = {
    count: f"INSERT INTO messages ({', '.join(_FIELDS)}) VALUES "
    + ", ".join([f"({', '.join('?' * len(_FIELDS))})"] * count)
    + " ON CONFLICT (id) DO NOTHING"
    for count in _ROWS_AT_ONCE
}
_UPDATE = """
    UPDATE messages SET queue = ?2, lane = ?3, state = ?4, due = ?5, token = ?6, owner = ?7,
        attempts = ?8, failures = ?9, crashes = ?10, deferrals = ?11, deaths = ?12, revision = ?13,
        headers = ?14, body = coalesce(?15, body)
    WHERE id = ?1 AND token = ?16"""


def json_list(values: Iterable[str | int]) -> str:
    """Any number of values as one parameter, for `json_each`."""
    text = msgspec.json.encode(listed := list(values)).decode()
    # SQLite ends a JSON string at a NUL, and would find the name that comes before it.
    if "\\u0000" in text:
        text = msgspec.json.encode([each for each in listed if "\0" not in str(each)]).decode()
    return text


def apply(connection: Connection, group: Group, now: float) -> bool:
    """False at the first conflict, and then the caller must roll back."""
    if len(group) == 1:
        return _APPLY[type(group[0])](connection, group, now)
    return all(_APPLY[kind](connection, list(run), now) for kind, run in groupby(group, type))


def _insert(connection: Connection, inserts: Sequence[Insert], now: float) -> bool:
    for some in _in_chunks(inserts):
        values: list[object] = []
        for insert in some:
            values += _values_of(insert.row)
        inserted = connection.execute(_INSERT[len(some)], values)
        if inserted.rowcount != len(some):
            return False
    note_inserts(connection, len(inserts), inserted.lastrowid or 0)
    return True


def _in_chunks(changes: Sequence[ChangeT]) -> list[Sequence[ChangeT]]:
    """Of a few sizes, since the connection keeps a statement for each."""
    chunks, start = [], 0
    for count in _ROWS_AT_ONCE:
        while len(changes) - start >= count:
            chunks.append(changes[start : start + count])
            start += count
    return chunks


def _update(connection: Connection, updates: Sequence[Update], now: float) -> bool:
    values = [(*_values_of(update.row), update.token) for update in updates]
    return connection.executemany(_UPDATE, values).rowcount == len(updates)


def _delete(connection: Connection, deletes: Sequence[Delete], now: float) -> bool:
    query = """
        DELETE FROM messages WHERE position IN (
            SELECT position FROM json_each(?) AS wanted CROSS JOIN messages ON messages.id = wanted.value
            WHERE token = ?)"""
    deleted = sum(
        connection.execute(query, (json_list([delete.id for delete in run]), token)).rowcount
        for token, run in groupby(deletes, attrgetter("token"))
    )
    note_deletes(connection)
    return deleted == len(deletes)


def _renew(connection: Connection, renewals: Sequence[Renew], now: float) -> bool:
    for part in parts(connection, state="leased"):
        for renewal in renewals:
            connection.execute(
                f"UPDATE messages SET due = :until WHERE {part.condition} AND owner = :owner",
                part.values | {"until": renewal.until, "owner": renewal.owner},
            )
    return True


def _put(connection: Connection, puts: Sequence[Put], now: float) -> bool:
    space, keys = puts[0].record.space, {put.record.key for put in puts}
    if len(puts) == len(keys) > 1 and all(put.record.space == space for put in puts):
        return _put_together(connection, space, puts, now)
    for put in puts:
        record = put.record
        if not _has_version(connection, record.space, record.key, put.version, now):
            return False
        connection.execute("UPDATE record_versions SET latest = latest + 1")
        connection.execute(
            """REPLACE INTO records (space, key, rank, expires, value, version)
            VALUES (?, ?, ?, ?, ?, (SELECT latest FROM record_versions))""",
            (record.space, record.key, record.rank, record.expires, record.value),
        )
    return True


def _put_together(connection: Connection, space: str, puts: Sequence[Put], now: float) -> bool:
    guards = {put.record.key: put.version for put in puts if put.version is not None}
    query = f"""
        SELECT records.key, version FROM json_each(:keys) AS wanted CROSS JOIN records
        ON space = :space AND records.key = wanted.value WHERE {LIVE}"""
    stored = dict(connection.execute(query, {"keys": json_list(guards), "space": space, "now": now}))
    if any(version != stored.get(key, 0) for key, version in guards.items()):
        return False
    # The keys differ, so they can share a version.
    [(version,)] = connection.execute("UPDATE record_versions SET latest = latest + 1 RETURNING latest")
    for some in _in_chunks(puts):
        records = [put.record for put in some]
        connection.execute(
            "REPLACE INTO records (space, key, rank, expires, value, version) VALUES "
            + ", ".join(["(?, ?, ?, ?, ?, ?)"] * len(records)),
            [
                value
                for each in records
                for value in (space, each.key, each.rank, each.expires, each.value, version)
            ],
        )
    return True


def _drop(connection: Connection, drops: Sequence[Drop], now: float) -> bool:
    for drop in drops:
        if not _has_version(connection, drop.space, drop.key, drop.version, now):
            return False
        connection.execute("DELETE FROM records WHERE space = ? AND key = ?", (drop.space, drop.key))
    return True


def _has_version(connection: Connection, space: str, key: str, version: int | None, now: float) -> bool:
    if version is None:
        return True
    query = f"SELECT version FROM records WHERE space = :space AND key = :key AND {LIVE}"
    stored = connection.execute(query, {"space": space, "key": key, "now": now}).fetchall()
    return version == (stored[0][0] if stored else 0)


_APPLY: dict[type, Callable[[Connection, Sequence[Any], float], bool]] = {
    Insert: _insert,
    Update: _update,
    Delete: _delete,
    Renew: _renew,
    Put: _put,
    Drop: _drop,
}
