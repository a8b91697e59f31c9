"""A claimed row, from its claim to its outcome."""

import asyncio
import math
from collections.abc import Sequence
from time import monotonic

from msgspec.structs import replace

from .. import signals
from ..bus import Bus
from ..diagnostics.capture import capture
from ..diagnostics.redaction import Redactor
from ..errors import BuslensError, DecodingError, UnknownType
from ..handling.attempt import Attempt
from ..handling.drivers import SYNC, Driver
from ..handling.pipeline import Execution
from ..handling.retry import Retry
from ..handling.verdict import Fault
from ..limits.definitions import Limit, Terms
from ..limits.keys import KeyNamer
from ..limits.release import Charge
from ..messages.envelope import Envelope
from ..messages.headers import UNREADABLE_TYPE, LimitKey, decode_headers
from ..routing.plans import Plan
from ..sending.packing import prepare_added_steps
from ..sending.parcels import Parcel
from ..stores.contract import Row
from .exits import ForkEndingDriver, end_forked_child


class Job:
    __slots__ = (
        "attempt",
        "charges",
        "envelope",
        "execution",
        "faults",
        "followers",
        "is_async",
        "lapsed",
        "plan",
        "refusal",
        "row",
        "stale_at",
        "start_by",
        "started",
        "task",
        "terms",
        "thread",
    )

    attempt: Attempt
    """Set when `run` ends, unless its permit had lapsed."""

    def __init__(self, bus: Bus, row: Row) -> None:
        self.row = row
        self.stale_at = math.inf
        """The monotonic time after which it goes back to the queue instead of starting."""
        self.envelope = Envelope(row.id, None, decode_headers(row.headers), row.queue, row.body, False, True)
        self.started = math.inf
        self.terms: Sequence[Terms] = ()
        self.charges: Sequence[Charge] = ()
        self.start_by = math.inf
        """The monotonic time at which its rate limits' permits lapse."""
        self.lapsed = False
        self.refusal: BuslensError | None = None
        """Why its limits could not be worked out, which is then how its attempt fails."""
        self.execution: Execution | None = None
        self.faults: Sequence[Fault] = ()
        self.followers: Sequence[Parcel] = ()
        self.task: asyncio.Task[None] | None = None
        self.thread: int | None = None
        self.plan: Plan | None
        try:
            self.plan = bus.catalog.plan_named(self.envelope.headers.type).for_copy(
                self.envelope.headers.only
            )
        except UnknownType:
            self.plan = None
        self.is_async = self.plan is not None and self.plan.is_async

    async def run(self, bus: Bus, driver: Driver, worker: str) -> None:
        """Never raises."""
        self.started = monotonic()
        if self.started > self.start_by:
            self.lapsed = True
            return
        number = self.row.attempts + 1
        try:
            if self.refusal:
                raise self.refusal
            plan = self._decode(bus)
        except BuslensError as error:
            failure = capture(error, Redactor.of(self.envelope))
            self.faults = [(failure, error)]
            self.attempt = Attempt(number, worker, bus.clock(), 0.0, (), (failure,), error)
            return
        if signals.message_received.receivers:
            received = signals.Received(self.envelope, bus.clock(), number, worker, self.row.due)
            signals.message_received.emit(bus, received)
        if driver is not SYNC and plan.has_sync_handlers:
            driver = ForkEndingDriver(bus, driver)
        self.execution = execution = Execution(bus, driver, plan, self.envelope, number, prepare_added_steps)
        self.attempt = await execution.run(worker)
        if execution.is_in_forked_child():
            end_forked_child(bus, self.attempt.error)
        self.faults = execution.faults
        self.followers = execution.take_held()

    def _decode(self, bus: Bus) -> Plan:
        name = self.envelope.headers.type
        if name == UNREADABLE_TYPE:
            raise DecodingError("The stored headers are damaged, so the message's type is not known.")
        plan = self.plan or bus.catalog.plan_named(name).for_copy(self.envelope.headers.only)
        try:
            self.envelope = replace(self.envelope, message=plan.codec.decode(self.envelope.body or b""))
        except DecodingError:
            raise
        except BaseException as error:
            raise DecodingError(
                f"The stored {name} does not fit its class: {error}. Give new fields a default, "
                "or convert old messages with @bus.message(upgrade=...); then retry it."
            ) from error
        return plan

    @property
    def timeout(self) -> float:
        return (self.plan and self.plan.timeout) or math.inf

    @property
    def retry(self) -> Retry:
        if self.envelope.headers.riding and not (self.plan and self.plan.sync):
            return Retry(max_retries=0)
        return self.plan.retry if self.plan else Retry()

    @property
    def limits(self) -> Sequence[Limit]:
        """Those that it must still pass. A deduplication key that it holds is not among them."""
        if self.plan is None or not self.plan.limits:
            return ()
        held = {key.limit for key in self.envelope.headers.unique}
        return [limit for limit in self.plan.limits if limit.name not in held]

    def limit_keys(self, bus: Bus, namer: KeyNamer) -> tuple[LimitKey, ...]:
        self._decode(bus)
        return tuple(namer.name(limit, self.envelope) for limit in self.limits)
