"""Merges a batch of stories into the traces, in one transaction: rows, search terms and rollups together."""

import sqlite3
from collections import defaultdict
from collections.abc import Collection
from operator import itemgetter
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from ...bus.diagnostics.failure import Failure
from ..events import Event, Finished, Received, merged
from ..payloads import leaves, preview
from ..search import terms
from ..search.index import BlockChanges, forget_payloads
from ..search.members import BLOCK_SIZE, MEMBER
from ..state import Standing, derive, needs_vouching
from ..story import Facts, Logged, Story
from .bulk import as_json, exactly, insert_rows, overwrite, select_one
from .chains import chain_row, store_chains
from .counters import advance
from .exports import Exported, exported, store_exports
from .failures import store_failures
from .logs import store_logs
from .rollups import RollupChanges

# A message that is put off for days keeps its first attempt and this many of its latest.
KEPT_ATTEMPTS = 100
_LONGEST_BODY_READ_FOR_A_LIST = 512
_LARGEST_STAMPS = 32 * 1024
_NAME_OF_HANDLER = itemgetter(0)

_COLUMNS = (
    *("key", "id", *Facts.__struct_fields__, *Standing.__struct_fields__),
    *("heard_at", "payload_size", "commit_sequence", "events"),
)
_OVERWRITE = overwrite(["key"], _COLUMNS[2:])
_PAYLOAD_COLUMNS = ("message", "preview", "truncated", "origin", "body", "stamps", "failure")
# Stamps are only ever added, so the longer list is the later one.
_MERGE_PAYLOAD = """DO UPDATE SET
    preview = coalesce(preview, excluded.preview), truncated = coalesce(truncated, excluded.truncated),
    origin = coalesce(origin, excluded.origin), body = coalesce(body, excluded.body),
    failure = coalesce(failure, excluded.failure),
    stamps = iif(length(excluded.stamps) > coalesce(length(stamps), 0), excluded.stamps, stamps)"""


class _Stored(Struct, array_like=True, gc=False):
    id: str
    key: int
    facts: Facts
    state: str
    attempts: int
    duration: float | None
    failure_group: str | None
    heard_at: float | None
    payload_size: int | None
    events: list[Event]


_FACTS = ", ".join(exactly(f"messages.{name}") for name in Facts.__struct_fields__)
# The events are JSON already, so they are spliced in as the last item without being parsed.
_READ_STORED = f"""
    SELECT '[' || group_concat(rtrim(json_array(
        messages.id, messages.key, json_array({_FACTS}), state, attempts,
        {exactly("duration")}, failure_group, heard_at, payload_size
    ), ']') || ',' || events || ']') || ']'
    FROM json_each(?) AS wanted CROSS JOIN messages ON messages.id = wanted.value"""
_decode_stored = msgspec.json.Decoder(list[_Stored]).decode


class Batch:
    def __init__(
        self, stories: list[Story], alive: Collection[str] = (), lapsed: Collection[str] = ()
    ) -> None:
        """`alive` are ids still running here. `lapsed` are ids whose state time alone may have changed."""
        self._stories = stories
        self._alive = alive
        self._revisited = {*alive, *lapsed}
        self._messages: list[tuple[Any, ...]] = []
        self._payloads: list[tuple[Any, ...]] = []
        self._failures: list[tuple[int, int, tuple[Failure, ...]]] = []
        self._logs: list[tuple[int, Logged]] = []
        self._chains: list[tuple[Any, ...]] = []
        self._exports: list[Exported] = []
        self._edited: list[tuple[int]] = []
        self._trimmed: list[tuple[int, int]] = []
        self._blocks: defaultdict[int, BlockChanges] = defaultdict(BlockChanges)
        self._rollups = RollupChanges()
        self.running: dict[str, str] = {}
        """Once stored: the producer of each message in the batch that only that process can speak for."""
        self.ids = [story.id for story in stories]

    def store(self, connection: sqlite3.Connection, now: float) -> None:
        revisited = self._revisited.difference(self.ids) if self._revisited else ()
        self.ids += revisited
        found = _decode_stored(select_one(connection, _READ_STORED, as_json(self.ids)) or "[]")
        stored = {message.id: message for message in found}
        # Log records alone make no story, when the events before them were shed.
        stories = [story for story in self._stories if story.events or story.id in stored]
        stories += [Story(old.id, old.facts, []) for old in found if old.id in revisited]
        commit = advance(connection, "commit_sequence", 1)
        newcomers = len(stories) - len(stored)
        last_key = advance(connection, "last_key", newcomers) - newcomers if newcomers else 0
        for story in stories:
            if (old := stored.get(story.id)) is None:
                last_key += 1
                self._merge(story, last_key, None, commit, now)
            else:
                self._merge(story, old.key, old, commit, now)
        insert_rows(connection, "messages", _COLUMNS, self._messages, _OVERWRITE)
        if self._edited:
            forget_payloads(connection, [key for (key,) in self._edited])
            sql = "UPDATE payloads SET body = NULL, preview = NULL, truncated = NULL WHERE message = ?"
            connection.executemany(sql, self._edited)
        insert_rows(connection, "payloads", _PAYLOAD_COLUMNS, self._payloads, _MERGE_PAYLOAD)
        store_failures(connection, self._failures)
        store_logs(connection, self._logs)
        store_chains(connection, self._chains)
        store_exports(connection, self._exports, now)
        for table in ("failures", "logs") if self._trimmed else ():
            connection.executemany(
                f"DELETE FROM {table} WHERE message = ? AND attempt BETWEEN 2 AND ?", self._trimmed
            )
        for block, changes in self._blocks.items():
            changes.store(connection, block, commit)
        self._rollups.store(connection)

    def _merge(self, story: Story, key: int, old: _Stored | None, commit: int, now: float) -> None:
        if story.trace:
            self._exports.append(exported(story, story.trace, story.facts, old.events if old else ()))
        if old is None:
            facts, events, heard_at, size = story.facts, merged(story.events), None, None
            self._rollups.add(facts, events)
        else:
            facts, events = old.facts.joined(story.facts), merged(old.events + story.events)
            heard_at, size = old.heard_at, old.payload_size
            self._rollups.replace(old.facts, old.events, facts, events)
            if story.edited:
                self._edited.append((key,))
            elif size is not None:
                story = replace(story, payload=None)
        if story.id in self._alive:
            heard_at = now
        standing = derive(events, now, heard_at)
        if needs_vouching(standing):
            self.running[story.id] = events[-1].producer
        if standing.attempts > KEPT_ATTEMPTS:
            events = [e for e in events if not 1 < e.attempt <= standing.attempts - KEPT_ATTEMPTS]
            self._trimmed.append((key, standing.attempts - KEPT_ATTEMPTS))
        if story.payload is not None:
            size = story.payload.size
        self._messages.append(
            (key, story.id, *astuple(facts), *astuple(standing), heard_at, size, commit, as_json(events))
        )
        if story.payload is not None or story.stamps:
            self._payloads.append(_payload_row(key, story))
        for attempt, failures in story.failures:
            self._failures.append((key, attempt, failures))
        if story.logs:
            self._logs += [(key, log) for log in story.logs]
        if facts.chain_id:
            self._chains.append(chain_row(key, facts, standing))
        self._index(story, key, old, facts, standing)

    def _index(self, story: Story, key: int, old: _Stored | None, facts: Facts, standing: Standing) -> None:
        changes, member = self._blocks[key // BLOCK_SIZE], MEMBER[key % BLOCK_SIZE]
        added = changes.added
        _list_standing(added, member, facts, standing)
        if old is not None:
            _list_standing(changes.removed, member, old.facts, old)
        if old is None or facts is not old.facts:
            changes.dispatch_times.append(facts.dispatched_at)
            if facts.flow_id or facts.request_id or facts.trace_id:
                added[terms.of_links, facts.flow_id, facts.request_id, facts.trace_id] += member
            if facts.parent_id or facts.chain_id or facts.keys:
                added[terms.of_place, facts.parent_id, facts.chain_id, facts.keys] += member
        if story.payload is not None:
            for leaf in leaves(story.payload.data)[: terms.MOST_VALUES]:
                changes.values[leaf] += member
        for event in story.events:
            if type(event) is Finished:
                added[terms.of_run, event.worker, *map(_NAME_OF_HANDLER, event.handlers)] += member
                if event.release:
                    added[terms.of_facet, "release", event.release] += member
                if event.error and event.outcome != "deferred":
                    for source in terms.sources_in(dict(story.failures).get(event.attempt, ())):
                        added[source] += member
            elif type(event) is Received:
                added[terms.of_run, event.worker] += member
                if event.release:
                    added[terms.of_facet, "release", event.release] += member


def _list_standing(
    members: defaultdict[terms.Source, str], member: str, facts: Facts, standing: Standing | _Stored
) -> None:
    members[terms.of_standing, facts.type, facts.queue, standing.state, standing.attempts] += member
    if standing.failure_group:
        members[terms.of_facet, "group", standing.failure_group] += member
    if standing.duration is not None:
        members[terms.of_duration, terms.duration_band(standing.duration)] += member


def _payload_row(key: int, story: Story) -> tuple[Any, ...]:
    stamps = as_json(story.stamps) if story.stamps else None
    if stamps and len(stamps) > _LARGEST_STAMPS:
        stamps = as_json([(stamp.type, "(too large to keep)") for stamp in story.stamps[:100]])
    if (payload := story.payload) is None:
        return key, None, None, story.origin, None, stamps, None
    shown = preview(payload.data) if len(payload.json) > _LONGEST_BODY_READ_FOR_A_LIST else None
    return (
        key,
        shown,
        int(payload.truncated),
        story.origin,
        payload.json,
        stamps,
        story.told and as_json(story.told),
    )
