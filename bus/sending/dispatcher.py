"""What `dispatch` does, written once for both drivers: store a message, run it here, or hold it."""

import logging
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import groupby
from typing import TYPE_CHECKING, Any, TypedDict

from msgspec.structs import replace

from ..chains.chain import Chain, Remainder, check_steps
from ..chains.stored import with_true_length
from ..diagnostics.logs import log_failure
from ..errors import ConfigurationError, StoreError
from ..handling.context import Context, current_context
from ..handling.drivers import Driver
from ..handling.pipeline import as_one
from ..messages.codec import TooLarge, encode_checked
from ..messages.envelope import Envelope
from ..messages.headers import ChainLink
from ..messages.ids import new_id
from ..quantities import Duration
from ..routing.plans import Plan
from .chaining import run_chain
from .delivery import send
from .packing import Packer
from .parcels import (
    HANDLER_FAILED,
    NOT_PASSED_ON,
    NOW,
    Local,
    Outgoing,
    Parcel,
    When,
    announce_discarded,
    announce_held,
    announce_released,
    discard,
    read_when,
)

if TYPE_CHECKING:
    from ..bus import Bus

logger = logging.getLogger("buslens.messages")


class DispatchOptions(TypedDict, total=False):
    delay: Duration | None
    at: datetime | None
    stamps: Sequence[object]
    after_current: bool
    after_commit: bool | None


class Dispatch:
    """One call of `dispatch` or `dispatch_many`, and whatever then runs in that caller."""

    __slots__ = ("_after_commit", "_waits_for", "_when", "bus", "driver", "late_errors", "packer")

    def __init__(
        self,
        bus: "Bus",
        driver: Driver,
        origin: str | None = None,
        *,
        delay: Duration | None = None,
        at: datetime | None = None,
        stamps: Sequence[object] = (),
        after_current: bool = False,
        after_commit: bool | None = None,
    ) -> None:
        self.bus = bus
        self.driver = driver
        self.packer = Packer(bus, origin, stamps)
        self.late_errors: list[tuple[Envelope, Exception]] = []
        """Failures of messages that others set off. They are raised last, so that they stop nothing."""
        self._when = read_when(delay, at)
        self._after_commit = after_commit
        self._waits_for = _running_handler(bus) if after_current else None

    async def one(self, message: Any) -> Envelope:
        placed = await self._start(message, None)
        return await self._finish(placed) if isinstance(placed, Local) else placed

    async def many(self, messages: Iterable[Any]) -> list[Envelope]:
        """The routed messages are stored in one commit, or none is; the inline ones then run in order."""
        batch: list[Parcel] = []
        placed: list[Envelope | Local] = []
        try:
            for message in messages:
                placed.append(await self._start(message, batch))
            await self._hand_over(batch, self._waits_for)
            receipts = {each.envelope.id: each.receipt() for each in batch if isinstance(each, Outgoing)}
            batch.clear()
            return [
                await self._finish(each) if isinstance(each, Local) else receipts.get(each.id, each)
                for each in placed
            ]
        except BaseException as error:
            unrun = [each for each in placed if isinstance(each, Local)]
            discard(self.bus, [*batch, *unrun], f"dispatch raised {type(error).__name__}")
            raise

    async def _start(self, message: Any, batch: list[Parcel] | None) -> Envelope | Local:
        catalog, waits_for = self.bus.catalog, self._waits_for
        # What follows a queued message is committed with its acknowledgement, so it needs a queue too.
        carrier = (
            waits_for.envelope.queue
            if waits_for and waits_for.in_worker and waits_for.succeeded is None
            else None
        )
        rest = None
        if isinstance(message, Chain):
            fallback = [] if message.on_error is None else [message.on_error]
            check_steps(self.bus, [*message.steps, *fallback], stored=carrier is not None)
            message, rest = message.steps[0], Remainder(deque(message.steps[1:]), message.on_error)
        plan = catalog.plan_of(message)
        if plan.queue is None and self._when is not NOW:
            where = "on the sync transport" if plan.sync else "inline"
            raise ConfigurationError(
                f"{plan.name} runs {where}, so it cannot be delayed. Route it to a queue."
            )
        await self._set_clock(plan)
        envelope = self.packer.envelope(plan, message, plan.queue or carrier)
        if carrier and not plan.queue:
            envelope = envelope.with_headers(riding=True)
        if rest:
            on_error = None if rest.on_error is None else catalog.plan_of(rest.on_error).name
            envelope = envelope.with_headers(chain=ChainLink(envelope.id, 0, 1 + len(rest.steps), on_error))
        return await self._place(plan, envelope, rest, self._when, waits_for, batch)

    async def _set_clock(self, plan: Plan) -> None:
        """Before the first envelope that another host may see. Tried once: a broker needs no store."""
        if not self.bus.has_asked_the_time and plan.may_be_stored:
            with suppress(StoreError):
                await self.driver.call(self.bus.store.now)
            self.bus.has_asked_the_time = True

    async def _place(
        self,
        plan: Plan,
        envelope: Envelope,
        rest: Remainder | None,
        when: When,
        waits_for: Context | None,
        batch: list[Parcel] | None,
    ) -> Envelope | Local:
        after_commit = plan.after_commit if self._after_commit is None else self._after_commit
        if envelope.handling:
            if plan.sync and plan.may_be_stored:
                envelope = replace(envelope, body=encode_checked(plan.codec, envelope.message))
            self.packer.announce(envelope)
            local = Local(envelope, plan, rest, after_commit)
            if not waits_for and not (after_commit and self.bus.transactions.current()):
                return local
            await self._add_or_hand_over(local, waits_for, batch)
            return envelope

        self.packer.announce(envelope)
        # Stands for the message until it is encoded, so that a failure before then is reported too.
        parcel = Outgoing(envelope, when, (), after_commit)
        unplaced = [parcel]

        async def hand_over(encoded: Envelope) -> None:
            parcel.envelope = encoded
            if rest:
                parcel.rest = await self.packer.rest(encoded, rest)
                parcel.envelope = with_true_length(encoded, parcel.rest)
            await self._add_or_hand_over(parcel, waits_for, batch)
            unplaced.clear()

        try:
            if not await self.packer.encode(plan, envelope, hand_over):
                announce_discarded(self.bus, envelope, NOT_PASSED_ON)
        except BaseException as error:
            if isinstance(error, TooLarge) and parcel.envelope.body is None:
                # Redacting it for the traces would take many times longer than refusing it.
                parcel.envelope = replace(parcel.envelope, message=None)
            discard(self.bus, unplaced, f"dispatch raised {type(error).__name__}")
            raise
        return parcel.receipt()

    async def _add_or_hand_over(
        self, parcel: Parcel, waits_for: Context | None, batch: list[Parcel] | None
    ) -> None:
        if batch is None:
            await self._hand_over([parcel], waits_for)
        else:
            batch.append(parcel)

    async def _hand_over(self, parcels: list[Parcel], waits_for: Context | None) -> None:
        bus = self.bus
        transaction = bus.transactions.current()
        bound = [parcel for parcel in parcels if parcel.after_commit] if transaction else []
        if waits_for and waits_for.succeeded is None:
            waits_for.held += parcels
            announce_held(bus, parcels, f"{waits_for.handler} succeeds")
            if transaction:
                transaction.watch(bound)
        elif waits_for and not waits_for.succeeded:
            discard(bus, parcels, HANDLER_FAILED)
        else:
            if transaction and bound:
                await transaction.hold(bound, self.driver)
                parcels = [parcel for parcel in parcels if not parcel.after_commit]
            if outgoing := [parcel for parcel in parcels if isinstance(parcel, Outgoing)]:
                await self.driver.call(send, bus, outgoing)
            for parcel in parcels:
                if isinstance(parcel, Local):
                    await self._run(parcel)

    async def _finish(self, local: Local) -> Envelope:
        try:
            envelope = await self._run(local)
        except BaseException:
            self.log_late_errors()
            raise
        if self.late_errors:
            self.raise_late_errors()
        return envelope

    async def _run(self, local: Local) -> Envelope:
        local.waiting = False
        return await run_chain(self, local)

    async def hold_handlers_after_commit(self, local: Local) -> None:
        """Handlers that wait for the commit get a copy of the message, and sit this run out."""
        later = local.plan.handlers_after_commit
        if self._after_commit is None and not local.after_commit and self.bus.transactions.current():
            envelope = local.envelope
            others = tuple(handler.name for handler in local.plan.handlers if not handler.after_commit)
            copy = replace(envelope, id=new_id()).with_headers(
                handled=others, parent_id=envelope.id, flow_id=envelope.flow_id, chain=None
            )
            self.packer.announce(copy)
            await self._hand_over([Local(copy, local.plan, None, True)], None)
            local.envelope = envelope.with_headers(handled=later)

    async def follow_on(
        self, message: Any, cause: Envelope, rest: Remainder | None, **facts: Any
    ) -> Envelope | Local:
        """Dispatch a chain's next step or its `on_error`. A parcel that comes back is the caller's to run."""
        plan = self.bus.catalog.plan_of(message)
        await self._set_clock(plan)
        envelope = self.packer.envelope(plan, message, plan.queue, cause).with_headers(**facts)
        return await self._place(plan, envelope, rest, NOW, None, None)

    async def copy(self, plan: Plan, original: Envelope) -> None:
        """Dispatch the copy of a message that is for one handler, under that handler's own route."""
        await self._set_clock(plan)
        envelope = self.packer.envelope(plan, original.message, plan.queue, original)
        envelope = envelope.with_headers(
            only=plan.only, stamps=original.headers.stamps + envelope.headers.stamps
        )
        await self._place(plan, envelope, None, NOW, self._waits_for, None)

    async def release(
        self, parcels: Sequence[Parcel], store: Callable[[list[Outgoing]], Awaitable[None]] | None = None
    ) -> None:
        """Let held messages go, in order. One that fails does not stop the others.

        A transaction that has committed gives its own `store`; otherwise an open one may hold them further.
        """
        for is_local, alike in groupby(parcels, lambda parcel: isinstance(parcel, Local)):
            for group in [[parcel] for parcel in alike] if is_local else [list(alike)]:
                try:
                    await self._release_alike(group, store)
                except Exception as error:
                    discard(self.bus, group, f"releasing it raised {type(error).__name__}")
                    self.late_errors.append((group[0].envelope, error))

    async def _release_alike(
        self, parcels: list[Any], store: Callable[[list[Outgoing]], Awaitable[None]] | None
    ) -> None:
        if store and isinstance(parcels[0], Outgoing):
            await store(parcels)
            return
        held_further = store is None and self.bus.transactions.current()
        announce_released(
            self.bus, [parcel for parcel in parcels if not (held_further and parcel.after_commit)]
        )
        await (self._run(parcels[0]) if store else self._hand_over(parcels, None))

    def raise_late_errors(self) -> None:
        errors, self.late_errors = [error for _, error in self.late_errors], []
        if errors:
            raise as_one(errors, "held messages")

    def log_late_errors(self) -> None:
        while self.late_errors:
            envelope, error = self.late_errors.pop(0)
            log_failure(logger, logging.ERROR, f"{envelope.type} {envelope.id} failed", error, envelope)


def _running_handler(bus: "Bus") -> Context | None:
    context = current_context.get()
    if context and context.bus is not bus:
        raise ConfigurationError(
            "after_current=True needs the bus whose handler is running; this is another."
        )
    return context
