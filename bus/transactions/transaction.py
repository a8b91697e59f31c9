"""An application's transaction, as the bus sees it: the messages held at each savepoint."""

import logging
import os
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Protocol

from ..errors import StoreError
from ..handling.drivers import Driver
from ..handling.strands import current_strand, is_errand
from ..sending.dispatcher import Dispatch
from ..sending.parcels import Outgoing, Parcel, announce_held, discard
from .outbox import Source
from .relay import relay

if TYPE_CHECKING:
    from ..bus import Bus

logger = logging.getLogger("buslens.transactions")

UNTIL_COMMIT = "its transaction commits"
ROLLED_BACK = "its transaction rolled back"

_entered: ContextVar[tuple["Transaction", ...]] = ContextVar("buslens_transactions", default=())


class Holder(Protocol):
    async def hold(self, parcels: Sequence[Parcel], driver: Driver) -> None:
        """Keep these until the outermost commit."""

    def watch(self, parcels: Sequence[Parcel]) -> None:
        """Something else holds these. Discard them on a rollback."""


class Transactions:
    """A bus's view of the application's databases."""

    def __init__(self) -> None:
        self.sources: list[Source] = []
        self.finders: list[Callable[[], Holder | None]] = []
        """For libraries that know their own current transaction."""
        self.needs_outbox = True
        """False under the test harness, whose store does not outlive the process."""

    def current(self) -> Holder | None:
        if entered := _entered.get():
            strand = current_strand()
            for transaction in reversed(entered):
                if transaction.bus.transactions is self and transaction.holds_for(strand):
                    return transaction
        for find in self.finders:
            if found := find():
                return found
        return None


def leave_transactions() -> None:
    """Queued messages are in no transaction of whoever runs the worker, nor is a child in its parent's."""
    _entered.set(())


os.register_at_fork(after_in_child=leave_transactions)


class Transaction:
    def __init__(self, bus: "Bus") -> None:
        self.bus = bus
        self.is_open = True
        self.held: list[Parcel] = []
        self._watched: list[Parcel] = []
        self._savepoints: list[tuple[int, int]] = []
        self._strand: object = None

    def enter(self) -> None:
        """Make it the transaction of this thread or task."""
        self._strand = current_strand()
        entered = _entered.get()
        if self not in entered:
            _entered.set((*(each for each in entered if each.is_open), self))

    def holds_for(self, strand: object) -> bool:
        return self.is_open and (strand is self._strand or is_errand(strand))

    async def hold(self, parcels: Sequence[Parcel], driver: Driver) -> None:
        self.held += parcels
        announce_held(self.bus, parcels, UNTIL_COMMIT)

    def watch(self, parcels: Sequence[Parcel]) -> None:
        self._watched += parcels

    @property
    def depth(self) -> int:
        return len(self._savepoints)

    def unwritten(self, start: int = 0) -> list[Outgoing]:
        """The routed messages that the application's database does not have yet."""
        routed = (parcel for parcel in self.held[start:] if isinstance(parcel, Outgoing) and parcel.waiting)
        return [parcel for parcel in routed if not parcel.in_outbox and parcel.enqueued_at is None]

    def begin_savepoint(self) -> None:
        self._savepoints.append((len(self.held), len(self._watched)))

    def end_savepoint(self, *, kept: bool) -> None:
        held, watched = self._savepoints.pop()
        if not kept:
            discard(self.bus, self.held[held:] + self._watched[watched:], "its savepoint rolled back")

    def roll_back(self, reason: str = ROLLED_BACK) -> None:
        self.is_open = False
        discard(self.bus, self.held + self._watched, reason)
        self.held, self._watched = [], []

    async def commit(self, driver: Driver) -> Dispatch:
        self.is_open = False
        held, self.held, self._watched = self.held, [], []
        return await release_committed(self.bus, driver, held)


async def release_committed(bus: "Bus", driver: Driver, parcels: Sequence[Parcel]) -> Dispatch:
    """Let go of what a commit has freed. The result has the failures, to be raised or logged."""
    dispatch = Dispatch(bus, driver)
    await dispatch.release([parcel for parcel in parcels if parcel.waiting], partial(_store, bus, driver))
    return dispatch


async def _store(bus: "Bus", driver: Driver, parcels: list[Outgoing]) -> None:
    try:
        await driver.call(relay, bus, parcels)
    except StoreError as error:
        if kept := [parcel for parcel in parcels if parcel.in_outbox]:
            logger.warning("%s %d messages stay in the outbox until a worker sweeps it.", error, len(kept))
        for parcel in kept:
            parcel.waiting = False
        if any(parcel.waiting for parcel in parcels):
            raise
