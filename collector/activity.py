"""Reads rollups: activity over time, and by type."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from math import ceil

import msgspec

from .histogram import percentiles
from .model import Activity, Tally, TypeActivity
from .storage.bulk import as_json, select_rows
from .storage.rollups import ALL, DAY, KEPT_FOR, SUMS_AS_JSON, Label, Sums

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
    connection: sqlite3.Connection, since: float, until: float, now: float
) -> list[TypeActivity]:
    _, start, end = _buckets(since, until, now)
    sql = f"SELECT type, queue, {SUMS_AS_JSON} FROM rollups WHERE width = ? AND start = ? AND type != ''"
    totals: defaultdict[Label, Sums] = defaultdict(Sums)
    for bucket in _widest_cover(start, end):
        for name, queue, sums in select_rows(connection, 3, sql, *bucket):
            totals[name, queue].add(_decode_sums(sums))
    found = [
        TypeActivity(type=name, queue=queue or None, tally=_tally(sums))
        for (name, queue), sums in sorted(totals.items())
        if sums.counts or sums.wait
    ]
    return sorted(found, key=lambda row: -(row.tally.dispatched + row.tally.succeeded + row.tally.failed))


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
