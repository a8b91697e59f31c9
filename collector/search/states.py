"""Which messages are in each state. Every page asks, so a block is read again only once it has changed."""

import sqlite3

from ..model import STATES, State
from ..storage.bulk import select_rows
from .index import Lookup, look_up
from .terms import facet

_Block = tuple[int, int, float]
"""Its number, its last commit, and its earliest time, which tells one file's from another's."""


class StateCounter:
    def __init__(self) -> None:
        self._known: dict[_Block, dict[State, int]] = {}

    def count(self, connection: sqlite3.Connection, among: dict[int, int] | None = None) -> dict[State, int]:
        """For every state: of all messages, or of these members by block."""
        counts = dict.fromkeys(STATES, 0)
        for (block, _, _), states in self._current(connection).items():
            if wanted := -1 if among is None else among.get(block, 0):
                for state, bits in states.items():
                    counts[state] += (bits & wanted).bit_count()
        return counts

    def _current(self, connection: sqlite3.Connection) -> dict[_Block, dict[State, int]]:
        rows = select_rows(connection, 3, "SELECT block, commit_sequence, earliest FROM search_blocks")
        known = self._known
        changed = [row[0] for row in rows if tuple(row) not in known]
        found = {
            state: look_up(connection, Lookup.exactly(facet("state", state)), changed)
            for state in STATES
            if changed
        }
        # Threads that race to here each replace it whole.
        self._known = current = {
            (block, commit, earliest): known.get((block, commit, earliest))
            or {state: members[block] for state, members in found.items() if block in members}
            for block, commit, earliest in rows
        }
        return current
