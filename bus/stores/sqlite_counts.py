"""Counts rows without reading them all.

`tallies` holds the totals of rows up to the position in `tally_mark`, and triggers keep those true. Later
rows are counted when asked for, and join the tallies in batches: tallying each insert would add a page to
every dispatch's write.
"""

from collections import Counter
from sqlite3 import Connection

from .contract import MAIN_LANE, Count, RowState, across_lanes
from .sqlite_parts import Part, parts

TALLY_EVERY = 512
_FEW = 5000

_UNTALLIED = """
    SELECT queue, state, lane = '', count(*) FROM messages NOT INDEXED
    WHERE position > (SELECT position FROM tally_mark) GROUP BY 1, 2, 3"""


def note_inserts(connection: Connection, count: int, last_position: int) -> None:
    if last_position % TALLY_EVERY < count:
        connection.execute(
            f"""INSERT INTO tallies (queue, state, in_main_lane, total) {_UNTALLIED}
            ON CONFLICT (queue, state, in_main_lane) DO UPDATE SET total = total + excluded.total"""
        )
        connection.execute("DELETE FROM tallies WHERE total = 0")
        connection.execute("UPDATE tally_mark SET position = ?", (last_position,))


def note_deletes(connection: Connection) -> None:
    # SQLite gives the positions of deleted last rows to new ones, which must land beyond the mark.
    last = "(SELECT coalesce(max(position), 0) FROM messages)"
    connection.execute(f"UPDATE tally_mark SET position = {last} WHERE position > {last}")


def count_rows(connection: Connection, state: RowState | None, lane: str | None, now: float) -> list[Count]:
    totals: Counter[tuple[str, RowState, bool]] = Counter()
    if not lane:
        query = f"SELECT queue, state, in_main_lane, total FROM tallies UNION ALL {_UNTALLIED}"
        for queue, its_state, in_main_lane, total in connection.execute(query):
            totals[queue, its_state, in_main_lane] += total

    counts = []
    for part in parts(connection, state=state, lane=lane):
        total = _scan(connection, part) if lane else totals[part.queue, part.state, part.lane == MAIN_LANE]
        if total:
            query = f"SELECT min(due) FROM messages WHERE {part.condition}"
            [(earliest,)] = connection.execute(query, part.values)
            due = _count_due(connection, part, total, now)
            counts.append(Count(part.queue, part.state, total, due, earliest))
    return across_lanes(counts)


def _count_due(connection: Connection, part: Part, total: int, now: float) -> int:
    """Scans the due rows if they are few, and otherwise the rest, which then usually are."""
    query = f"SELECT 1 FROM messages WHERE {part.condition} AND due <= :now LIMIT 1 OFFSET {_FEW}"
    if connection.execute(query, part.values | {"now": now}).fetchall():
        return total - _scan(connection, part, "AND due > :now", now)
    return _scan(connection, part, "AND due <= :now", now)


def _scan(connection: Connection, part: Part, bound: str = "", now: float = 0.0) -> int:
    query = f"SELECT count(*) FROM messages WHERE {part.condition} {bound}"
    [(count,)] = connection.execute(query, part.values | {"now": now})
    return int(count)


def count_rows_before(
    connection: Connection, state: RowState | None, lane: str | None, before: tuple[float, int], now: float
) -> list[Count]:
    counts = []
    for part in parts(connection, state=state, lane=lane):
        query = f"""
            SELECT count(*), sum(due <= :now), min(due) FROM messages
            WHERE {part.condition} AND due <= :due AND (due < :due OR position < :order)"""
        [counted] = connection.execute(
            query, part.values | {"now": now, "due": before[0], "order": before[1]}
        )
        if counted[0]:
            counts.append(Count(part.queue, part.state, *counted))
    return across_lanes(counts)
