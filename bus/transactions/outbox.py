"""The outbox: a table in the application's database, written in the application's own transaction.

Only a worker's sweep deletes its rows. It first blanks them, then retires their receipts, and only then
deletes them, so a sweep that ends halfway leaves the next one enough to finish.
"""

import os
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Literal, Protocol

import msgspec
from msgspec import Struct

from ..errors import ConfigurationError
from ..messages.envelope import Envelope
from ..messages.headers import Headers
from ..messages.ids import new_id
from ..sending.parcels import Outgoing, When
from ..stores.contract import Put, Record, Store
from .relay import read_fence, relay_abandoned, retire_receipts
from .shared_database import Call, Execute, enqueue, enqueued

if TYPE_CHECKING:
    from ..bus import Bus

TABLE = "buslens_outbox"
_COLUMNS = "id TEXT PRIMARY KEY, store TEXT NOT NULL, message TEXT NOT NULL"
CREATE_TABLE = f"CREATE TABLE IF NOT EXISTS {TABLE} ({_COLUMNS})"
FILES_SPACE = "outbox-files"
BATCH = 200
# A blanking that a crash undid would have its messages relayed again. It is part of the statement,
# since that may be a transaction by itself.
_AND_FLUSH = """AND set_config(
    'synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'local'), true) <> ''"""

Dialect = Literal["sqlite", "postgresql"]


class Source(Protocol):
    """A followed database."""

    def sweep(self, bus: "Bus") -> None: ...

    def postgres_name(self) -> str | None:
        """Its name, if it is a PostgreSQL database."""


class _Entry(Struct, array_like=True):
    queue: str | None
    headers: Headers
    body: bytes | None
    when: When
    rest: list[Put]


class Outbox:
    def __init__(self, dialect: Dialect, execute: Execute) -> None:
        self._dialect = dialect
        self._execute = execute
        self._tag: str | None = None

    async def write(
        self, bus: "Bus", parcels: Sequence[Outgoing], call: Call, sqlite_file: str | None
    ) -> None:
        """In the caller's transaction, as is the table's creation."""
        if self._dialect == "postgresql":
            parcels = await enqueue(bus, parcels, self._execute, call)
        if not parcels:
            return
        tag = self._tag = self._tag or await call(store_tag, bus.store, sqlite_file)
        if not await self._exists():
            if self._dialect == "postgresql":
                await self._execute("SELECT pg_advisory_xact_lock(hashtext(?))", [TABLE])
            await self._execute(CREATE_TABLE, [])
        for start in range(0, len(parcels), BATCH):
            batch = parcels[start : start + BATCH]
            values = [value for parcel in batch for value in (parcel.envelope.id, tag, _encode(parcel))]
            await self._execute(f"INSERT INTO {TABLE} VALUES {', '.join(['(?, ?, ?)'] * len(batch))}", values)
        for parcel in parcels:
            parcel.in_outbox = True

    async def holding(self, bus: "Bus", parcels: Sequence[Outgoing]) -> set[str]:
        """The ids of those that were written and have not been undone."""
        kept = await enqueued(bus, parcels, self._execute)
        ids = [parcel.envelope.id for parcel in parcels if parcel.enqueued_at is None]
        if not ids or not await self._exists():
            return kept
        rows = await self._execute(f"SELECT id FROM {TABLE} WHERE id BETWEEN ? AND ?", [min(ids), max(ids)])
        return kept | {row[0] for row in rows}.intersection(ids)

    async def sweep(self, bus: "Bus", commit: Callable[[], Awaitable[object]]) -> None:
        if not await self._exists():
            return
        tag = store_tag(bus.store)
        oldest = f"SELECT id, message FROM {TABLE} WHERE store = ? ORDER BY id LIMIT {BATCH}"
        while True:
            # Ends any snapshot, so that the rows are newer than the fence.
            await commit()
            fence = read_fence(bus.store)
            if not (rows := await self._execute(oldest, [tag])):
                return
            if relay_abandoned(bus, [_decode(*row) for row in rows if row[1]], fence):
                ids = [row[0] for row in rows]
                chosen = f"id IN ({', '.join('?' * len(ids))})"
                flushed = _AND_FLUSH if self._dialect == "postgresql" else ""
                await self._execute(f"UPDATE {TABLE} SET message = '' WHERE {chosen} {flushed}", ids)
                await commit()
                retire_receipts(bus.store, ids)
                await self._execute(f"DELETE FROM {TABLE} WHERE {chosen}", ids)

    async def _exists(self) -> bool:
        if self._dialect == "sqlite":
            return bool(await self._execute("SELECT 1 FROM sqlite_master WHERE name = ?", [TABLE]))
        return bool(await self._execute("SELECT 1 WHERE to_regclass(?) IS NOT NULL", [TABLE]))


def store_tag(store: Store, sqlite_file: str | None = None) -> str:
    """What marks this store's rows, since two buses can share a database. Notes a file for the sweep."""
    keys = ["", sqlite_file] if sqlite_file else [""]
    while len(known := {each.key: each.value for each in store.records(FILES_SPACE, keys=keys)}) < len(keys):
        store.commit([[Put(Record(FILES_SPACE, key, new_id().encode()), version=0)] for key in keys])
    return known[""].decode()


def checked_dialect(name: str) -> Dialect:
    if name == "sqlite":
        return "sqlite"
    if name == "postgresql":
        return "postgresql"
    raise ConfigurationError(f"Buslens can keep its outbox in SQLite or PostgreSQL, but not in {name}.")


def sweepable_file(bus: "Bus", path: str) -> str:
    path = os.path.realpath(path)
    if bus.store.location == f"sqlite:///{path}":
        raise ConfigurationError(
            f"{path} is the bus's own store, which a transaction would lock. Keep the application's data "
            "in another file."
        )
    return path


def _encode(parcel: Outgoing) -> str:
    envelope = parcel.envelope
    entry = _Entry(envelope.queue, envelope.headers, envelope.body, parcel.when, list(parcel.rest))
    return msgspec.json.encode(entry).decode()


def _decode(message_id: str, text: str) -> Outgoing:
    entry = msgspec.json.decode(text, type=_Entry)
    envelope = Envelope(message_id, None, entry.headers, entry.queue, entry.body)
    return Outgoing(envelope, entry.when, entry.rest, in_outbox=True)
