"""What pages, the API and commands show. Everything here is already redacted. Times are UTC epoch seconds.

Each view has `missing`: a sentence for each source, store or traces, that could not be reached.
"""

from typing import Any, Literal

from msgspec import Struct

from ..bus.messages.headers import EncodedStamp
from ..bus.signals import WorkerStatus
from ..collector.model import AttemptTrace, EventTrace, Health, Outcome, State, Summary

SegmentKind = Literal["delayed", "queued", "running", "backing_off", "dead"]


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
    def label(self) -> str:
        return f"Attempt {self.attempt}" if self.attempt else self.kind.replace("_", " ").capitalize()


class MessageList(Struct, frozen=True, kw_only=True):
    items: list[Summary]
    """Newest first, each in the state that the store gives it."""
    next: str | None
    missing: tuple[str, ...] = ()


class MessageView(Struct, frozen=True, kw_only=True):
    """One message, from the store and the traces together."""

    summary: Summary
    standing: str
    """Where it stands and why, in one sentence with no full stop."""
    payload: Any
    """Decoded JSON; None when neither source has it."""
    payload_size: int
    payload_truncated: bool
    stamps: tuple[EncodedStamp, ...]
    origin: str | None
    attempts: list[AttemptTrace]
    """Oldest first."""
    events: list[EventTrace]
    timeline: list[Segment]
    death: int | None
    """Set while the store has it as a dead letter: Retry and Remove name this number."""
    restorable: bool
    """It was removed, and the store still has it."""
    parent: Summary | None
    children: list[Summary]
    more_children: bool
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


class QueueStats(Struct, frozen=True, kw_only=True):
    name: str
    queued: int = 0
    """Due, and waiting for a worker."""
    delayed: int = 0
    """Not yet due: delayed, or backing off before a retry."""
    running: int = 0
    """Leased to a worker."""
    dead: int = 0
    oldest_wait: float | None = None
    """Seconds for which the first in line has been due."""
    workers: int = 0
    """Live workers that serve it."""


class Stats(Struct, frozen=True, kw_only=True):
    queues: list[QueueStats]
    """By name: every queue that has messages or a live worker."""
    workers: list[WorkerStatus]
    states: dict[State, int]
    """Messages in each state, as the traces count them; `dead` is the store's count."""
    traces: Health | None
    """None when the traces cannot be reached."""
    at: float
    missing: tuple[str, ...] = ()

    @property
    def dead(self) -> int:
        return self.states.get("dead", 0)


class Selection(Struct, frozen=True, kw_only=True):
    """Dead letters as they were at one moment. Later deaths are not part of it."""

    deaths: dict[str, int]
    """The death number of each, by id."""

    def __len__(self) -> int:
        return len(self.deaths)


class BulkOutcome(Struct, frozen=True, kw_only=True):
    moved: int
    skipped: int
    """Those that had moved on since they were selected."""
