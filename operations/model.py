"""What pages, the API and commands show. Everything here is already redacted. Times are UTC epoch seconds.

Each view has `missing`: a sentence for each source, store or traces, that could not be reached.
"""

from typing import Any, Literal

from msgspec import Struct

from ..bus.messages.headers import ChainFailure, EncodedStamp
from ..collector.model import AttemptTrace, EventTrace, Outcome, State, Summary
from .chains import ChainView
from .flow import FlowLine
from .holdups import Holdups

SegmentKind = Literal["held", "delayed", "queued", "throttled", "running", "backing_off", "dead", "cancelled"]


# The state whose colour and icon a stretch, or an attempt, takes.
STATE_OF: dict[SegmentKind | Outcome, State] = {
    "held": "held",
    "throttled": "throttled",
    "cancelled": "discarded",
    "delayed": "delayed",
    "queued": "queued",
    "backing_off": "retrying",
    "dead": "dead",
    "running": "running",
    "succeeded": "succeeded",
    "failed": "failed",
    "deferred": "delayed",
    "lost": "unknown",
}


class Segment(Struct, frozen=True, kw_only=True):
    """A stretch of a timeline. Each starts where the one before it ends."""

    kind: SegmentKind
    start: float
    duration: float
    """Never negative."""
    open: bool = False
    """Still going on: it is the last segment, and its duration runs to now."""
    attempt: int | None = None
    """The attempt's number, on a running segment."""
    outcome: Outcome | None = None

    @property
    def end(self) -> float:
        return self.start + self.duration

    @property
    def state(self) -> State:
        return STATE_OF[self.outcome or self.kind]

    @property
    def label(self) -> str:
        return f"Attempt {self.attempt}" if self.attempt else self.kind.replace("_", " ").capitalize()


class MessageList(Struct, frozen=True, kw_only=True):
    items: list[Summary]
    """Newest first, each in the state that the store gives it."""
    next: str | None
    missing: tuple[str, ...] = ()


class OperatorAction(Struct, frozen=True, kw_only=True):
    kind: str
    """retried, removed, restored, cancelled, uncancelled or hastened."""
    deed: str
    """The same in words that " by ana" can follow."""
    actor: str
    at: float
    reason: str | None


class MessageView(Struct, frozen=True, kw_only=True):
    """One message, from the store and the traces together."""

    summary: Summary
    standing: str
    """Where it stands and why, in one sentence with no full stop."""
    holdups: Holdups
    chain_role: str | None
    """Its part in a chain, in a sentence or three."""
    failure: ChainFailure | None
    """What it was told, when it is a chain's `on_error` message."""
    payload: Any
    """Decoded JSON; None when neither source has it."""
    payload_size: int
    payload_truncated: bool
    stamps: tuple[EncodedStamp, ...]
    origin: str | None
    attempts: list[AttemptTrace]
    """Oldest first."""
    events: list[EventTrace]
    operator_actions: list[OperatorAction]
    timeline: list[Segment]
    death: int | None
    """Set while the store has it as a dead letter: Retry and Remove name this number."""
    restorable: bool
    """It was removed or cancelled, and the store still has it."""
    cancelled: bool
    waiting: bool
    """The store has it and no worker does, so it can be run now or cancelled."""
    chain: ChainView | None
    """The steps around it."""
    flow: list[FlowLine]
    traced: bool
    """False when only the store knows it, so that attempts which did not fail are absent."""
    at: float
    """When this view was taken."""
    missing: tuple[str, ...] = ()


class DeadLetter(Struct, frozen=True, kw_only=True):
    id: str
    type: str
    queue: str
    state: State = "dead"
    dispatched_at: float
    died_at: float
    reason: str | None
    """Why it is not tried again, as a phrase."""
    error_type: str | None
    error_message: str | None
    attempts: int
    death: int
    """1 the first time, 2 after a manual retry has failed, and so on."""
    preview: str = ""
    """The start of the payload, when the traces have it."""


class DeadLetterList(Struct, frozen=True, kw_only=True):
    items: list[DeadLetter]
    """The latest to die first."""
    next: str | None
    total: int
    missing: tuple[str, ...] = ()
