"""What `dispatch` does, written once for both drivers."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from .. import signals
from ..errors import ConfigurationError
from ..handling.context import current_context
from ..handling.drivers import Driver
from ..handling.instruments import stamped
from ..handling.middleware import through
from ..handling.pipeline import Execution
from ..messages.codec import encode_checked
from ..messages.envelope import Envelope
from ..messages.headers import Headers
from ..messages.ids import new_id
from ..quantities import Duration, seconds
from ..routing.plans import Plan
from .outgoing import NOW, Outgoing, When, announce_discarded, send

if TYPE_CHECKING:
    from ..bus import Bus


def read_when(delay: Duration | None, at: datetime | None) -> When:
    if at is None:
        return NOW if delay is None else When(delay=seconds(delay, "delay"))
    if delay is not None:
        raise ConfigurationError("Give delay= or at=, not both.")
    if not isinstance(at, datetime) or at.utcoffset() is None:
        raise ConfigurationError(
            f"at= needs a datetime with a time zone, such as datetime.now(UTC), not {at!r}."
        )
    return When(at=at.timestamp())


class Dispatch:
    """One call of `dispatch` or `dispatch_many`."""

    __slots__ = ("_bus", "_driver", "_origin", "_stamps", "_unsent", "_when")

    def __init__(self, bus: "Bus", driver: Driver, origin: str, when: When, stamps: Sequence[object]) -> None:
        self._bus = bus
        self._driver = driver
        self._origin = origin
        self._when = when
        self._stamps = stamps
        self._unsent: dict[str, Envelope] = {}

    async def one(self, message: Any) -> Envelope:
        plan = self._plan_for(message)
        if plan.queue is None:
            return await self._run_inline(plan, self._open(plan, message))
        try:
            return await self._pass_middleware(plan, message, None)
        except BaseException as error:
            self._discard_unsent(error)
            raise

    async def many(self, messages: Iterable[Any]) -> list[Envelope]:
        """The routed messages are stored in one commit, or none is; the inline ones then run in order."""
        planned = [(self._plan_for(message), message) for message in messages]
        batch: list[Outgoing] = []
        try:
            stored = [await self._pass_middleware(plan, each, batch) for plan, each in planned if plan.queue]
            if batch:
                await self._driver.call(self._send, batch)
        except BaseException as error:
            self._discard_unsent(error)
            raise
        in_order = iter(stored)
        return [
            next(in_order) if plan.queue else await self._run_inline(plan, self._open(plan, message))
            for plan, message in planned
        ]

    def _plan_for(self, message: Any) -> Plan:
        if isinstance(message, type):
            raise ConfigurationError(
                f"Dispatch an instance, as in {message.__name__}(...), not the class itself."
            )
        plan = self._bus.catalog.plan_for(type(message))
        if plan.queue is None and self._when is not NOW:
            raise ConfigurationError(
                f"{plan.name} runs inline, so it cannot be delayed. Send it to a queue with bus.route."
            )
        return plan

    def _open(self, plan: Plan, message: Any) -> Envelope:
        bus = self._bus
        now = bus.clock()
        if cause := current_context.get():
            headers = Headers(
                plan.name, now, self._origin, cause.envelope.id, cause.envelope.flow_id, plan.secrets
            )
        else:
            headers = Headers(plan.name, now, self._origin, None, None, plan.secrets)
        envelope = Envelope(new_id(), message, headers, plan.queue, None, True, plan.queue is None)
        if self._stamps:
            envelope = envelope.with_stamps(*self._stamps)
        if bus.instruments:
            envelope = stamped(bus.instruments, envelope)
        if signals.dispatched.receivers:
            signals.dispatched.emit(bus, signals.Dispatched(envelope, now))
        return envelope

    async def _run_inline(self, plan: Plan, envelope: Envelope) -> Envelope:
        bus = self._bus
        execution = Execution(bus, self._driver, plan, envelope, 1)
        attempt = await execution.run(None)
        if attempt.error is None and execution.envelope.results is None:
            announce_discarded(bus, envelope, "a middleware did not pass it on")
        elif signals.inline_finished.receivers:
            finished_at = attempt.started_at + attempt.duration
            signals.inline_finished.emit(
                bus, signals.AttemptFinished(execution.envelope, finished_at, attempt)
            )
        if attempt.error is not None:
            raise attempt.error
        return execution.envelope

    async def _pass_middleware(self, plan: Plan, message: Any, batch: list[Outgoing] | None) -> Envelope:
        """Encode a routed message inside its middleware, and there store it, or add it to `batch`."""
        opened = self._open(plan, message)
        self._unsent[opened.id] = opened
        passed_on: Envelope | None = None

        async def encode_and_send(envelope: Envelope) -> Envelope:
            nonlocal passed_on
            outgoing = Outgoing(
                replace(envelope, body=encode_checked(plan.codec, envelope.message)), self._when
            )
            if batch is None:
                await self._driver.call(self._send, [outgoing])
            else:
                batch.append(outgoing)
            passed_on = outgoing.envelope
            return passed_on

        await through(self._bus.middleware, encode_and_send)(opened)
        if passed_on is None:
            del self._unsent[opened.id]
            announce_discarded(self._bus, opened, "a middleware did not pass it on")
        return passed_on or opened

    def _send(self, batch: list[Outgoing]) -> None:
        send(self._bus, batch)
        self._unsent.clear()

    def _discard_unsent(self, error: BaseException) -> None:
        for envelope in self._unsent.values():
            announce_discarded(self._bus, envelope, f"dispatch raised {type(error).__name__}")
