"""One attempt: a message through middleware and handlers. Written once, for both drivers."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from time import perf_counter
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from .. import signals
from ..diagnostics.capture import capture
from ..diagnostics.redaction import Redactor
from ..errors import NoHandler
from ..messages.envelope import Envelope
from ..routing.handlers import Handler
from ..routing.plans import Plan
from ..sending.parcels import HANDLER_FAILED, Parcel, discard
from .attempt import Attempt, HandlerRun
from .calling import call_provided
from .context import Context, current_context
from .drivers import Driver
from .instruments import Step, wrapped
from .middleware import through
from .verdict import Fault

if TYPE_CHECKING:
    from ..bus import Bus


class Execution:
    """Call `run` once; the other attributes then say what came of it."""

    __slots__ = (
        "_bus",
        "_driver",
        "_number",
        "_plan",
        "_prepare_steps",
        "_process",
        "_raised",
        "_start",
        "contexts",
        "envelope",
        "faults",
        "interruption",
        "runs",
        "succeeded",
    )

    def __init__(
        self,
        bus: "Bus",
        driver: Driver,
        plan: Plan,
        envelope: Envelope,
        number: int,
        prepare_steps: Callable[[Context], Awaitable[None]] | None = None,
    ) -> None:
        """A worker gives `prepare_steps`, which makes the steps that a handler adds ready for the store."""
        self._prepare_steps = prepare_steps
        self._bus = bus
        self._driver = driver
        self._plan = plan
        self._number = number
        self._raised: BaseException | None = None
        self.envelope = envelope
        self.runs: list[HandlerRun] = []
        self.faults: list[Fault] = []
        self.contexts: list[Context] = []
        self.succeeded: list[Context] = []
        """A context for each handler whose work stands."""
        self.interruption: BaseException | None = None
        """Set before the task is cancelled, to be reported in place of the cancellation."""

    async def run(self, worker: str | None) -> Attempt:
        """Never raises: whatever was raised is on the attempt."""
        bus = self._bus
        started_at = bus.clock()
        self._start = perf_counter()
        self._process = worker and os.getpid()
        error = None
        try:
            handle = (
                through(bus.middleware, self._call_handlers, bus.instruments)
                if bus.middleware
                else self._call_handlers
            )
            if bus.instruments:
                with wrapped(bus.instruments, Step("attempt", self._plan.name, self.envelope, self._number)):
                    await handle(self.envelope)
            else:
                await handle(self.envelope)
        except BaseException as raised:
            error = raised
            if raised is not self._raised:
                # A middleware failed, perhaps to commit the handlers' work, so none of that work counts.
                error = self._explained(raised)
                self.succeeded = []
                self.faults = [(capture(error, Redactor.of(self.envelope)), error)]
        else:
            self.faults = []
        failures = tuple([failure for failure, _ in self.faults]) if error else ()
        duration = perf_counter() - self._start
        return Attempt(self._number, worker, started_at, duration, tuple(self.runs), failures, error)

    async def _call_handlers(self, envelope: Envelope) -> Envelope:
        plan, headers = self._plan, envelope.headers
        if not plan.handlers and not plan.allow_no_handler:
            raise NoHandler(plan.no_handler_advice)
        handlers = plan.handlers
        if headers.handled or headers.given_up:
            given_up = (name for each in headers.given_up for name in (each.handler, *each.aliases))
            finished = {*headers.handled, *given_up}
            handlers = tuple(handler for handler in handlers if finished.isdisjoint(handler.names))

        # A middleware may call `next` again, and then only its last call counts.
        self.faults, self.succeeded = [], []
        results = {}
        for handler in handlers:
            if self.runs and self.is_in_forked_child():
                break
            run, error = await self._call(handler, envelope)
            if error is None:
                results[handler.name] = run.result
            elif error is self.interruption or not isinstance(error, Exception):
                self._raised = error
                raise error
        self.envelope = envelope = replace(envelope, results=results)
        if self.faults:
            self._raised = as_one([error for _, error in self.faults], plan.name)
            raise self._raised
        return envelope

    async def _call(self, handler: Handler, envelope: Envelope) -> tuple[HandlerRun, BaseException | None]:
        bus, number = self._bus, self._number
        if signals.handler_starting.receivers:
            signals.handler_starting.emit(
                bus, signals.HandlerStarting(envelope, bus.clock(), handler.name, number)
            )
        context = Context(bus, envelope, number, handler.names, self._prepare_steps is not None)
        name = f"{handler.name} (forwarded)" if handler.route and self._plan.only is None else handler.name
        self.contexts.append(context)
        outer = current_context.set(context)
        start = perf_counter()
        error: BaseException | None = None
        try:
            if bus.instruments:
                with wrapped(bus.instruments, Step("handler", name, envelope, number)):
                    result = await self._invoke(handler, context)
            else:
                result = await self._invoke(handler, context)
        except BaseException as raised:
            duration = perf_counter() - start
            error = self._explained(raised)
            failure = replace(capture(error, Redactor.of(envelope), handler.name), aliases=handler.names[1:])
            self.faults.append((failure, error))
            run = HandlerRun(name, start - self._start, duration, None, failure)
        else:
            self.succeeded.append(context)
            run = HandlerRun(name, start - self._start, perf_counter() - start, result)
        current_context.reset(outer)
        self.runs.append(run)
        signal = signals.handler_success if error is None else signals.handler_failure
        if signal.receivers:
            signal.emit(bus, signals.HandlerFinished(envelope, bus.clock(), number, run, error))
        return run, error

    async def _invoke(self, handler: Handler, context: Context) -> Any:
        if handler.route and self._plan.only is None:
            return await self._bus.forward(self._plan, handler, context, self._driver)
        if handler.needs or self._bus.instruments:
            result = await call_provided(handler, context, self._driver)
        else:
            result = (
                handler.call(context) if handler.is_async else await self._driver.call(handler.call, context)
            )
        # By the result, not the signature: a plain decorator hides that a function is async.
        if type(result) is CoroutineType:
            result = await self._driver.finish(result)
        if context.edits and self._prepare_steps:
            await self._prepare_steps(context)
        return result

    def _explained(self, error: BaseException) -> BaseException:
        if self.interruption and isinstance(error, asyncio.CancelledError):
            return self.interruption.with_traceback(error.__traceback__)
        return error

    def is_in_forked_child(self) -> bool:
        """Whether a worker's handler has forked, and this is the child coming back from it."""
        return bool(self._process) and self._process != os.getpid()

    def take_held(self) -> list[Parcel]:
        """The `after_current` messages of the handlers whose work stands, in order. Discards the others."""
        standing: list[Parcel] = []
        for context in self.contexts:
            context.succeeded = context in self.succeeded
            if context.held and context.succeeded:
                standing += [parcel for parcel in context.held if parcel.waiting]
            elif context.held:
                discard(self._bus, context.held, HANDLER_FAILED)
        return standing


def as_one(errors: Sequence[BaseException], subject: str) -> BaseException:
    return (
        errors[0] if len(errors) == 1 else BaseExceptionGroup(f"{len(errors)} failures in {subject}", errors)
    )
