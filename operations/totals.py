"""Counts of outcomes that only grow. Rollups expire, so what each day adds is carried over in the store."""

import msgspec
from msgspec import Struct

from ..bus.stores.contract import Put, Record, Store
from ..collector.reading.activity import read_daily_counts
from ..collector.storage.rollups import DAY, OTHER, Label
from .sources import Sources

MOST_LABELS = 200
_SPACE, _KEY = "metrics", "totals"

Counts = dict[Label, dict[str, int]]


class _Ledger(Struct):
    totals: Counts = {}
    seen: dict[int, Counts] = {}
    """The recent days' rollups, as they were when last added."""
    since: int = 0
    """Earlier days are closed."""


def outcome_totals(sources: Sources) -> Counts | None:
    """By type and queue, the same from every process. None without the store."""
    return sources.store(lambda store: _brought_up_to_date(store, sources))


def _brought_up_to_date(store: Store, sources: Sources) -> Counts:
    while True:
        records = store.records(_SPACE, keys=[_KEY])
        ledger = msgspec.msgpack.decode(records[0].value, type=_Ledger) if records else _Ledger()
        days = sources.query(read_daily_counts, ledger.since)
        if days is None or days == ledger.seen:
            return ledger.totals
        for day, counts in days.items():
            _add_growth(ledger.totals, ledger.seen.get(day, {}), counts)
        # Yesterday stays open for events that arrive late.
        ledger.since = max(ledger.since, int(store.now() // DAY - 1) * DAY)
        ledger.seen = {day: counts for day, counts in days.items() if day >= ledger.since}
        record = Record(_SPACE, _KEY, msgspec.msgpack.encode(ledger))
        if not store.commit([[Put(record, records[0].version if records else 0)]]):
            return ledger.totals


def _add_growth(totals: Counts, before: Counts, after: Counts) -> None:
    for label, counts in after.items():
        total = totals.setdefault(label if label in totals or len(totals) < MOST_LABELS else OTHER, {})
        for outcome, count in counts.items():
            total[outcome] = total.get(outcome, 0) + max(0, count - before.get(label, {}).get(outcome, 0))
