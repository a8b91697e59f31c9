"""Reads rollups: activity over time, and by type."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from math import ceil
from typing import Literal

import msgspec

from ..histogram import percentiles
from ..model import Activity, Tally, TypeActivity
from ..storage.bulk import as_json, select_rows
from ..storage.rollups import ALL, DAY, KEPT_FOR, OTHER, SUMS_AS_JSON, Label, Sums

Order = Literal["dispatched", "failed", "dead"]

_MOST_BUCKETS = 200
_decode_sums = msgspec.json.Decoder(Sums).decode


def read_activity(connection: sqlite3.Connection, since: float, until: float, now: float) -> Activity:
    width, start, end = _buckets(since, until, now)
    sql = f"""
        SELECT start, {SUMS_AS_JSON} FROM json_each(?) AS wanted
        CROSS JOIN rollups ON (width, start, rollups.type, queue) = (?, wanted.value, ?, ?)"""
    starts = list(range(start, end, width))
    rows = select_rows(connection, 2, sql, as_json(starts), width, *ALL)
    found = {bucket: _decode_sums(sums) for bucket, sums in rows}
    total = Sums()
    for sums in found.values():
        total.add(sums)
    buckets = [_tally(found.get(bucket) or Sums()) for bucket in starts]
    return Activity(start=start, width=width, buckets=buckets, total=_tally(total))


def read_by_type(
    connection: sqlite3.Connection, since: float, until: float, now: float, order: Order, limit: int
) -> list[TypeActivity]:
    """Ranked on counts alone, since merging histograms is the costly part."""
    _, start, end = _buckets(since, until, now)
    cover = as_json(list(_widest_cover(start, end)))
    in_cover = """json_each(?) AS bucket CROSS JOIN rollups
        ON width = json_extract(bucket.value, '$[0]') AND start = json_extract(bucket.value, '$[1]')"""
    ranking = f"""
        SELECT rollups.type, queue FROM {in_cover} WHERE rollups.type != '' AND counts || wait != '{{}}{{}}'
        GROUP BY 1, 2
        ORDER BY {_total(order)} DESC, {_total("succeeded")} + {_total("failed")} DESC, 1, 2 LIMIT ?"""
    sql = f"SELECT {SUMS_AS_JSON} FROM {in_cover} AND rollups.type = ? AND queue = ?"
    found = []
    for name, queue in select_rows(connection, 2, ranking, cover, limit):
        total = Sums()
        for (sums,) in select_rows(connection, 1, sql, cover, name, queue):
            total.add(_decode_sums(sums))
        found.append(TypeActivity(type=name, queue=queue or None, tally=_tally(total)))
    return found


def read_daily_counts(connection: sqlite3.Connection, since: int) -> dict[int, dict[Label, dict[str, int]]]:
    """Counts by outcome for each type and queue, by the start of each UTC day from `since` on."""
    sql = "SELECT start, type, queue, counts FROM rollups WHERE width = ? AND start >= ? AND type != ''"
    days: defaultdict[int, dict[Label, dict[str, int]]] = defaultdict(dict)
    for day, name, queue, counts in select_rows(connection, 4, sql, DAY, since):
        days[day][name, queue] = msgspec.json.decode(counts, type=dict[str, int])
    return days


def read_labels(connection: sqlite3.Connection) -> list[Label]:
    """Each type with its queue, the latest to be seen first."""
    sql = """
        SELECT type, queue FROM rollups WHERE width = ? AND type NOT IN ('', ?)
        GROUP BY 1, 2 ORDER BY max(start) DESC, 1, 2"""
    return [(name, queue) for name, queue in select_rows(connection, 2, sql, DAY, OTHER[0])]


def _total(outcome: str) -> str:
    return f"total(json_extract(counts, '$.{outcome}'))"


def _buckets(since: float, until: float, now: float) -> tuple[int, int, int]:
    """The finest width that is still kept and gives few enough buckets, and the period rounded out to it."""
    since = max(since, min(until, now) - KEPT_FOR[DAY])
    until = min(until, since + _MOST_BUCKETS * DAY)
    fitting = (
        w for w, kept in KEPT_FOR.items() if until - since <= w * _MOST_BUCKETS and since >= now - kept
    )
    width = next(fitting, DAY)
    return width, int(since // width) * width, ceil(until / width) * width


def _widest_cover(start: int, end: int) -> Iterator[tuple[int, int]]:
    while start < end:
        width = max(width for width in KEPT_FOR if start % width == 0 and start + width <= end)
        yield width, start
        start += width


def _tally(sums: Sums) -> Tally:
    return Tally(**sums.counts, wait=percentiles(sums.wait), run=percentiles(sums.run))
