"""What the stores on a server share: its clock, waiting for work, and lookups by name."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from threading import Event
from time import monotonic
from typing import Any, Protocol, TypeVar

from msgspec import Struct

from ..errors import StoreError
from ..servers.pool import Link, LinkT, Pool
from .contract import Record, Row, RowState, pause_within
from .server_clock import ServerClock

# How often an idle worker looks for itself, behind the server's wake-ups or without them.
LOOK_EVERY = 1.0
POLL_EVERY = 0.05
# A server keeps wake-ups for a listener that is too busy to read them.
_LISTENER_KEPT = 5.0

ItemT = TypeVar("ItemT")


class Listener(Link, Protocol):
    can_hear: bool

    def hear(self, timeout: float) -> list[str]:
        """The queues that were named since the last call, or else the first within `timeout`."""


class Page(Struct, frozen=True):
    """One page of a listing that is ordered by a number and then by a unique key."""

    up_to: float | None
    after: tuple[float, Any] | None
    descending: bool
    limit: int

    def of(self, items: Iterable[ItemT], place: Callable[[ItemT], tuple[float, Any]]) -> list[ItemT]:
        if self.up_to is not None:
            items = [item for item in items if place(item)[0] <= self.up_to]
        if (after := self.after) is not None:
            items = [
                item for item in items if (place(item) < after if self.descending else place(item) > after)
            ]
        return sorted(items, key=place, reverse=self.descending)[: self.limit]


class ServerStore(ABC):
    def __init__(self, url: str, location: str, clock: Callable[[], float]) -> None:
        """The server's clock stands in for the host's. Any other is a test's, and is obeyed."""
        self.url = url
        self.location = location
        server_clock = ServerClock(self._server_time)
        self._now = server_clock.now if clock is time.time else clock
        self.clock: Callable[[], float] = server_clock.estimate if clock is time.time else clock
        self._listeners = Pool(self._listen, location, size=1000)

    def open(self) -> None:
        self._server_time()

    def close(self) -> None:
        self._listeners.close()

    def now(self) -> float:
        self._listeners.close_if_unused_for(_LISTENER_KEPT)
        return self._now()

    def rows(
        self,
        *,
        ids: Sequence[str] | None = None,
        state: RowState | None = None,
        queue: str | None = None,
        lane: str | None = None,
        owner: str | None = None,
        due_by: float | None = None,
        after: tuple[float, int] | None = None,
        descending: bool = False,
        limit: int = 100,
        bodies: bool = False,
    ) -> list[Row]:
        page = Page(due_by, after, descending, max(limit, 0))
        if not page.limit or (ids is not None and not ids):
            return []
        if ids is not None:
            found = self._rows_named(list(set(ids)), bodies)
        elif owner is not None:
            found = self._rows_leased_to(owner, bodies)
        else:
            return self._rows_in_order(state, queue, lane, page, bodies)
        if owner is not None:
            found = [row for row in found if (row.state, row.owner) == ("leased", owner)]
        wanted = (
            row
            for row in found
            if state in (None, row.state) and queue in (None, row.queue) and lane in (None, row.lane)
        )
        return page.of(wanted, lambda row: (row.due, row.order))

    def records(
        self,
        space: str,
        *,
        keys: Sequence[str] | None = None,
        rank_by: float | None = None,
        after: tuple[float, str] | None = None,
        descending: bool = False,
        limit: int = 100,
    ) -> list[Record]:
        page = Page(rank_by, after, descending, max(limit, 0))
        if not page.limit or (keys is not None and not keys):
            return []
        if keys is None:
            return self._records_in_order(space, page)
        return page.of(self._records_named(space, list(set(keys))), lambda record: (record.rank, record.key))

    def wait(self, queues: Sequence[str], timeout: float, interrupt: Event) -> bool:
        deadline = monotonic() + timeout

        def listening(listener: Listener) -> bool:
            # Listen before looking, so that nothing can arrive between the two.
            listener.hear(0)
            due, look_at = math.inf, 0.0
            while not interrupt.is_set():
                if monotonic() >= look_at:
                    due = self._earliest_due(queues)
                    look_at = monotonic() + (LOOK_EVERY if listener.can_hear else POLL_EVERY)
                until_due, remaining = due - self._now(), deadline - monotonic()
                if until_due <= 0 or remaining <= 0:
                    return until_due <= 0
                pause = min(until_due, remaining, pause_within(timeout))
                if any(queue in queues for queue in listener.hear(pause)):
                    return True
            return False

        return self._using(self._listeners, listening)

    @abstractmethod
    def sibling_url(self, suffix: str) -> str:
        """Names another store on the same server."""

    @abstractmethod
    def destroy(self) -> None:
        """Delete all that it has on the server."""

    def _using(self, pool: Pool[LinkT], work: Callable[[LinkT], ItemT]) -> ItemT:
        try:
            return pool.use(work)
        except Exception as error:
            if (cause := self._explain(error)) is None:
                raise
        # Not chained, since the client library's frames hold the password.
        raise self._failure(cause)

    def _failure(self, cause: str) -> StoreError:
        # A listener that has gone deaf would never say so.
        self._listeners.close()
        return StoreError(f"Cannot use the store at {self.location}: {' '.join(cause.split()).rstrip('.')}.")

    @abstractmethod
    def _explain(self, error: Exception) -> str | None:
        """None for an error that is not the client library's."""

    @abstractmethod
    def _server_time(self) -> float: ...

    @abstractmethod
    def _listen(self) -> Listener: ...

    @abstractmethod
    def _earliest_due(self, queues: Sequence[str]) -> float:
        """Of their ready rows in the main lane; infinite when there are none."""

    @abstractmethod
    def _rows_named(self, ids: list[str], bodies: bool) -> list[Row]: ...

    @abstractmethod
    def _rows_leased_to(self, owner: str, bodies: bool) -> list[Row]: ...

    @abstractmethod
    def _rows_in_order(
        self, state: RowState | None, queue: str | None, lane: str | None, page: Page, bodies: bool
    ) -> list[Row]: ...

    @abstractmethod
    def _records_named(self, space: str, keys: list[str]) -> list[Record]: ...

    @abstractmethod
    def _records_in_order(self, space: str, page: Page) -> list[Record]: ...
