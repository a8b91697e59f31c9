"""Lifecycle signals. A receiver is called as `receiver(bus, event=event)`, and only observes.

Event times are UTC seconds since the epoch.
"""

import logging
from collections.abc import Iterable
from typing import Any, Generic, Literal, TypeVar

from blinker import NamedSignal
from msgspec import Struct

from .diagnostics.logs import log_failure
from .handling.attempt import Attempt, HandlerRun
from .messages.envelope import Envelope
from .messages.headers import LimitKey

logger = logging.getLogger("buslens.signals")
EventT = TypeVar("EventT")


class EventSignal(NamedSignal, Generic[EventT]):
    """A blinker signal whose receivers cannot disturb the sender or each other."""

    def emit(self, bus: Any, event: EventT) -> None:
        """Callers test `signal.receivers` first, so that an event is built only when someone listens."""
        for receiver in self.receivers_for(bus):
            try:
                receiver(bus, event=event)
            except Exception as error:
                envelope = getattr(event, "envelope", None)
                log_failure(logger, logging.ERROR, f"A receiver of {self.name} failed", error, envelope)


Announcement = tuple[EventSignal[Any], Any]
"""An event to emit once the change that it reports is committed."""


def announce(bus: Any, announcements: Iterable[Announcement]) -> None:
    for signal, event in announcements:
        if signal.receivers:
            signal.emit(bus, event)


class MessageEvent(Struct, frozen=True):
    envelope: Envelope
    at: float


class Dispatched(MessageEvent, frozen=True):
    pass


class Sent(MessageEvent, frozen=True):
    due_at: float
    for_another_program: bool = False
    """It went to a broker's queue that no bus on this store consumes."""


class Discarded(MessageEvent, frozen=True):
    reason: str


class Held(MessageEvent, frozen=True):
    until: str
    """What it waits for, as a phrase: `its transaction commits`."""


class Released(MessageEvent, frozen=True):
    pass


class ChainEvent(MessageEvent, frozen=True):
    """The envelope is that of the step which has ended."""

    following: str | None
    """The id of the next step, or of the `on_error` message."""


class HandlerStarting(MessageEvent, frozen=True):
    handler: str
    attempt: int


class HandlerFinished(MessageEvent, frozen=True):
    attempt: int
    run: HandlerRun
    error: BaseException | None


class Received(MessageEvent, frozen=True):
    attempt: int
    worker: str
    due_at: float


class Throttled(MessageEvent, frozen=True):
    key: LimitKey
    """The tightest of its limits. The envelope's headers have all its keys."""
    attempts: int
    """Attempts made so far."""
    revision: int
    """Operators' changes so far, which places it among them."""


class AttemptFinished(MessageEvent, frozen=True):
    attempt: Attempt


class AttemptFailed(AttemptFinished, frozen=True):
    will_retry: bool


RetryCause = Literal["failure", "retry_after", "unknown_type", "worker_lost", "shutdown"]


class Retried(AttemptFinished, frozen=True):
    due_at: float
    cause: RetryCause
    """Only a `failure` uses up a retry."""
    retries_used: int
    max_retries: int


class DeadLettered(AttemptFinished, frozen=True):
    reason: str
    """Why it is not tried again, as a phrase: `all 3 retries are used`."""
    death: int
    """1 the first time, 2 after a manual retry has failed, and so on."""


class OperatorAction(MessageEvent, frozen=True):
    """The envelope has a body only when the operator has edited it."""

    actor: str
    attempts: int
    """Attempts made so far, which places the action among them without comparing clocks."""
    revision: int
    """Rises with each change that an operator makes to this message, and so orders those changes."""
    due_at: float
    """When it may run, after an action that leaves it waiting."""
    reason: str | None
    """Why, in the operator's words."""

    @property
    def edited(self) -> bool:
        return self.envelope.body is not None


class OutcomesJournaled(Struct, frozen=True):
    key: str
    """The journal record that repeats the outcomes signalled just before this event."""


class WorkerStatus(Struct, frozen=True):
    id: str
    host: str
    pid: int
    queues: tuple[str, ...]
    concurrency: int
    started_at: float
    at: float
    handled: int
    running: tuple[str, ...]
    memory: int
    """Resident bytes."""
    release: str | None = None
    """From $BUSLENS_RELEASE."""
    recording: bool = False
    """A collector is attached to its bus."""
    stop_reason: str | None = None
    lost: bool = False
    """Its process ended without stopping; `stop_reason` says how."""


dispatched = EventSignal[Dispatched]("dispatched", "`dispatch` was called; no middleware has run yet.")
held = EventSignal[Held]("held", "A message waits for a handler to succeed or a transaction to commit.")
released = EventSignal[Released]("released", "What a held message waited for has happened.")
sent = EventSignal[Sent]("sent", "The store, or a broker, has the message.")
discarded = EventSignal[Discarded]("discarded", "A dispatched message will never be sent or handled.")
inline_finished = EventSignal[AttemptFinished]("inline_finished", "An inline message succeeded or failed.")

handler_starting = EventSignal[HandlerStarting]("handler_starting", "A handler is about to run.")
handler_success = EventSignal[HandlerFinished]("handler_success", "A handler returned.")
handler_failure = EventSignal[HandlerFinished]("handler_failure", "A handler raised.")

sync_failed = EventSignal[AttemptFailed]("sync_failed", "An attempt on the sync transport failed.")
sync_retrying = EventSignal[Retried]("sync_retrying", "The sync transport is about to try again.")
sync_dead_lettered = EventSignal[DeadLettered](
    "sync_dead_lettered", "The sync transport stored a dead letter."
)

chain_advanced = EventSignal[ChainEvent]("chain_advanced", "A step succeeded, and the next is dispatched.")
chain_completed = EventSignal[ChainEvent]("chain_completed", "The last step succeeded.")
chain_failed = EventSignal[ChainEvent]("chain_failed", "A step failed for good.")

message_received = EventSignal[Received]("message_received", "A worker is starting an attempt.")
message_throttled = EventSignal[Throttled]("message_throttled", "A message must wait for a limit.")
message_handled = EventSignal[AttemptFinished]("message_handled", "A success is committed.")
message_failed = EventSignal[AttemptFailed]("message_failed", "A failed attempt is committed.")
message_retried = EventSignal[Retried]("message_retried", "A message is back on its queue after an attempt.")
message_dead_lettered = EventSignal[DeadLettered]("message_dead_lettered", "A dead letter is committed.")
outcomes_journaled = EventSignal[OutcomesJournaled]("outcomes_journaled", "A batch of outcomes is signalled.")

worker_started = EventSignal[WorkerStatus]("worker_started", "A worker is about to claim its first message.")
worker_heartbeat = EventSignal[WorkerStatus]("worker_heartbeat", "A worker is alive.")
worker_stopped = EventSignal[WorkerStatus]("worker_stopped", "A worker has settled all it held.")

operator_retried = EventSignal[OperatorAction]("operator_retried", "A dead letter is back on its queue.")
operator_removed = EventSignal[OperatorAction]("operator_removed", "A dead letter was removed.")
operator_restored = EventSignal[OperatorAction]("operator_restored", "A removed message is dead again.")
operator_cancelled = EventSignal[OperatorAction]("operator_cancelled", "A waiting message was cancelled.")
operator_uncancelled = EventSignal[OperatorAction]("operator_uncancelled", "A cancelled message waits again.")
operator_hastened = EventSignal[OperatorAction](
    "operator_hastened", "A waiting message is now first in line."
)
