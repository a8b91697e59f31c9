"""Reads how messages belong together: chains, and the tree of causes."""

import sqlite3
from collections import defaultdict

from ..model import Brood, State, Summary
from ..storage.bulk import select_one, select_rows
from .summaries import summaries

STALLED_AFTER = 300.0
"""Seconds for which a chain's step may be due, or running, before the chain counts as stalled."""
NAMED_CHILDREN = 3
_MOST_TYPES = 20
_MOST_ANCESTORS = 12
_FILTERS = {"": "?1 = ?1", "stalled": "state = 'running' AND quiet_since < ?1"}


def _condition(state: str, now: float) -> tuple[str, str | float]:
    return _FILTERS.get(state, "state = ?1"), now - STALLED_AFTER if state == "stalled" else state


def read_chain_fronts(
    connection: sqlite3.Connection, state: str, before: str, limit: int, now: float
) -> list[Summary]:
    """The furthest step of each chain whose id is below `before`, newest first."""
    condition, value = _condition(state, now)
    chosen = f"SELECT step FROM chains WHERE {condition} AND id < ?2 ORDER BY id DESC LIMIT ?3"
    return summaries(connection, f"key IN ({chosen}) ORDER BY chain_id DESC", value, before, limit)


def count_chains(connection: sqlite3.Connection, state: str, now: float) -> int:
    condition, value = _condition(state, now)
    return int(select_one(connection, f"SELECT count(*) FROM chains WHERE {condition}", value))


def read_chain_front(connection: sqlite3.Connection, chain_id: str) -> Summary | None:
    return next(iter(summaries(connection, "key = (SELECT step FROM chains WHERE id = ?)", chain_id)), None)


def read_steps(connection: sqlite3.Connection, chain_id: str, positions: range) -> dict[int, Summary]:
    """A message that began its chain by adding steps is not marked as one, but has the chain's id."""
    condition = "(chain_id = ?1 AND chain_position >= ?2 AND chain_position < ?3) OR (id = ?1 AND ?2 = 0)"
    found = summaries(connection, condition, chain_id, positions.start, positions.stop)
    return {step.chain_position or 0: step for step in found}


def read_on_error(connection: sqlite3.Connection, step_id: str) -> tuple[str | None, Summary | None]:
    """The type of a step's `on_error`, and the latest such message that the step has set off."""
    name = select_one(connection, "SELECT on_error FROM messages WHERE id = ?", step_id)
    condition = "parent_id = ? AND failure IS NOT NULL ORDER BY dispatched_at DESC LIMIT 1"
    return name, next(iter(summaries(connection, condition, step_id) if name else ()), None)


def read_ancestors(connection: sqlite3.Connection, message: Summary) -> list[Summary]:
    """The nearest few, the furthest first."""
    found: list[Summary] = []
    while message.parent_id and len(found) < _MOST_ANCESTORS:
        if not (parents := summaries(connection, "id = ?", message.parent_id)):
            break
        found.insert(0, message := parents[0])
    return found


def read_broods(connection: sqlite3.Connection, parent_id: str) -> list[Brood]:
    """In the order in which each type was first dispatched."""
    sql = "SELECT type, state, count(*) FROM messages WHERE parent_id = ? GROUP BY 1, 2 ORDER BY min(id)"
    states: defaultdict[str, dict[State, int]] = defaultdict(dict)
    for name, state, count in select_rows(connection, 3, sql, parent_id):
        states[name][state] = count
    sql = "SELECT id FROM messages WHERE parent_id = ? AND type = ? ORDER BY dispatched_at LIMIT ?"
    return [
        Brood(
            name, counts, [row[0] for row in select_rows(connection, 1, sql, parent_id, name, NAMED_CHILDREN)]
        )
        for name, counts in list(states.items())[:_MOST_TYPES]
    ]
