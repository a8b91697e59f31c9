"""`with bus.transaction(connection)`."""

import contextlib
import threading
from collections.abc import Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any

from ..errors import ConfigurationError
from ..handling.drivers import ASYNC, SYNC, Driver, run_sync
from ..handling.strands import current_strand
from ..sending.parcels import Outgoing, Parcel, discard
from .connections import Connection
from .outbox import sweepable_file
from .shared_database import is_shared
from .transaction import ROLLED_BACK, Transaction

if TYPE_CHECKING:
    from ..bus import Bus

# By the id of the connection, which each transaction keeps alive.
_open: dict[int, "ConnectionTransaction"] = {}


class ConnectionTransaction(Transaction):
    def __init__(self, bus: "Bus", connection: Connection) -> None:
        super().__init__(bus)
        self.connection = connection
        self._thread = threading.get_ident()
        self._file: str | None = None
        self._seen = 0
        self._written: list[Outgoing] = []

    async def begin(self, driver: Driver) -> None:
        bus, connection = self.bus, self.connection
        if bus.transactions.needs_outbox:
            await self._check_sweepable(driver)
        await connection.begin()
        _open[id(connection.raw)] = self
        self.enter()

    async def hold(self, parcels: Sequence[Parcel], driver: Driver) -> None:
        await super().hold(parcels, driver)
        # At once where this caller can use the connection, so that hand-made savepoints cover the rows.
        if threading.get_ident() == self._thread and not (self.connection.is_async and driver is SYNC):
            await self.write_outbox(driver)

    async def write_outbox(self, driver: Driver) -> None:
        if not self.bus.transactions.needs_outbox:
            return
        unwritten, self._seen = self.unwritten(self._seen), len(self.held)
        if unwritten:
            await self.connection.outbox.write(self.bus, unwritten, driver.call, self._file)
            self._written += unwritten

    async def finish(self, driver: Driver, *, succeeded: bool) -> None:
        committed = False
        try:
            if succeeded:
                await self.write_outbox(driver)
                await self._discard_undone()
                await self.connection.commit()
                committed = True
        finally:
            del _open[id(self.connection.raw)]
            if not committed:
                self.roll_back()
                # The error that led here matters more than a connection that is already gone.
                with contextlib.suppress(Exception):
                    await self.connection.roll_back()
        if committed:
            (await self.commit(driver)).raise_late_errors()

    async def _discard_undone(self) -> None:
        """The database knows of rollbacks that were made by hand."""
        if self.connection.dialect == "postgresql" and not self._written:
            # PostgreSQL turns the commit of a failed transaction into a rollback, without an error.
            await self.connection.execute("SELECT 1")
        if self._written:
            kept = await self.connection.outbox.holding(self.bus, self._written)
            discard(
                self.bus, [parcel for parcel in self._written if parcel.envelope.id not in kept], ROLLED_BACK
            )

    async def _check_sweepable(self, driver: Driver) -> None:
        if self.connection.dialect == "sqlite":
            if not (path := await self.connection.sqlite_file()):
                raise ConfigurationError(
                    "No worker could sweep the outbox of an in-memory database. Use a file, or in tests "
                    "buslens.bus.testing.Harness."
                )
            self._file = sweepable_file(self.bus, path)
            return
        name = self.connection.raw.info.dbname
        if name in (source.postgres_name() for source in self.bus.transactions.sources):
            return
        if not await is_shared(self.bus, self.connection.execute, driver.call):
            raise ConfigurationError(
                f"No worker would sweep the outbox of the database {name}. "
                f'Call bus.follow("postgresql://.../{name}") where the bus is made.'
            )


class TransactionBlock:
    """A transaction, or a savepoint inside another block on the same connection."""

    def __init__(self, bus: "Bus", connection: Any) -> None:
        self._bus = bus
        self._connection = Connection(connection)

    def __enter__(self) -> Any:
        if self._connection.is_async:
            raise ConfigurationError("An async connection needs `async with bus.transaction(connection)`.")
        return run_sync(self._enter(SYNC))

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        run_sync(self._exit(SYNC, succeeded=kind is None))

    async def __aenter__(self) -> Any:
        return await self._enter(ASYNC)

    async def __aexit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        await self._exit(ASYNC, succeeded=kind is None)

    async def _enter(self, driver: Driver) -> Any:
        raw = self._connection.raw
        transaction = _open.get(id(raw))
        if transaction is None:
            await ConnectionTransaction(self._bus, self._connection).begin(driver)
        elif transaction.bus is self._bus and transaction.holds_for(current_strand()):
            await transaction.write_outbox(driver)
            await self._connection.execute(f"SAVEPOINT buslens_{transaction.depth}")
            transaction.begin_savepoint()
        else:
            raise ConfigurationError(
                "This connection is in another thread's, task's or bus's transaction. Give each its own."
            )
        return raw

    async def _exit(self, driver: Driver, *, succeeded: bool) -> None:
        transaction = _open[id(self._connection.raw)]
        if transaction.depth == 0:
            await transaction.finish(driver, succeeded=succeeded)
            return
        transaction.end_savepoint(kept=succeeded)
        if not succeeded:
            await self._connection.execute(f"ROLLBACK TO SAVEPOINT buslens_{transaction.depth}")
        await self._connection.execute(f"RELEASE SAVEPOINT buslens_{transaction.depth}")
