"""The bus."""

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol, Unpack

from .errors import refuse_unknown_options
from .handling.context import Context, chain_failure
from .handling.drivers import ASYNC, SYNC, Driver, run_sync
from .handling.instruments import Instrument
from .handling.middleware import Middleware, checked_middleware
from .handling.strands import on_behalf_of_creator
from .integrations import follow
from .messages.envelope import Envelope
from .messages.headers import ChainFailure
from .routing.catalog import Catalog
from .routing.handlers import Handler
from .routing.names import checked_name
from .routing.plans import Plan, RouteSummary
from .routing.providers import read_provider
from .routing.registry import Declaration, Registry
from .routing.transports import SyncTransport, read_transports
from .sending.dispatcher import Dispatch, DispatchOptions
from .sending.origin import calling_line
from .stores import store_at
from .transactions.block import TransactionBlock
from .transactions.transaction import Transactions


class Observer(Protocol):
    """Something that records this bus's signals, such as a collector."""

    @property
    def location(self) -> str: ...

    def flush(self) -> object: ...

    def paused(self) -> AbstractContextManager[object]: ...


class Bus(Registry):
    """Runs messages inline, or stores them for workers. Nothing is opened until it is needed."""

    def __init__(
        self,
        url: str | None = None,
        *,
        transports: Mapping[str, str | SyncTransport] | None = None,
        middleware: Iterable[Middleware] = (),
        instruments: Iterable[Instrument] = (),
        default_queue: str | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        super().__init__()
        if default_queue is not None:
            checked_name(default_queue, "default_queue")
        self.store = store_at(url, clock)
        self.clock = self.store.clock
        self.has_asked_the_time = False
        """Until it has, the clock of a store on a server is only this host's."""
        self.middleware = checked_middleware(middleware)
        self.instruments = list(instruments)
        self.observers: list[Observer] = []
        named = read_transports(transports or {})
        self.catalog = Catalog(default_queue, named)
        self.catalog.add(read_provider(ChainFailure, chain_failure, "message"))
        self.brokers = {name: each for name, each in named.items() if not isinstance(each, SyncTransport)}
        self.permits_lapse = True
        """False under the test harness, where nothing comes between a message's admission and its start."""
        self.transactions = Transactions()

    def dispatch(self, message: Any, **options: Unpack[DispatchOptions]) -> Envelope:
        """Run an unrouted message now; store a routed one, durably, before returning.

        For a chain, the envelope is that of its first step.
        """
        return run_sync(self._dispatch(SYNC, calling_line(), options).one(message))

    @on_behalf_of_creator
    async def dispatch_async(self, message: Any, **options: Unpack[DispatchOptions]) -> Envelope:
        """`dispatch`, without blocking the event loop."""
        return await self._dispatch(ASYNC, calling_line(), options).one(message)

    def dispatch_many(self, messages: Iterable[Any], **options: Unpack[DispatchOptions]) -> list[Envelope]:
        """Store the routed messages in one commit, all or none; then run the inline ones in order."""
        return run_sync(self._dispatch(SYNC, calling_line(), options).many(messages))

    @on_behalf_of_creator
    async def dispatch_many_async(
        self, messages: Iterable[Any], **options: Unpack[DispatchOptions]
    ) -> list[Envelope]:
        """`dispatch_many`, without blocking the event loop."""
        return await self._dispatch(ASYNC, calling_line(), options).many(messages)

    def transaction(self, connection: Any) -> TransactionBlock:
        """Hold messages until a sqlite3 or psycopg connection commits. Nested, it is a savepoint."""
        return TransactionBlock(self, connection)

    def follow(self, database: Any) -> None:
        """Hold messages during the transactions of a SQLAlchemy session factory or a Django database.

        Workers sweep the outbox of each followed database; a URL is given for that alone.
        """
        follow(self, database)

    def routes(self) -> list[RouteSummary]:
        """Where each known message type goes, and what handles it."""
        return [
            RouteSummary(
                plan.name,
                plan.queue or plan.transport,
                tuple(handler.name for handler in plan.handlers if plan.only or not handler.route),
                plan.retry if plan.queue or (plan.sync and plan.sync.retry) else None,
                plan.timeout,
                tuple(limit.name for limit in plan.limits),
                in_caller=not plan.queue,
            )
            for plan in self.catalog.plans()
            if plan.only or plan.queue or not plan.handlers or not all(each.route for each in plan.handlers)
        ]

    async def forward(self, plan: Plan, handler: Handler, context: Context, driver: Driver) -> None:
        """Stands in for a handler that has a route of its own."""
        dispatch = Dispatch(self, driver, context.envelope.headers.origin, after_current=True)
        await dispatch.copy(plan.for_copy(handler.name), context.envelope)

    def close(self) -> None:
        """Let go of the store's connections and of lasting dependencies. Use opens them again."""
        self.catalog.providers.close()
        self.store.close()
        for broker in self.brokers.values():
            broker.close()

    def _dispatch(self, driver: Driver, origin: str, options: DispatchOptions) -> Dispatch:
        if options:
            refuse_unknown_options(options, DispatchOptions, " Queues and retries are set by bus.route.")
        return Dispatch(self, driver, origin, **options)

    def _accept(self, declaration: Declaration) -> None:
        self.catalog.add(declaration)
