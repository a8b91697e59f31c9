"""Deletes old messages, a few at a time: by age, and then by size, with failures last."""

import math
import sqlite3

import msgspec
from msgspec import Struct

from ..model import STATES, State
from ..search.index import Lookup, forget, look_up, scrub
from ..search.members import keys_of
from ..search.terms import HAS_ERROR, facet
from ..storage.bulk import as_json, select_one, select_rows
from ..storage.chains import delete_chains_at
from ..storage.counters import read_counter, set_counter
from ..storage.failures import delete_unused_stacks
from ..storage.outgoing import trim_documents
from ..storage.presence import delete_old_presence
from ..storage.rollups import DAY, delete_old_rollups
from ..storage.size import file_size, used_size
from .lease import Lease

_MOST_AT_ONCE = 1024
_BYTES_AT_ONCE = 1024 * 1024
_AGE_CHECK_EVERY = 600.0
# Pruning goes a little below the cap, so that it is not needed again at once.
_PRUNED_TO = 0.9
_FEW_BLOCKS = 20
_CROWDED_FOR = 3600.0


class Retention(Struct, frozen=True):
    """The defaults, for limits that the file has no counter for."""

    max_age: float = 7 * DAY
    max_failure_age: float = 30 * DAY
    max_size: int = 2 * 1024**3
    sample: float = 1.0
    slow: float = 1.0

    @classmethod
    def of_file(cls, connection: sqlite3.Connection) -> "Retention":
        saved = {name: read_counter(connection, name) for name in cls.__struct_fields__}
        return cls(**{name: limit for name, limit in saved.items() if limit is not None})


class _Tier(Struct, frozen=True):
    states: tuple[State, ...]
    with_errors: bool = True


_ENDED_WELL: tuple[State, ...] = ("succeeded", "discarded")
_UNTROUBLED = _Tier(_ENDED_WELL, with_errors=False)
_NOT_DEAD = _Tier(tuple(state for state in STATES if state != "dead"))
_DEAD = _Tier(("dead",))
_IN_ORDER_OF_DELETION = (
    _UNTROUBLED,
    _Tier(_NOT_DEAD.states, with_errors=False),
    _Tier(_ENDED_WELL),
    _NOT_DEAD,
    _DEAD,
)


def prune(lease: Lease) -> None:
    now = lease.clock()
    with lease.file.read() as connection:
        retention = Retention.of_file(connection)
        aged_at, too_big = read_counter(connection, "aged_at"), file_size(connection) > retention.max_size
    aging = aged_at is None or abs(now - aged_at) >= min(_AGE_CHECK_EVERY, retention.max_age / 10)
    if not aging and not too_big:
        return
    with lease.write() as connection:
        delete_old_rollups(connection, now)
        delete_old_presence(connection, now)
        trim_documents(
            connection, now - retention.max_age, retention.max_size / 2 if too_big else math.inf, now
        )
        # A process that was pruning may have ended halfway.
        stale = connection.execute("SELECT block FROM search_blocks WHERE stale").fetchall()
    for (block,) in stale:
        scrub_block(lease, block)
    if aging:
        # A dead letter is in the store until someone acts on it, so age alone never removes its trace.
        _delete_tier(lease, _UNTROUBLED, now - retention.max_age, down_to=0)
        _delete_tier(lease, _NOT_DEAD, now - max(retention.max_age, retention.max_failure_age), down_to=0)
    if too_big:
        _shrink(lease, retention.max_size * _PRUNED_TO)
    with lease.write() as connection:
        delete_unused_stacks(connection)
        if aging:
            set_counter(connection, "aged_at", now)
    _give_back_space(lease)


def is_crowded(lease: Lease) -> bool:
    """Whether dead letters were lately deleted for room, so that indexing them again would only churn."""
    with lease.file.read() as connection:
        crowded_at = read_counter(connection, "crowded_at")
    return crowded_at is not None and abs(lease.clock() - crowded_at) < _CROWDED_FOR


def _give_back_space(lease: Lease) -> None:
    last_size = math.inf
    while True:
        lease.file.tidy()
        with lease.write() as connection:
            size = file_size(connection)
            if size == used_size(connection) or size >= last_size:
                return
        last_size = size


def _shrink(lease: Lease, size: float) -> None:
    while not _is_within(lease, size):
        # Back to the first tier after each deletion, since new successes may have arrived meanwhile.
        tier = next(
            (tier for tier in _IN_ORDER_OF_DELETION if _delete_tier(lease, tier, math.inf, size)), None
        )
        if tier is None:
            return
        if tier is _DEAD:
            with lease.write() as connection:
                set_counter(connection, "crowded_at", lease.clock())


def _delete_tier(lease: Lease, tier: _Tier, before: float, down_to: float) -> bool:
    """Oldest first, until the file is small enough. Says whether it deleted any."""
    with lease.file.read() as connection:
        sql = "SELECT block FROM search_blocks WHERE earliest < ? ORDER BY earliest"
        blocks = [block for (block,) in select_rows(connection, 1, sql, before)]
        members = _members(connection, tier, blocks)
    deleted = False
    for block in filter(members.get, blocks):
        while not _is_within(lease, down_to) and _delete_some(lease, block, tier, before):
            deleted = True
            # Where one block is much of the file, what its index frees may already be enough.
            if len(blocks) < _FEW_BLOCKS:
                scrub_block(lease, block)
        scrub_block(lease, block)
        if _is_within(lease, down_to):
            break
    return deleted


def _members(connection: sqlite3.Connection, tier: _Tier, blocks: list[int]) -> dict[int, int]:
    members = dict.fromkeys(blocks, 0)
    for state in tier.states:
        for block, bits in look_up(connection, Lookup.exactly(facet("state", state)), blocks).items():
            members[block] |= bits
    if not tier.with_errors:
        for block, bits in look_up(connection, Lookup.exactly(HAS_ERROR), blocks).items():
            members[block] &= ~bits
    return members


def _delete_some(lease: Lease, block: int, tier: _Tier, before: float) -> bool:
    sql = """
        SELECT json_group_array(key) FROM (
            SELECT key, sum(weight) OVER (ORDER BY key) - weight AS weight_before FROM (
                SELECT key, length(events) + min(coalesce(payload_size, 0), ?4 / 16) * 4 AS weight
                FROM messages WHERE key IN (SELECT value FROM json_each(?1)) AND updated_at < ?2
                ORDER BY key LIMIT ?3
            )
        ) WHERE weight_before < ?4"""
    with lease.write() as connection:
        candidates = as_json(keys_of(block, _members(connection, tier, [block])[block]))
        budget = min(_BYTES_AT_ONCE, used_size(connection) // 20)
        chosen = select_one(connection, sql, candidates, before, _MOST_AT_ONCE, budget)
        return delete_messages(connection, block, chosen)


def delete_messages(connection: sqlite3.Connection, block: int, chosen: str) -> bool:
    """`chosen` is a JSON list of keys in that block. Says whether there were any."""
    if keys := msgspec.json.decode(chosen, type=list[int]):
        delete_chains_at(connection, chosen)
        for table in ("failures", "logs", "payloads", "messages"):
            column = "key" if table == "messages" else "message"
            connection.execute(
                f"DELETE FROM {table} WHERE {column} IN (SELECT value FROM json_each(?))", (chosen,)
            )
        forget(connection, block, keys)
    return bool(keys)


def scrub_block(lease: Lease, block: int) -> None:
    with lease.file.read() as connection:
        after = (
            "" if select_one(connection, "SELECT stale FROM search_blocks WHERE block = ?", block) else None
        )
    while after is not None:
        with lease.write() as connection:
            after = scrub(connection, block, after)


def _is_within(lease: Lease, size: float) -> bool:
    with lease.file.read() as connection:
        return used_size(connection) <= size
