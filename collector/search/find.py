"""Runs a plan: the newest matches after a cursor, read block by block until no older block can matter."""

import math
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...bus.quantities import format_duration
from ..storage.bulk import as_json, select_one, select_rows
from .errors import QueryError, QueryTooSlow
from .index import EVERY_MESSAGE, look_up
from .members import BLOCK_SIZE, keys_of
from .plan import Option, Plan

# A message's dispatch time and id, by which lists are ordered.
Position = tuple[float, str]
_Members = dict[int, int]

_FIRST_STRIDE = 3
_LONGEST_STRIDE = 27
_STEPS_BETWEEN_LOOKS_AT_THE_CLOCK = 100_000


def write_cursor(position: Position) -> str:
    return f"{position[0]!r}_{position[1]}"


def read_cursor(cursor: str | None) -> Position:
    if not cursor:
        return math.inf, ""
    moment, _, message_id = cursor.partition("_")
    try:
        if math.isfinite(float(moment)) and message_id and message_id.isprintable():
            return float(moment), message_id
    except ValueError:
        pass
    raise QueryError(
        "The cursor cannot be read. Pass the `next` of the page before, or start again without one."
    )


class Search:
    def __init__(self, connection: sqlite3.Connection, plan: Plan, timeout: float) -> None:
        self._connection = connection
        self._plan = plan
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout

    def newest(self, before: Position, count: int) -> list[Position]:
        found: list[Position] = []
        length = _FIRST_STRIDE
        with self._stopped_at_deadline():
            sql = """
                SELECT block, latest FROM search_blocks WHERE latest >= ? AND earliest <= ?
                ORDER BY latest DESC"""
            blocks = select_rows(self._connection, 2, sql, self._plan.since, min(self._plan.until, before[0]))
            while blocks and (len(found) < count or blocks[0][1] >= found[-1][0]):
                # Ever more blocks at a time: common terms end early, and rare ones need few statements.
                stride, blocks, length = blocks[:length], blocks[length:], min(length * 3, _LONGEST_STRIDE)
                matches = self._matches([block for block, _ in stride])
                for block, latest in stride:
                    if block in matches and (len(found) < count or latest >= found[-1][0]):
                        found += self._newest_of(keys_of(block, matches[block]), before, count)
                        found = sorted(found, reverse=True)[:count]
        return found

    def members(self, changed_after: int = -1) -> _Members:
        """Every match, in the blocks that a commit after `changed_after` has touched."""
        plan = self._plan
        sql = """
            SELECT block, earliest >= ?1 AND latest < ?2 FROM search_blocks
            WHERE latest >= ?1 AND earliest < ?2 AND commit_sequence > ?3"""
        with self._stopped_at_deadline():
            within = dict(select_rows(self._connection, 2, sql, plan.since, plan.until, changed_after))
            members = self._matches(list(within))
            for block, bits in members.items():
                if plan.conditions or not within[block]:
                    rows = self._passing(keys_of(block, bits), "messages.key", 1)
                    members[block] = sum(1 << key % BLOCK_SIZE for (key,) in rows)
        return members

    def _matches(self, blocks: list[int]) -> _Members:
        members = look_up(self._connection, EVERY_MESSAGE, blocks)
        for clause in self._plan.filters:
            matching: _Members = {}
            for option in clause.options:
                for block, bits in self._of_option(option, members).items():
                    matching[block] = matching.get(block, 0) | bits
            if clause.negated:
                matching = {block: bits & ~matching.get(block, 0) for block, bits in members.items()}
            members = {block: bits for block, bits in matching.items() if bits}
        return members

    def _of_option(self, option: Option, within: _Members) -> _Members:
        members = dict(within) if option.lookups else {}
        key = option.id and select_one(self._connection, "SELECT key FROM messages WHERE id = ?", option.id)
        if key and option.id_excludes_lookups:
            members = {}
        for lookup in option.lookups:
            if members:
                self._check_deadline()
                found = look_up(self._connection, lookup, members)
                members = {block: both for block, bits in found.items() if (both := bits & members[block])}
        if key:
            block, offset = divmod(key, BLOCK_SIZE)
            members[block] = members.get(block, 0) | within.get(block, 0) & 1 << offset
        return members

    def _newest_of(self, keys: list[int], before: Position, count: int) -> list[Position]:
        ending = (
            "AND (dispatched_at, messages.id) < (?, ?) ORDER BY dispatched_at DESC, messages.id DESC LIMIT ?"
        )
        # Newest keys first, so that the sorter turns most rows away at once.
        rows = self._passing(keys[::-1], "dispatched_at, messages.id", 2, ending, *before, count)
        return [(row[0], row[1]) for row in rows]

    def _passing(
        self, keys: list[int], columns: str, width: int, ending: str = "", *values: object
    ) -> list[list[Any]]:
        """The rows that also meet what the index cannot decide."""
        self._check_deadline()
        plan = self._plan
        sql = f"""
            SELECT {columns} FROM json_each(?) AS wanted CROSS JOIN messages ON messages.key = wanted.value
            WHERE dispatched_at >= ? AND dispatched_at < ?
                {"".join(f" AND {condition}" for condition, _ in plan.conditions)} {ending}"""
        thresholds = [threshold for _, parameters in plan.conditions for threshold in parameters]
        return select_rows(
            self._connection, width, sql, as_json(keys), plan.since, plan.until, *thresholds, *values
        )

    def _is_late(self) -> bool:
        return time.monotonic() >= self._deadline

    def _check_deadline(self) -> None:
        if self._is_late():
            raise QueryTooSlow(
                f"The search was stopped after {format_duration(self._timeout)}. "
                "Narrow it, for example with since:1d or a longer word."
            )

    @contextmanager
    def _stopped_at_deadline(self) -> Iterator[None]:
        self._connection.set_progress_handler(self._is_late, _STEPS_BETWEEN_LOOKS_AT_THE_CLOCK)
        try:
            yield
        except sqlite3.OperationalError:
            self._check_deadline()
            raise
        finally:
            self._connection.set_progress_handler(None, 0)
