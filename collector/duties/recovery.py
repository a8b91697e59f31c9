"""Reads back from the store what the traces missed: journaled successes, and dead letters."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from ...bus import journal
from ...bus.diagnostics.redaction import Redactor
from ...bus.messages.headers import Headers
from ...bus.stores.contract import Drop, Record, Row, Store
from ..events import RECOVERED, Finished
from ..reading.stored_rows import note_of
from ..recording.notes import Note, stories_of
from ..storage.bulk import as_json, select_rows
from ..storage.counters import read_counter, set_counter
from ..storage.ingest import Batch
from .lease import Lease
from .retention import is_crowded

_RECORDS_AT_ONCE = 20
_ROWS_AT_ONCE = 500
_BODIES_AT_ONCE = 50


class _Progress(Struct):
    began_at: float
    after: tuple[float, int] | None = None


def replay_journal(lease: Lease, store: Store, grace: float) -> None:
    """Record the successes that their worker has not recorded within `grace` seconds."""
    written_by = store.now() - grace
    while records := store.records(journal.SPACE, rank_by=written_by, limit=_RECORDS_AT_ONCE):
        batch = Batch(stories_of(note for record in records for note in _success_notes(record)))
        with lease.write() as connection:
            batch.store(connection, lease.clock())
        store.commit([[Drop(record.space, record.key, record.version)] for record in records], durable=False)


def index_dead_letters(lease: Lease, store: Store, grace: float, recheck_after: float) -> None:
    """Record the deaths that the traces lack. Progress is kept in the traces, and so is deleted with them.

    A death can commit late, behind the point already reached, so it starts over every `recheck_after` s.
    """
    if is_crowded(lease):
        return
    name = f"dead_letters {store_name(store)}"
    with lease.file.read() as connection:
        saved = read_counter(connection, name)
    progress = msgspec.json.decode(saved, type=_Progress) if saved else None
    if progress is None or abs(lease.clock() - progress.began_at) >= recheck_after:
        progress = _Progress(lease.clock())
    died_by = store.now() - grace
    while rows := store.rows(state="dead", due_by=died_by, after=progress.after, limit=_ROWS_AT_ONCE):
        missing = _not_traced_as_dead(lease, rows)
        for start in range(0, len(missing), _BODIES_AT_ONCE):
            whole = store.rows(ids=missing[start : start + _BODIES_AT_ONCE], state="dead", bodies=True)
            batch = Batch(stories_of(map(note_of, whole)))
            with lease.write() as connection:
                batch.store(connection, lease.clock())
        progress.after = rows[-1].due, rows[-1].order
        with lease.write() as connection:
            # A file that was deleted meanwhile has none of the earlier rows.
            if read_counter(connection, name) != saved:
                return
            set_counter(connection, name, saved := as_json(progress))


def store_name(store: Store) -> str:
    """Tells stores apart without writing down a password."""
    return Redactor().text(store.location)


def _success_notes(record: Record) -> Iterator[Note]:
    try:
        entry = journal.read_entry(record)
    except ValueError:
        # A damaged record must not hold up those behind it.
        return
    for success in entry.successes:
        headers = Headers(
            success.type,
            success.dispatched_at,
            None,
            success.parent_id,
            success.flow_id,
            chain=success.chain,
            trace=success.trace,
        )
        finished = Finished(
            success.started_at + success.duration,
            success.attempt,
            RECOVERED,
            0,
            "succeeded",
            entry.worker,
            success.started_at,
            success.duration,
        )
        yield Note(success.id, headers, success.queue, None, (finished,))


def _not_traced_as_dead(lease: Lease, rows: list[Row]) -> list[str]:
    sql = "SELECT id, attempts FROM messages WHERE id IN (SELECT value FROM json_each(?)) AND state = 'dead'"
    with lease.file.read() as connection:
        traced = dict(select_rows(connection, 2, sql, as_json([row.id for row in rows])))
    return [row.id for row in rows if traced.get(row.id, -1) < row.attempts]
