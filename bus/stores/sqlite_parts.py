"""Splits a question about rows into parts that are each one ordered stretch of an index.

Asking part by part makes the cost follow the number of queues, and not the number of rows or lanes.
"""

from collections.abc import Iterator
from sqlite3 import Connection
from typing import NamedTuple, get_args

from .contract import MAIN_LANE, RowState

# SQLite uses a partial index only when the query repeats its condition.
_MAIN_LANE = "lane = ''"
_OTHER_LANES = "lane != ''"
_ONE_LANE = "lane != '' AND lane = :lane"

_QUEUES = """
    WITH RECURSIVE queues (name) AS (
        SELECT min(queue) FROM messages WHERE {lanes}
        UNION ALL
        SELECT (SELECT min(queue) FROM messages WHERE {lanes} AND queue > name) FROM queues WHERE name NOTNULL
    )
    SELECT name FROM queues WHERE name NOTNULL"""


class Part(NamedTuple):
    condition: str
    values: dict[str, object]
    queue: str
    state: RowState


def parts(
    connection: Connection,
    *,
    state: RowState | None = None,
    queue: str | None = None,
    lane: str | None = None,
) -> Iterator[Part]:
    for lanes in _lane_conditions(lane):
        if queue is None:
            queues = [name for (name,) in connection.execute(_QUEUES.format(lanes=lanes), {"lane": lane})]
        else:
            queues = [queue]
        condition = f"{lanes} AND queue = :queue AND state = :state"
        for name in queues:
            for each in (state,) if state else get_args(RowState):
                yield Part(condition, {"lane": lane, "queue": name, "state": each}, name, each)


def _lane_conditions(lane: str | None) -> tuple[str, ...]:
    if lane is None:
        return (_MAIN_LANE, _OTHER_LANES)
    return (_MAIN_LANE,) if lane == MAIN_LANE else (_ONE_LANE,)
