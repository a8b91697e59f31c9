"""The inverted index: for each block of messages and each term, the messages that have it.

Words, payload fields and states all live here, so any mix of them, negated or not, is a few operations on
bits for each block, whether its terms are rare or common.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

import msgspec
from msgspec import Struct

from ..payloads import leaves, payload_data
from ..storage.bulk import as_json, select_one
from ..storage.counters import advance
from .members import BLOCK_SIZE, MEMBER, MOST_LISTED, is_listed, to_bits, to_stored, union
from .terms import UNPAIRED, Source, facet, of_value

_LAST_CHARACTER = "\U0010ffff"
_SCRUBBED_AT_ONCE = 5000
# Terms are read and written in order, so that each page of the table is visited once.
_in_order = msgspec.json.Encoder(order="sorted").encode
_decode_members = msgspec.json.Decoder(dict[str, str]).decode
_decode_found = msgspec.json.Decoder(dict[int, str | None]).decode


class Lookup(Struct, frozen=True):
    """The terms from `first` to `last` that end with `ending`."""

    first: str
    last: str
    ending: str = ""

    @classmethod
    def exactly(cls, term: str) -> "Lookup":
        return cls(term, term)

    @classmethod
    def starting(cls, start: str, ending: str = "") -> "Lookup":
        return cls(start, start + _LAST_CHARACTER, ending)


# Every message has a state, and loses it the moment it is deleted.
EVERY_MESSAGE = Lookup.starting(facet("state", ""))


def look_up(connection: sqlite3.Connection, lookup: Lookup, blocks: Iterable[int]) -> dict[int, int]:
    """The members in each of these blocks that has any."""
    sql = """
        SELECT json_group_object(wanted.value, (
            SELECT group_concat(members, ' ') FROM search_terms
            WHERE block = wanted.value AND term BETWEEN ?2 AND ?3
                AND (?4 = '' OR substr(term, -length(?4)) = ?4)
        )) FROM json_each(?1) AS wanted"""
    found = select_one(connection, sql, as_json(list(blocks)), lookup.first, lookup.last, lookup.ending)
    return {block: union(sets) for block, sets in _decode_found(found).items() if sets}


class BlockChanges:
    """What is to change in one block: the members to list under each source, and to take from it first."""

    def __init__(self) -> None:
        self.added: defaultdict[Source, str] = defaultdict(str)
        self.removed: defaultdict[Source, str] = defaultdict(str)
        self.values: defaultdict[tuple[str, str], str] = defaultdict(str)
        """Members by payload path and value."""
        self.dispatch_times: list[float] = []

    def store(self, connection: sqlite3.Connection, block: int, commit: int) -> None:
        if self.dispatch_times:
            connection.execute(
                """INSERT INTO search_blocks (block, earliest, latest) VALUES (?, ?, ?) ON CONFLICT DO UPDATE
                SET earliest = min(earliest, excluded.earliest), latest = max(latest, excluded.latest)""",
                (block, min(self.dispatch_times), max(self.dispatch_times)),
            )
        connection.execute("UPDATE search_blocks SET commit_sequence = ? WHERE block = ?", (commit, block))
        added = _by_term(self.added)
        for (path, text), members in self.values.items():
            for term in of_value(path, text):
                added[term] += members
        _change_block(connection, block, added, _by_term(self.removed))


def forget_payloads(connection: sqlite3.Connection, keys: Iterable[int]) -> None:
    """Before they are replaced. A word that a message's type has too comes back with its standing."""
    for key in keys:
        body = select_one(connection, "SELECT body FROM payloads WHERE message = ?", key)
        found = {term for leaf in (leaves(payload_data(body)) if body else ()) for term in of_value(*leaf)}
        # An error's text may need the mark too, and a needless one hides nothing.
        removed = dict.fromkeys(found - {UNPAIRED}, MEMBER[key % BLOCK_SIZE])
        _change_block(connection, key // BLOCK_SIZE, {}, removed)


def forget(connection: sqlite3.Connection, block: int, keys: Sequence[int]) -> None:
    """Take messages out of every result. Their other terms stay until the block is scrubbed."""
    gone = to_bits("".join(MEMBER[key % BLOCK_SIZE] for key in keys))
    sql = "SELECT json_group_object(term, members) FROM search_terms WHERE block = ? AND term BETWEEN ? AND ?"
    states = _decode_members(select_one(connection, sql, block, EVERY_MESSAGE.first, EVERY_MESSAGE.last))
    _write(connection, block, {term: to_stored(to_bits(members) & ~gone) for term, members in states.items()})
    sql = "UPDATE search_blocks SET stale = 1, commit_sequence = ? WHERE block = ?"
    connection.execute(sql, (advance(connection, "commit_sequence", 1), block))


def scrub(connection: sqlite3.Connection, block: int, after: str) -> str | None:
    """Clear deleted messages from some of a block's terms. Gives the term to go on after, if any."""
    page = "SELECT term, members FROM search_terms WHERE block = ?1 AND term > ?2 ORDER BY term LIMIT ?3"
    if kept := look_up(connection, EVERY_MESSAGE, [block]).get(block):
        sql = f"SELECT json_group_object(term, members) FROM ({page})"
        stored = _decode_members(select_one(connection, sql, block, after, _SCRUBBED_AT_ONCE))
        found = ((term, to_bits(members)) for term, members in stored.items())
        _write(
            connection,
            block,
            {
                term: to_stored(left) if (left := bits & kept) else ""
                for term, bits in found
                if bits & kept != bits
            },
        )
        if len(stored) == _SCRUBBED_AT_ONCE:
            return max(stored)
        connection.execute(
            """UPDATE search_blocks SET stale = 0, (earliest, latest) = (
                SELECT min(dispatched_at), max(dispatched_at) FROM messages
                WHERE key >= ?1 * ?2 AND key < (?1 + 1) * ?2
            ) WHERE block = ?1""",
            (block, BLOCK_SIZE),
        )
        return None
    sql = f"DELETE FROM search_terms WHERE block = ?1 AND term <= (SELECT max(term) FROM ({page}))"
    if connection.execute(sql, (block, "", 4 * _SCRUBBED_AT_ONCE)).rowcount:
        return after
    connection.execute("DELETE FROM search_blocks WHERE block = ?", (block,))
    return None


def _by_term(sources: dict[Source, str]) -> defaultdict[str, str]:
    members_by_term: defaultdict[str, str] = defaultdict(str)
    for (terms_of, *arguments), members in sources.items():
        for term in terms_of(*arguments):
            members_by_term[term] += members
    return members_by_term


def _change_block(
    connection: sqlite3.Connection, block: int, added: dict[str, str], removed: dict[str, str]
) -> None:
    sql = """
        SELECT json_group_object(term, members) FROM json_each(?2) AS wanted
        CROSS JOIN search_terms ON block = ?1 AND term = wanted.value"""
    stored = _decode_members(
        select_one(connection, sql, block, as_json(sorted(added.keys() | removed.keys())))
    )
    # Terms that come from the same source have the same members.
    bits_of = cache(to_bits)
    crowded = [term for term, members in added.items() if len(members) > MOST_LISTED]
    for term in {*stored, *crowded}:
        old, new = stored.get(term, ""), added.get(term, "")
        if term not in removed and is_listed(old) and len(old) + len(new) <= MOST_LISTED:
            added[term] = old + new
        elif (members := to_stored(to_bits(old) & ~bits_of(removed.get(term, "")) | bits_of(new))) != old:
            added[term] = members
        else:
            added.pop(term, None)
    _write(connection, block, added)


def _write(connection: sqlite3.Connection, block: int, members_by_term: dict[str, str]) -> None:
    if emptied := [term for term, members in members_by_term.items() if not members]:
        sql = "DELETE FROM search_terms WHERE block = ? AND term IN (SELECT value FROM json_each(?))"
        connection.execute(sql, (block, as_json(emptied)))
    if len(emptied) < len(members_by_term):
        sql = "INSERT OR REPLACE INTO search_terms SELECT ?, key, value FROM json_each(?) WHERE value != ''"
        connection.execute(sql, (block, _in_order(members_by_term).decode()))
