"""For an application's own tests: its real bus and pipeline, on a store and a clock of the test's."""

import asyncio
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, Self, TypeVar, overload

from . import signals
from .bus import Bus
from .handling.pipeline import as_one
from .messages.envelope import Envelope
from .messages.headers import decode_headers
from .quantities import Duration, seconds
from .routing.providers import Scope, read_provider
from .stores import store_at
from .stores.contract import RowState
from .workers import Worker, WorkerOptions
from .workers.runners import CallerRunners, Runners

MessageT = TypeVar("MessageT")
MAX_DRAINED = 100_000


class Harness:
    """Inside `with Harness(bus) as harness:`, the bus has an empty store and records no history."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._ahead = 0.0
        self._dispatched: dict[str, Envelope] = {}
        self._errors: list[BaseException] = []
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        bus, undo, real_time = self._bus, self._undo, self._bus.clock
        for observer in bus.observers:
            undo.enter_context(observer.paused())
        folder = undo.enter_context(tempfile.TemporaryDirectory(prefix="buslens-"))
        self._swap(bus, "clock", lambda: real_time() + self._ahead)
        self._swap(bus, "store", store_at(f"sqlite:///{folder}/bus.db", bus.clock))
        self._swap(bus.transactions, "needs_outbox", False)
        self._swap(bus, "brokers", {})
        self._swap(bus, "permits_lapse", False)
        undo.callback(bus.store.close)
        for signal in (signals.sent, signals.handler_starting, signals.inline_finished):
            undo.enter_context(signal.connected_to(self._note_dispatch, sender=bus))
        undo.enter_context(signals.message_dead_lettered.connected_to(self._note_death, sender=bus))
        return self

    def __exit__(self, *error: object) -> None:
        self._undo.close()

    @overload
    def dispatched(self) -> list[Any]: ...

    @overload
    def dispatched(self, kind: type[MessageT]) -> list[MessageT]: ...

    def dispatched(self, kind: type = object) -> list[Any]:
        """Messages that were stored or run, in order. Held and discarded ones are not among them."""
        return self._messages(list(self._dispatched.values()), kind)

    @overload
    def queued(self) -> list[Any]: ...

    @overload
    def queued(self, kind: type[MessageT]) -> list[MessageT]: ...

    def queued(self, kind: type = object) -> list[Any]:
        """Messages that wait in the store, due or not."""
        return self._stored("ready", kind)

    @overload
    def dead_letters(self) -> list[Any]: ...

    @overload
    def dead_letters(self, kind: type[MessageT]) -> list[MessageT]: ...

    def dead_letters(self, kind: type = object) -> list[Any]:
        return self._stored("dead", kind)

    def provide(self, kind: Any, factory: Callable[..., Any], *, scope: Scope = "message") -> None:
        """Replace a dependency's factory until the block ends."""
        catalog = self._bus.catalog
        self._undo.callback(catalog.forget_plans)
        self._swap(
            catalog.providers,
            "declared",
            catalog.providers.declared | {kind: read_provider(kind, factory, scope)},
        )
        catalog.forget_plans()

    def advance(self, duration: Duration) -> None:
        """Move the bus's clock, and with it delays, backoff and limits."""
        self._ahead += seconds(duration, "The time to advance")

    def drain(self, *queues: str, raise_dead: bool = True) -> None:
        """Run every message that is due, and those they set off, on this thread.

        The exception of a new dead letter is raised at the end, unless `raise_dead` is off.
        """
        self._drain(queues, CallerRunners, raise_dead)

    async def drain_async(self, *queues: str, raise_dead: bool = True) -> None:
        """`drain`, with async handlers on the running event loop."""
        loop = asyncio.get_running_loop()
        await asyncio.to_thread(self._drain, queues, partial(Runners, loop=loop), raise_dead)

    def _drain(self, queues: tuple[str, ...], runners: Callable[..., Runners], raise_dead: bool) -> None:
        self._errors.clear()
        options = WorkerOptions(queues=queues, burst=True, max_messages=MAX_DRAINED)
        worker = Worker(self._bus, options, runners=runners)
        worker.run()
        if worker.handled >= MAX_DRAINED:
            raise AssertionError(
                f"Messages were still coming after {MAX_DRAINED:,}. Does one dispatch itself?"
            )
        if raise_dead and self._errors:
            raise as_one(self._errors, "drained messages")

    def _swap(self, owner: object, name: str, value: object) -> None:
        self._undo.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)

    def _note_dispatch(self, bus: Bus, event: signals.MessageEvent) -> None:
        if event.envelope.headers.only is None:
            self._dispatched.setdefault(event.envelope.id, event.envelope)

    def _note_death(self, bus: Bus, event: signals.DeadLettered) -> None:
        self._errors.append(event.attempt.error or AssertionError(f"{event.envelope.type}: {event.reason}"))

    def _stored(self, state: RowState, kind: type) -> list[Any]:
        rows = self._bus.store.rows(state=state, limit=MAX_DRAINED, bodies=True)
        return self._messages(
            [Envelope(row.id, None, decode_headers(row.headers), body=row.body) for row in rows], kind
        )

    def _messages(self, envelopes: list[Envelope], kind: type) -> list[Any]:
        named = self._bus.catalog.plan_named
        messages = [
            named(each.type).codec.decode(each.body or b"") if each.message is None else each.message
            for each in envelopes
        ]
        return [message for message in messages if isinstance(message, kind)]
