"""Leases a batch of rows inside a SQLite transaction.

The batch is read as one JSON value. Python hands over the interpreter lock at every row that it fetches, so
beside a busy thread 500 separate rows would keep the file locked for a second.
"""

from sqlite3 import Connection

import msgspec

from ..messages.ids import new_id
from .contract import CLAIM_BYTES, Row
from .sqlite_changes import json_list
from .sqlite_parts import parts

_SMALL_BODY = 4096
# SQLite rounds floats in JSON, so a due time travels as whole seconds and a fraction over this.
_DENOMINATOR = 2**62

_DUE_ROWS = f"""
    SELECT json_group_array(json_array(
        id, hex(headers), small_body,
        CAST(due AS INTEGER), CAST((due - CAST(due AS INTEGER)) * {_DENOMINATOR} AS INTEGER),
        position, attempts, failures, crashes, deferrals, deaths, revision
    )) FROM (
        SELECT id, headers, due, position, attempts, failures, crashes, deferrals, deaths, revision,
            CASE WHEN length(body) <= {_SMALL_BODY} THEN hex(body) END AS small_body
        FROM messages WHERE {{condition}} AND due <= :now ORDER BY due, position LIMIT :limit
    )"""
_LEASE = """
    UPDATE messages SET state = 'leased', due = ?, token = ?, owner = ?
    WHERE position IN (SELECT value FROM json_each(?))"""


def claim_rows(
    connection: Connection, queue: str, lane: str, limit: int, owner: str, now: float, until: float
) -> list[Row]:
    (part,) = parts(connection, state="ready", queue=queue, lane=lane)
    values = part.values | {"now": now, "limit": max(limit, 0)}
    [(batch,)] = connection.execute(_DUE_ROWS.format(condition=part.condition), values)
    token = new_id()
    claimed: list[Row] = []
    size = 0
    for id_, headers, small_body, seconds, fraction, *numbers in msgspec.json.decode(batch):
        if small_body is None:
            [(body,)] = connection.execute("SELECT body FROM messages WHERE id = ?", (id_,))
        else:
            body = bytes.fromhex(small_body)
        due = seconds + fraction / _DENOMINATOR
        claimed.append(
            Row(id_, queue, bytes.fromhex(headers), body, due, "leased", lane, token, owner, *numbers)
        )
        size += len(body)
        if size > CLAIM_BYTES:
            break
    if claimed:
        connection.execute(_LEASE, (until, token, owner, json_list([row.order for row in claimed])))
    return claimed
