"""Reads dead letters by cause. Every count here is answered by one index alone."""

import sqlite3
from typing import NamedTuple

from ..model import Group
from ..storage.bulk import as_json, select_rows
from .summaries import summaries

STRETCHES = 24
_SHORTEST_SPAN = 120.0
_DEAD = "FROM messages WHERE state = 'dead' AND failure_group = ?1"


class Extent(NamedTuple):
    id: str
    size: int
    first_at: float
    last_at: float


def read_extents(connection: sqlite3.Connection, only: str | None = None) -> list[Extent]:
    """The latest to grow first."""
    sql = f"""
        SELECT failure_group, count(*), min(died_at), max(died_at) FROM messages INDEXED BY dead_by_group
        WHERE state = 'dead' AND failure_group {">" if only is None else "="} ? GROUP BY 1 ORDER BY 4 DESC"""
    return [Extent(*row) for row in select_rows(connection, 4, sql, only or "")]


def read_group(connection: sqlite3.Connection, extent: Extent, now: float) -> Group:
    group, count, first_at, last_at = extent
    end = max(now, last_at) + 0.001
    start = min(first_at, end - _SHORTEST_SPAN)
    width = (end - start) / STRETCHES
    sql = f"SELECT (SELECT count(*) {_DEAD} AND died_at >= value AND died_at < value + ?2) FROM json_each(?3)"
    starts = as_json([start - 0.0005 + number * width for number in range(STRETCHES)])
    deaths = [each for (each,) in select_rows(connection, 1, sql, group, width, starts)]
    [latest] = summaries(connection, f"key = (SELECT key {_DEAD} ORDER BY died_at DESC LIMIT 1)", group)
    return Group(id=group, count=count, first_at=first_at, last_at=last_at, latest=latest, deaths=deaths)
