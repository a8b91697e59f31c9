"""Counts and histograms by time bucket, type and queue. They outlive the messages that they count."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import TypeVar

import msgspec
from msgspec import Struct

from ..events import DeadLettered, Discarded, Event, Finished, Received, RetryScheduled
from ..histogram import histogram
from ..story import Facts
from .bulk import as_json, insert_rows, overwrite, select_one

DAY = 86400
# Seconds in a bucket, and for how long buckets of that width are kept. Each width divides the next.
KEPT_FOR = {10: 2 * 3600, 60: 12 * 3600, 600: 3 * DAY, 3600: 15 * DAY, 6 * 3600: 45 * DAY, DAY: 100 * DAY}
FINEST, *_COARSER = KEPT_FOR
MOST_LABELS_A_DAY = 200

Label = tuple[str, str]
ALL: Label = ("", "")
OTHER: Label = ("(other)", "(other)")

_KEY = ("width", "start", "type", "queue")
_VALUES = ("counts", "wait", "run")
_OUTCOME_OF = {RetryScheduled: "retried", DeadLettered: "dead", Discarded: "discarded"}
_Key = tuple[int, int, str, str]
_T = TypeVar("_T")


class Sums(Struct, array_like=True):
    counts: dict[str, int] = {}
    wait: dict[int, int] = {}
    run: dict[int, int] = {}

    def add(self, other: "Sums", sign: int = 1) -> None:
        _add(self.counts, other.counts, sign)
        _add(self.wait, other.wait, sign)
        _add(self.run, other.run, sign)


SUMS_AS_JSON = "'[' || counts || ',' || wait || ',' || run || ']'"


class _Samples(Struct):
    outcomes: list[str] = []
    waits: list[float] = []
    runs: list[float] = []


class RollupChanges:
    def __init__(self) -> None:
        self._samples: defaultdict[tuple[int, float, str, str | None], _Samples] = defaultdict(_Samples)

    def add(self, facts: Facts, events: list[Event], sign: int = 1) -> None:
        self._samples[sign, facts.dispatched_at // FINEST, facts.type, facts.queue].outcomes.append(
            "dispatched"
        )
        self._add_events(facts, events, sign)

    def replace(self, old_facts: Facts, old_events: list[Event], facts: Facts, events: list[Event]) -> None:
        """Count a message as it is now, in place of what it was counted as."""
        if facts is old_facts and events[: len(old_events)] == old_events:
            self._add_events(facts, events[len(old_events) :], 1)
        else:
            self.add(old_facts, old_events, -1)
            self.add(facts, events)

    def store(self, connection: sqlite3.Connection) -> None:
        changes = self._by_bucket(connection)
        if not changes:
            return
        sql = f"""
            SELECT '{{' || group_concat('"' || wanted.key || '":' || {SUMS_AS_JSON}) || '}}'
            FROM json_each(?) AS wanted CROSS JOIN rollups ON (width, start, rollups.type, queue)
                = ({", ".join(f"json_extract(wanted.value, '$[{n}]')" for n in range(len(_KEY)))})"""
        stored = msgspec.json.decode(
            select_one(connection, sql, as_json(list(changes))) or "{}", type=dict[int, Sums]
        )
        rows = []
        for position, (key, change) in enumerate(changes.items()):
            sums = stored.get(position) or Sums()
            sums.add(change)
            rows.append((*key, as_json(sums.counts), as_json(sums.wait), as_json(sums.run)))
        insert_rows(connection, "rollups", _KEY + _VALUES, rows, overwrite(_KEY, _VALUES))

    def _add_events(self, facts: Facts, events: list[Event], sign: int) -> None:
        for event in events:
            if type(event) is Finished:
                if event.outcome in ("succeeded", "failed"):
                    samples = self._samples[sign, event.at // FINEST, facts.type, facts.queue]
                    samples.outcomes.append(event.outcome)
                    samples.runs.append(event.duration)
            elif type(event) is Received:
                self._samples[sign, event.at // FINEST, facts.type, facts.queue].waits.append(
                    event.at - event.due_at
                )
            elif outcome := _OUTCOME_OF.get(type(event)):
                self._samples[sign, event.at // FINEST, facts.type, facts.queue].outcomes.append(outcome)

    def _by_bucket(self, connection: sqlite3.Connection) -> dict[_Key, Sums]:
        changes: defaultdict[_Key, Sums] = defaultdict(Sums)
        labels_by_day: dict[int, set[Label]] = {}
        for (sign, bucket, name, queue), samples in self._samples.items():
            start = int(bucket) * FINEST
            if (day := start - start % DAY) not in labels_by_day:
                labels_by_day[day] = _labels_of(connection, day)
            label, labels = (name, queue or ""), labels_by_day[day]
            if len(labels) < MOST_LABELS_A_DAY:
                labels.add(label)
            sums = Sums(Counter(samples.outcomes), histogram(samples.waits), histogram(samples.runs))
            changes[FINEST, start, *(label if label in labels else OTHER)].add(sums, sign)
            changes[FINEST, start, *ALL].add(sums, sign)
        for (_, start, name, queue), sums in list(changes.items()):
            for width in _COARSER:
                changes[width, start - start % width, name, queue].add(sums)
        return changes


def delete_old_rollups(connection: sqlite3.Connection, now: float) -> None:
    for width, kept_for in KEPT_FOR.items():
        connection.execute(
            "DELETE FROM rollups WHERE width = ? AND start < ?", (width, now - kept_for - width)
        )


def _labels_of(connection: sqlite3.Connection, day: int) -> set[Label]:
    sql = "SELECT json_group_array(json_array(type, queue)) FROM rollups WHERE width = ? AND start = ?"
    return msgspec.json.decode(select_one(connection, sql, DAY, day), type=set[Label]) - {ALL, OTHER}


def _add(total: dict[_T, int], more: Mapping[_T, int], sign: int) -> None:
    if not total and sign == 1:
        total.update(more)
        return
    for key, count in more.items():
        if result := total.get(key, 0) + sign * count:
            total[key] = result
        else:
            del total[key]
