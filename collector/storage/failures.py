"""Each attempt's failures. Frames are stored once, however many messages fail in the same place."""

import sqlite3
from collections.abc import Iterable
from hashlib import blake2b

import msgspec
from msgspec.structs import replace

from ...bus.diagnostics.failure import Failure, Frame
from .bulk import as_json, insert_rows


def store_failures(
    connection: sqlite3.Connection, attempts: Iterable[tuple[int, int, tuple[Failure, ...]]]
) -> None:
    """Each is a message key, an attempt number and its failures."""
    digests: dict[str, str] = {}
    rows = []
    for key, attempt, failures in attempts:
        for position, failure in enumerate(failures):
            frames = as_json(failure.frames)
            if frames not in digests:
                digests[frames] = blake2b(frames.encode(), digest_size=10).hexdigest()
            rows.append((key, attempt, position, digests[frames], as_json(replace(failure, frames=()))))
    insert_rows(connection, "stacks", ("frames", "digest"), list(digests.items()))
    insert_rows(connection, "failures", ("message", "attempt", "position", "stack", "failure"), rows)


def read_failures(connection: sqlite3.Connection, key: int) -> dict[int, tuple[Failure, ...]]:
    """By attempt number."""
    by_attempt: dict[int, tuple[Failure, ...]] = {}
    sql = """
        SELECT attempt, failure, frames FROM failures JOIN stacks ON digest = stack
        WHERE message = ? ORDER BY attempt, position"""
    for attempt, failure, frames in connection.execute(sql, (key,)).fetchall():
        whole = replace(
            msgspec.json.decode(failure, type=Failure),
            frames=msgspec.json.decode(frames, type=tuple[Frame, ...]),
        )
        by_attempt[attempt] = (*by_attempt.get(attempt, ()), whole)
    return by_attempt


def delete_unused_stacks(connection: sqlite3.Connection) -> None:
    connection.execute("DELETE FROM stacks WHERE NOT EXISTS (SELECT 1 FROM failures WHERE stack = digest)")
