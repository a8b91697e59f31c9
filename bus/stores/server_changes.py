"""Groups of changes as a server's program reads them: JSON for the fields, and one blob for all the bytes.

A group is a list of runs. The items of one run never name the same row or record twice, so a server may
apply them all at once. Offsets into the blob count from 1, as SQL and Lua do.

    ["insert" or "update", [[id, queue, lane, state, due, token, owner, attempts, failures, crashes,
                             deferrals, deaths, revision, offset, headers' size, body's size, guard]]]
    ["delete", [id], guard]
    ["renew", owner, until]
    ["put" or "drop", [[space, key, guard, rank, expires, offset, value's size]]]
"""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

import msgspec

from ..errors import StoreError
from ..quantities import format_size
from .contract import MAIN_LANE, Delete, Drop, Group, Insert, Put, Renew, Row, Update

# Redis takes 512 MiB in an argument. PostgreSQL takes 1 GiB in a statement, where a byte may be two digits.
LARGEST_COMMIT = 480 * 1024 * 1024

_fields_of = attrgetter(
    *("id", "queue", "lane", "state", "due", "token", "owner"),
    *("attempts", "failures", "crashes", "deferrals", "deaths", "revision"),
)
_Run = tuple[Any, ...]


class PackedChanges:
    def __init__(self, groups: Sequence[Group]) -> None:
        self.queues: set[str] = set()
        """Those whose waiting workers should wake."""
        self.records: set[tuple[str, str]] = set()
        self.inserts = False
        self._parts: list[bytes] = []
        self._offset = 1
        self.json = msgspec.json.encode([self._runs(group) for group in groups])
        self.size = len(self.json) + self._offset - 1
        if self.size > LARGEST_COMMIT:
            raise StoreError(
                f"A store on a server takes {format_size(LARGEST_COMMIT)} in one commit, and this one has "
                f"{format_size(self.size)}. Dispatch fewer messages at a time."
            )
        self.blob = b"".join(self._parts)

    def _runs(self, group: Group) -> list[_Run]:
        runs: list[_Run] = []
        alike: Any
        for kind, alike in groupby(group, type):
            if kind is Insert:
                self.inserts = True
                runs.append(("insert", [self._row(each.row, None) for each in alike]))
            elif kind is Delete:
                by_token = groupby(alike, attrgetter("token"))
                runs += [("delete", [each.id for each in run], token) for token, run in by_token]
            elif kind is Update:
                runs += _without_repeats("update", [self._row(each.row, each.token) for each in alike], 1)
            elif kind is Renew:
                runs += [("renew", each.owner, each.until) for each in alike]
            else:
                runs += _without_repeats("put" if kind is Put else "drop", list(map(self._record, alike)), 2)
        return runs

    def _row(self, row: Row, guard: str | None) -> _Run:
        if row.state == "ready" and row.lane == MAIN_LANE:
            self.queues.add(row.queue)
        offset, headers, body = self._offset, row.headers, row.body
        self._parts += (headers, body or b"")
        self._offset += len(headers) + len(body or b"")
        return (*_fields_of(row), offset, len(headers), None if body is None else len(body), guard)

    def _record(self, change: Put | Drop) -> _Run:
        if isinstance(change, Drop):
            self.records.add((change.space, change.key))
            return change.space, change.key, change.version
        record, offset = change.record, self._offset
        self.records.add((record.space, record.key))
        self._parts.append(record.value)
        self._offset += len(record.value)
        return (
            record.space,
            record.key,
            change.version,
            record.rank,
            record.expires,
            offset,
            len(record.value),
        )


def _without_repeats(kind: str, items: list[_Run], name_length: int) -> list[_Run]:
    runs: list[dict[_Run, _Run]] = [{}]
    for item in items:
        if item[:name_length] in runs[-1]:
            runs.append({})
        runs[-1][item[:name_length]] = item
    return [(kind, list(run.values())) for run in runs]
