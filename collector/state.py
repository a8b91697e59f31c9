"""Where a message stands, as a pure function of its events and the time."""

from msgspec import Struct

from .events import (
    DeadLettered,
    Discarded,
    Dispatched,
    Event,
    Finished,
    OperatorRemoved,
    OperatorRestored,
    OperatorRetried,
    Received,
    RetryScheduled,
    Sent,
)
from .model import State

# A running message becomes `unknown` when its process has not vouched for it for this many seconds.
SILENCE = 45.0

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
            standing.worker = event.worker
            if event.attempt == 1:
                standing.wait = max(0.0, event.at - event.due_at)
        elif type(event) is Sent:
            first_due = event.due_at
        elif type(event) is DeadLettered:
            death_reason = event.reason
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
        case Sent() if event.due_at > max(now, event.at):
            standing.state = "delayed"
            standing.due_at = standing.lapses_at = event.due_at
        case Sent() | OperatorRetried():
            standing.state = "queued"
        case Dispatched() | Received():
            standing.attempts = max(1, event.attempt)
            if (silent_at := max(event.at, heard_at) + SILENCE) > now:
                standing.state, standing.lapses_at = "running", silent_at
            else:
                standing.state, standing.reason = "unknown", "the process that was running it went silent"
        case RetryScheduled():
            standing.state, standing.due_at = "retrying", event.due_at
            standing.reason = _RETRY_REASONS.get(
                event.cause, f"retry {event.retries_used} of {event.max_retries}"
            )
        case DeadLettered() | OperatorRestored():
            standing.state, standing.reason = "dead", death_reason
        case Discarded():
            standing.state, standing.reason = "discarded", event.reason
        case OperatorRemoved():
            standing.state, standing.reason = "discarded", f"removed by {event.actor}"
