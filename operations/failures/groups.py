"""Dead letters by cause, each group with its note."""

import re
from sqlite3 import Connection

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from ...bus.diagnostics.failure import Failure
from ...bus.stores.contract import Drop, Put, Record, Store
from ...collector.model import Group, Summary
from ...collector.reading.groups import read_extents, read_group
from .. import audit
from ..inputs import InputError, NotFound, check_page_size, clean_id
from ..sources import Sources
from .common import InCommon, in_common

LONGEST_NOTE = 2000
_NOTES = "group-notes"
_NOTES_KEPT_FOR = 365 * 86400.0


class Note(Struct, frozen=True):
    text: str
    actor: str
    at: float


class NotedGroup(Group, frozen=True, kw_only=True):
    note: Note | None


class GroupList(Struct, frozen=True, kw_only=True):
    items: list[NotedGroup]
    """The latest to grow first."""
    total: int
    missing: tuple[str, ...] = ()


class GroupView(Struct, frozen=True, kw_only=True):
    id: str
    group: Group | None
    """None once it has no dead letters left."""
    example: Summary
    failure: Failure | None
    note: Note | None
    in_common: InCommon | None
    missing: tuple[str, ...] = ()


def clean_group_id(pasted: str) -> str:
    if not re.fullmatch("[0-9a-f]{12}", cleaned := clean_id(pasted).removeprefix("group:")):
        raise InputError(f"{pasted[:60]!r} is not the id of a failure group, which has 12 hex digits.")
    return cleaned


def group_list(sources: Sources, limit: int = 20) -> GroupList:
    check_page_size(limit)
    now = sources.now()

    def read(connection: Connection) -> tuple[list[Group], int]:
        extents = read_extents(connection)
        return [read_group(connection, extent, now) for extent in extents[:limit]], len(extents)

    groups, total = sources.query(read) or ([], 0)
    notes = sources.store(lambda store: _notes(store, [group.id for group in groups])) or {}
    items = [NotedGroup(**asdict(group), note=notes.get(group.id)) for group in groups]
    return GroupList(items=items, total=total, missing=sources.missing)


def group_view(sources: Sources, pasted: str) -> GroupView | None:
    """None when the traces have never heard of it."""
    group_id, now = clean_group_id(pasted), sources.now()
    found = sources.query(
        lambda connection: [read_group(connection, each, now) for each in read_extents(connection, group_id)]
    )
    group = found[0] if found else None
    former = None if group else sources.traces(lambda traces: traces.messages(f"group:{group_id}", None, 1))
    if not (example := group.latest if group else former.items[0] if former and former.items else None):
        sources.require_both()
        return None
    trace = sources.traces(lambda traces: traces.message(example.id))
    failures = [attempt.failures[0] for attempt in (trace.attempts if trace else ()) if attempt.failures]
    return GroupView(
        id=group_id,
        group=group,
        example=example,
        failure=failures[-1] if failures else None,
        note=(sources.store(lambda store: _notes(store, [group_id])) or {}).get(group_id),
        in_common=sources.traces(lambda traces: in_common(traces, group)) if group else None,
        missing=sources.missing,
    )


def set_note(store: Store, sources: Sources, pasted: str, text: str, *, actor: str) -> Note | None:
    """An empty text deletes it. It outlives the group's dead letters, in case the cause returns."""
    group_id, now = clean_group_id(pasted), store.now()
    text = "\n".join(text.strip().splitlines()).encode(errors="replace").decode()
    if len(text) > LONGEST_NOTE:
        raise InputError(f"The note has {len(text):,} characters. Keep it to {LONGEST_NOTE:,}.")
    if not _notes(store, [group_id]) and not sources.traces(lambda traces: traces.count(f"group:{group_id}")):
        sources.require_both()
        raise NotFound(pasted, "failure group")
    note = Note(text, actor, now) if text else None
    record = Record(_NOTES, group_id, msgspec.json.encode(note), now, now + _NOTES_KEPT_FOR)
    store.commit([[Put(record) if note else Drop(_NOTES, group_id)]])
    action, link = "wrote a note on" if note else "deleted the note on", f"/dead-letters/groups/{group_id}"
    audit.record(
        store, actor=actor, action=action, subject=f"the failure group {group_id}", reason=text, link=link
    )
    return note


def _notes(store: Store, ids: list[str]) -> dict[str, Note]:
    records = store.records(_NOTES, keys=ids, limit=len(ids))
    return {record.key: msgspec.json.decode(record.value, type=Note) for record in records}
