"""From a message to a parcel: its envelope, its stamps, the sending middleware and its encoding."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from .. import signals
from ..chains.chain import Remainder
from ..chains.stored import StoredStep, store_rest
from ..diagnostics.held_marks import marks_of
from ..diagnostics.redaction import marks_for_own_codec
from ..handling.context import Context, current_context
from ..handling.instruments import stamped
from ..handling.middleware import through
from ..limits.uniqueness import unique_keys
from ..messages.codec import encode_checked
from ..messages.envelope import Envelope
from ..messages.headers import Headers
from ..messages.ids import new_id
from ..routing.plans import Plan
from ..stores.contract import Put
from .origin import current_request

if TYPE_CHECKING:
    from ..bus import Bus


class Packer:
    __slots__ = ("_bus", "_origin", "_stamps")

    def __init__(self, bus: "Bus", origin: str | None, stamps: Sequence[object] = ()) -> None:
        self._bus = bus
        self._origin = origin
        self._stamps = stamps

    def envelope(
        self, plan: Plan, message: Any, queue: str | None, cause: Envelope | None = None
    ) -> Envelope:
        """With no `queue` it runs here. The cause is the message now being handled, unless one is given."""
        bus = self._bus
        if cause is None and (context := current_context.get()):
            cause = context.envelope
        parent, flow = (cause.id, cause.flow_id) if cause else (None, None)
        if plan.declared.codec:
            secrets = marks_for_own_codec(message)
        else:
            # Encoding refuses what the annotations do not name, if `==` sees it. That spares the search.
            secrets = plan.secrets if queue and plan.is_compared_whole else marks_of(message)
        headers = Headers(plan.name, bus.clock(), self._origin, parent, flow, secrets)
        if request := cause.headers.request if cause else current_request.get():
            headers = replace(headers, request=request)
        envelope = Envelope(new_id(), message, headers, queue or plan.transport, None, True, queue is None)
        if self._stamps:
            envelope = envelope.with_stamps(*self._stamps)
        return stamped(bus.instruments, envelope, cause) if bus.instruments else envelope

    def announce(self, envelope: Envelope) -> None:
        if signals.dispatched.receivers:
            signals.dispatched.emit(self._bus, signals.Dispatched(envelope, envelope.headers.dispatched_at))

    async def encode(
        self, plan: Plan, opened: Envelope, then: Callable[[Envelope], Awaitable[None]] | None = None
    ) -> Envelope | None:
        """Encode inside the middleware, and call `then` there. None when a middleware drops the message."""
        encoded: Envelope | None = None

        async def innermost(envelope: Envelope) -> Envelope:
            nonlocal encoded
            encoded = replace(envelope, body=encode_checked(plan.codec, envelope.message))
            if plan.limits:
                encoded = _checked_against_limits(plan, encoded)
            if then:
                await then(encoded)
            return encoded

        await through(self._bus.middleware, innermost, self._bus.instruments)(opened)
        return encoded

    async def steps(self, messages: Iterable[Any]) -> list[StoredStep]:
        """Later steps meet the sending middleware now, while the dispatcher's context is still there."""
        steps = []
        for message in messages:
            plan = self._bus.catalog.plan_of(message)
            opened = replace(self.envelope(plan, message, plan.queue), handling=False)
            if encoded := await self.encode(plan, opened):
                steps.append(StoredStep(plan.queue, replace(encoded.headers, unique=()), encoded.body or b""))
        return steps

    async def rest(self, step: Envelope, rest: Remainder | None) -> list[Put]:
        if rest is None or step.chain_id is None:
            return []
        on_error = await self.steps([] if rest.on_error is None else [rest.on_error])
        return store_rest(step.chain_id, await self.steps(rest.steps), next(iter(on_error), None))


async def prepare_added_steps(context: Context) -> None:
    """In a worker, turn the messages that a handler has added to its chain into stored steps."""
    packer, edits = Packer(context.bus, context.envelope.headers.origin), context.chain
    edits.prepended, edits.appended = await packer.steps(edits.prepended), await packer.steps(edits.appended)


def _checked_against_limits(plan: Plan, envelope: Envelope) -> Envelope:
    """A key or cost that cannot work is refused while there is still a caller to tell."""
    for limit in plan.limits:
        limit.key_of(envelope)
        # An allowance that depends on the message may come from a database, so only workers ask for it.
        if limit.fixed_terms()[0] is not None:
            limit.terms(envelope)
    # A chain's step waits for its key instead, since dropping it would end the chain.
    return (
        envelope
        if envelope.headers.chain
        else envelope.with_headers(unique=unique_keys(plan.limits, envelope))
    )
