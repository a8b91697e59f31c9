"""Where a message stands, as a pure function of its events and the time."""

from msgspec import Struct

from .events import (
    DeadLettered,
    Discarded,
    Dispatched,
    Event,
    Finished,
    Held,
    OperatorCancelled,
    OperatorHastened,
    OperatorRemoved,
    OperatorRestored,
    OperatorRetried,
    OperatorUncancelled,
    Received,
    Released,
    RetryScheduled,
    Sent,
    Throttled,
)
from .model import State

# A running or held message becomes `unknown` when its process has not vouched for it for this many seconds.
SILENCE = 45.0

WITH_ANOTHER_PROGRAM = "it was handed to RabbitMQ, for a program that does not report here"
_RETRY_REASONS = {
    "retry_after": "its handler asked to wait",
    "unknown_type": "the worker does not know its type",
    "worker_lost": "its worker was lost",
    "shutdown": "its worker shut down",
}


class Standing(Struct, gc=False):
    """Each field is a column of `messages`."""

    state: State = "unknown"
    reason: str | None = None
    updated_at: float = 0.0
    due_at: float | None = None
    attempts: int = 0
    wait: float | None = None
    duration: float | None = None
    worker: str | None = None
    error_type: str | None = None
    error_message: str | None = None
    release: str | None = None
    failure_group: str | None = None
    died_at: float | None = None
    lapses_at: float | None = None
    """When the state changes if nothing more is heard."""


def derive(events: list[Event], now: float, heard_at: float | None = None) -> Standing:
    """`events` are as `merged` gives them. `heard_at` is when its process last said that it still runs."""
    standing = Standing()
    deciding = events[-1]
    first_due = death_reason = None
    for event in events:
        if event.at > standing.updated_at:
            standing.updated_at = event.at
        if type(event) is Finished:
            standing.worker = event.worker
            if event.worker is None:
                standing.release = event.release
            if event.outcome != "lost":
                standing.duration = event.duration
            if event.error and event.outcome != "deferred":
                standing.error_type, standing.error_message = event.error
            if event.outcome == "succeeded":
                # A success is committed, so nothing that is numbered after it can undo it.
                deciding = event
            if standing.wait is None and event.attempt == 1 and first_due is not None:
                standing.wait = max(0.0, event.started_at - first_due)
        elif type(event) is Received:
            standing.worker, standing.release = event.worker, event.release
            if event.attempt == 1:
                standing.wait = max(0.0, event.at - event.due_at)
        elif type(event) is Sent:
            first_due = event.due_at
        elif type(event) is DeadLettered:
            death_reason, standing.failure_group, standing.died_at = event.reason, event.group, event.at
    standing.attempts = events[-1].attempt
    _decide(standing, deciding, now, heard_at or 0.0, death_reason)
    return standing


def _decide(standing: Standing, event: Event, now: float, heard_at: float, death_reason: str | None) -> None:
    match event:
        case Finished():
            inline = event.worker is None
            standing.state = (
                "succeeded" if event.outcome == "succeeded" else "failed" if inline else "retrying"
            )
        case Sent() if event.for_another_program:
            standing.state, standing.reason = "unknown", WITH_ANOTHER_PROGRAM
        case Sent() | OperatorUncancelled() if event.due_at > max(now, event.at):
            standing.state = "delayed"
            standing.due_at = standing.lapses_at = event.due_at
        case Sent() | OperatorRetried() | OperatorUncancelled() | OperatorHastened():
            standing.state = "queued"
        case Throttled():
            standing.state, standing.reason = "throttled", f"waiting under {event.limit}"
        case Held():
            standing.state, standing.reason = "held", f"until {event.until}"
            _unless_silent(standing, max(event.at, heard_at), now, "holding")
        case Dispatched() | Released() | Received():
            standing.state, standing.attempts = "running", max(1, event.attempt)
            _unless_silent(standing, max(event.at, heard_at), now, "running")
        case RetryScheduled():
            standing.state, standing.due_at = "retrying", event.due_at
            standing.reason = _RETRY_REASONS.get(
                event.cause, f"retry {event.retries_used} of {event.max_retries}"
            )
            if standing.worker is None:
                _unless_silent(standing, max(event.at, heard_at), now, "running")
        case DeadLettered() | OperatorRestored():
            standing.state, standing.reason = "dead", death_reason
        case Discarded():
            standing.state, standing.reason = "discarded", event.reason
        case OperatorRemoved():
            standing.state, standing.reason = "discarded", f"removed by {event.actor}"
        case OperatorCancelled():
            standing.state, standing.reason = "discarded", f"cancelled by {event.actor}"


def _unless_silent(standing: Standing, heard_at: float, now: float, doing: str) -> None:
    """For a state that lives only in one process's memory."""
    if heard_at + SILENCE > now:
        standing.lapses_at = heard_at + SILENCE
    else:
        standing.state, standing.reason = "unknown", f"the process that was {doing} it went silent"


def needs_vouching(standing: Standing) -> bool:
    """Whether only the process of its last event can say that it is still running, or still held."""
    if standing.state == "unknown":
        return standing.reason != WITH_ANOTHER_PROGRAM
    return bool(standing.lapses_at and standing.state != "delayed")
