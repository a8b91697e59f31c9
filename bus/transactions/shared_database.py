"""When the application's database is the store's too, its transaction writes the messages themselves."""

from collections.abc import Awaitable, Callable, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from ..limits.uniqueness import Locks
from ..sending.parcels import Outgoing
from ..stores.server_changes import PackedChanges
from ..transports.publishing import goes_straight

if TYPE_CHECKING:
    from ..bus import Bus

Execute = Callable[[str, Sequence[Any]], Awaitable[list[Sequence[Any]]]]
"""Runs one statement, written with `?` for each parameter, and gives its rows."""
Call = Callable[..., Awaitable[Any]]
"""Calls a function that blocks."""

# Set for the rest of the transaction, and undone with a savepoint, once a message has gone to the outbox.
_OUTBOX_IN_USE = "buslens.outbox_in_use"


@runtime_checkable
class DatabaseStore(Protocol):
    schema: str
    identity_sql: str
    """An expression that is the same for two connections only if they have one role in one database."""

    def has_identity(self, identity: str) -> bool: ...

    def borrow(self, work: Callable[[Any], None]) -> None:
        """Lend one of its connections."""


async def is_shared(bus: "Bus", execute: Execute, call: Call) -> bool:
    store = bus.store
    if not isinstance(store, DatabaseStore):
        return False
    [(identity,)] = await execute(f"SELECT {store.identity_sql}", [])
    return bool(await call(store.has_identity, identity))


async def enqueue(
    bus: "Bus", parcels: Sequence[Outgoing], execute: Execute, call: Call
) -> Sequence[Outgoing]:
    """Gives those left for the outbox: the first that needs it and, to keep their order, all after it."""
    store = bus.store
    if not isinstance(store, DatabaseStore):
        return parcels
    query = f"SELECT {store.identity_sql}, current_setting('{_OUTBOX_IN_USE}', true)"
    [(identity, outbox_in_use)] = await execute(query, [])
    if outbox_in_use or not await call(store.has_identity, identity):
        return parcels
    # A deduplication key is decided at the commit. Taken now, it would block other senders until then.
    direct = list(
        takewhile(lambda parcel: not (parcel.envelope.headers.unique or goes_straight(bus, parcel)), parcels)
    )
    if direct:
        now, locks = await call(store.now), Locks(store)
        packed = PackedChanges([[change for parcel in direct for change in parcel.changes(now, locks)]])
        await execute(
            f"""SELECT "{store.schema}".apply(
                CAST(CAST(? AS text) AS jsonb), ?, ?, CAST(ARRAY[] AS integer[]), string_to_array(?, ','))""",
            [packed.json.decode(), packed.blob, now, ",".join(packed.queues)],
        )
        for parcel in direct:
            parcel.enqueued_at = now
    if len(direct) < len(parcels):
        await execute(f"SELECT set_config('{_OUTBOX_IN_USE}', 'on', true)", [])
    return parcels[len(direct) :]


async def enqueued(bus: "Bus", parcels: Sequence[Outgoing], execute: Execute) -> set[str]:
    """The ids of those that the transaction has written into the store and not undone."""
    ids = [parcel.envelope.id for parcel in parcels if parcel.enqueued_at is not None]
    if not ids or not isinstance(bus.store, DatabaseStore):
        return set()
    query = f"""SELECT id FROM "{bus.store.schema}".messages WHERE id = ANY (string_to_array(?, ','))"""
    return {row[0] for row in await execute(query, [",".join(ids)])}
