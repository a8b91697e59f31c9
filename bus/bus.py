"""The bus."""

import time
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any, Protocol

from .handling.drivers import ASYNC, SYNC, run_sync
from .handling.instruments import Instrument
from .handling.middleware import Middleware, checked_middleware
from .messages.envelope import Envelope
from .quantities import Duration
from .routing.catalog import Catalog
from .routing.declarations import checked_name
from .routing.plans import RouteSummary
from .routing.registry import Declaration, Registry
from .sending.dispatcher import Dispatch, read_when
from .sending.origin import calling_line
from .stores import store_at


class Observer(Protocol):
    """Something that records this bus's signals, such as a collector."""

    @property
    def location(self) -> str: ...

    def flush(self) -> object: ...


class Bus(Registry):
    """Runs messages inline, or stores them for workers. Nothing is opened until it is needed."""

    def __init__(
        self,
        url: str | None = None,
        *,
        middleware: Iterable[Middleware] = (),
        instruments: Iterable[Instrument] = (),
        default_queue: str | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        super().__init__()
        if default_queue is not None:
            checked_name(default_queue, "default_queue")
        self.clock = clock
        self.store = store_at(url, clock)
        self.middleware = checked_middleware(middleware)
        self.instruments = list(instruments)
        self.observers: list[Observer] = []
        self.catalog = Catalog(default_queue)

    def dispatch(
        self,
        message: Any,
        *,
        delay: Duration | None = None,
        at: datetime | None = None,
        stamps: Sequence[object] = (),
    ) -> Envelope:
        """Run an unrouted message now; store a routed one, durably, before returning."""
        return run_sync(Dispatch(self, SYNC, calling_line(), read_when(delay, at), stamps).one(message))

    async def dispatch_async(
        self,
        message: Any,
        *,
        delay: Duration | None = None,
        at: datetime | None = None,
        stamps: Sequence[object] = (),
    ) -> Envelope:
        """`dispatch`, without blocking the event loop."""
        return await Dispatch(self, ASYNC, calling_line(), read_when(delay, at), stamps).one(message)

    def dispatch_many(
        self,
        messages: Iterable[Any],
        *,
        delay: Duration | None = None,
        at: datetime | None = None,
        stamps: Sequence[object] = (),
    ) -> list[Envelope]:
        """Store the routed messages in one commit, all or none; then run the inline ones in order."""
        return run_sync(Dispatch(self, SYNC, calling_line(), read_when(delay, at), stamps).many(messages))

    async def dispatch_many_async(
        self,
        messages: Iterable[Any],
        *,
        delay: Duration | None = None,
        at: datetime | None = None,
        stamps: Sequence[object] = (),
    ) -> list[Envelope]:
        """`dispatch_many`, without blocking the event loop."""
        return await Dispatch(self, ASYNC, calling_line(), read_when(delay, at), stamps).many(messages)

    def routes(self) -> list[RouteSummary]:
        """Where each known message type goes, and what handles it."""
        return [
            RouteSummary(
                plan.name,
                plan.queue,
                tuple(handler.name for handler in plan.handlers),
                plan.retry if plan.queue else None,
                plan.timeout,
            )
            for plan in self.catalog.plans()
        ]

    def close(self) -> None:
        """Let go of the store's connections. They open again if the bus is used again."""
        self.store.close()

    def _accept(self, declaration: Declaration) -> None:
        self.catalog.add(declaration)
