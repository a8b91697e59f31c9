"""Splits a question about rows into parts that are each one ordered stretch of an index.

Asking part by part makes the cost follow the number of queues, and not the number of rows or lanes.
"""

from collections.abc import Iterator
from sqlite3 import Connection
from typing import NamedTuple, get_args

from .contract import MAIN_LANE, RowState

# SQLite uses a partial index only when the query repeats its condition.
_LANES = {MAIN_LANE: "lane = ''", None: "lane != ''"}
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
    lane: str | None
    """None stands for every lane but the main one."""


def parts(
    connection: Connection,
    *,
    state: RowState | None = None,
    queue: str | None = None,
    lane: str | None = None,
) -> Iterator[Part]:
    for its_lane in (MAIN_LANE, None) if lane is None else (lane,):
        lanes = _LANES.get(its_lane, _ONE_LANE)
        if queue is None:
            queues = [name for (name,) in connection.execute(_QUEUES.format(lanes=lanes), {"lane": lane})]
        else:
            queues = [queue]
        condition = f"{lanes} AND queue = :queue AND state = :state"
        for name in queues:
            for each in (state,) if state else get_args(RowState):
                yield Part(condition, {"lane": lane, "queue": name, "state": each}, name, each, its_lane)
