"""Reads what a web request has set off, in its own process and in workers."""

import sqlite3

from msgspec import Struct

from ..model import State, Summary
from ..storage.bulk import as_json, select_rows
from .summaries import summaries


class Effects(Struct):
    states: dict[State, int] = {}
    handler_time: float = 0.0
    """Seconds in the last attempt of each message. An inline one inside another counts once."""
    waiting_on: set[str] = set()
    """Queues."""


def read_effects(connection: sqlite3.Connection, request_ids: list[str]) -> dict[str, Effects]:
    sql = """
        SELECT request_id, state, queue, count(*),
            total(iif(worker IS NULL AND parent_id IS NOT NULL, 0, duration))
        FROM messages WHERE request_id IN (SELECT value FROM json_each(?)) GROUP BY 1, 2, 3"""
    found = {request_id: Effects() for request_id in request_ids}
    for request_id, state, queue, count, seconds in select_rows(connection, 5, sql, as_json(request_ids)):
        effects = found[request_id]
        effects.states[state] = effects.states.get(state, 0) + count
        effects.handler_time += seconds
        if state in ("queued", "throttled", "retrying") and queue:
            effects.waiting_on.add(queue)
    return found


def read_descendants(connection: sqlite3.Connection, request_id: str, limit: int) -> list[Summary]:
    """Messages that handlers dispatched, and any that failed, with the failures sure of a place."""
    failed = "state IN ('dead', 'failed', 'retrying')"
    condition = f"request_id = ? AND (parent_id IS NOT NULL OR {failed}) ORDER BY NOT {failed}, id LIMIT ?"
    found = summaries(connection, condition, request_id, limit)
    # A chain's next step comes after its siblings, though its id was made before theirs.
    return sorted(found, key=lambda each: (bool(each.chain_position), each.id))
