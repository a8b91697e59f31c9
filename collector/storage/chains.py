"""The index of chains: a row for each, which follows its furthest step."""

import sqlite3
from collections.abc import Iterable
from typing import Any

from ..model import ChainState
from ..state import Standing
from ..story import Facts
from .bulk import insert_rows, overwrite

_COLUMNS = ("id", "step", "position", "state", "quiet_since")
_FURTHEST = f"{overwrite(_COLUMNS[:1], _COLUMNS[1:])} WHERE excluded.position >= position"
_ENDINGS: dict[str, ChainState] = {"dead": "failed", "failed": "failed", "discarded": "discarded"}


def chain_state(step_state: str, position: int, length: int) -> ChainState:
    if step_state == "succeeded" and position + 1 >= length:
        return "completed"
    return _ENDINGS.get(step_state, "running")


def chain_row(key: int, facts: Facts, standing: Standing) -> tuple[Any, ...]:
    state = chain_state(standing.state, facts.chain_position or 0, facts.chain_length or 0)
    return facts.chain_id, key, facts.chain_position, state, max(standing.updated_at, standing.due_at or 0)


def store_chains(connection: sqlite3.Connection, rows: Iterable[tuple[Any, ...]]) -> None:
    insert_rows(connection, "chains", _COLUMNS, list(rows), _FURTHEST)


def delete_chains_at(connection: sqlite3.Connection, keys: str) -> None:
    """Before the messages of these keys, a JSON list, are deleted."""
    sql = """
        DELETE FROM chains WHERE (id, step) IN (
            SELECT chain_id, key FROM messages WHERE key IN (SELECT value FROM json_each(?)))"""
    connection.execute(sql, (keys,))
