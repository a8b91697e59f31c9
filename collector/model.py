"""What the read side returns. Everything here is already redacted. Times are UTC epoch seconds."""

from typing import Any, Literal, get_args

from msgspec import Struct

from ..bus.diagnostics.failure import Failure
from ..bus.messages.headers import ChainFailure, EncodedStamp, LimitKey

State = Literal[
    "held",
    "delayed",
    "queued",
    "throttled",
    "running",
    "retrying",
    "succeeded",
    "failed",
    "dead",
    "discarded",
    "unknown",
]
STATES: tuple[State, ...] = get_args(State)
ChainState = Literal["running", "failed", "completed", "discarded"]


class Summary(Struct, frozen=True, kw_only=True):
    """One message, as a line of a list."""

    id: str
    type: str
    queue: str | None
    """None for an inline message."""
    state: State
    reason: str | None = None
    """Why it is dead, discarded or retrying, as a phrase."""
    dispatched_at: float
    updated_at: float
    due_at: float | None = None
    """When a delayed or retrying message may run."""
    attempts: int = 0
    wait: float | None = None
    """Seconds from first being due to the first attempt."""
    duration: float | None = None
    """Seconds that the last finished attempt ran."""
    worker: str | None = None
    error_type: str | None = None
    """Of the latest failed attempt, even when a later one succeeded."""
    error_message: str | None = None
    preview: str = ""
    """The start of the payload, as `podcast_id=1 tenant=acme`."""
    parent_id: str | None = None
    flow_id: str
    request_id: str | None = None
    trace_id: str | None = None
    """Of its OpenTelemetry trace, if that is exported."""
    chain_id: str | None = None
    chain_position: int | None = None
    """Counts from 0."""
    chain_length: int | None = None
    """Steps in all, as far as this step knows."""
    release: str | None = None
    """Of the process that ran its latest attempt."""
    group: str | None = None
    """The fingerprint of its last death. It stays after a retry."""
    died_at: float | None = None
    keys: tuple[LimitKey, ...] = ()


class Page(Struct, frozen=True):
    items: list[Summary]
    """Newest first."""
    next: str | None


class HandlerTrace(Struct, frozen=True):
    name: str
    offset: float
    """Seconds from the start of the attempt."""
    duration: float
    failed: bool


class LogLine(Struct, frozen=True):
    offset: float
    """Seconds from the start of the attempt."""
    level: str
    """As `logging` names it: `INFO`, `WARNING`."""
    logger: str
    handler: str
    message: str


class SpanLine(Struct, frozen=True):
    """One of the application's own OpenTelemetry spans."""

    offset: float
    duration: float
    handler: str
    name: str
    failed: bool


Outcome = Literal["running", "succeeded", "failed", "deferred", "lost"]


class AttemptTrace(Struct, frozen=True, kw_only=True):
    number: int
    outcome: Outcome
    """`deferred`: RetryAfter, an unknown type or a shutdown. `lost`: no finish was ever reported."""
    worker: str | None
    started_at: float
    duration: float | None
    handlers: tuple[HandlerTrace, ...] = ()
    failures: tuple[Failure, ...] = ()
    logs: tuple[LogLine, ...] = ()
    logs_dropped: int = 0
    """Lines left out between the first and the last."""
    spans: tuple[SpanLine, ...] = ()


EventKind = Literal[
    "dispatched",
    "held",
    "released",
    "sent",
    "throttled",
    "received",
    "succeeded",
    "failed",
    "retry_scheduled",
    "dead_lettered",
    "discarded",
    "operator_retried",
    "operator_removed",
    "operator_restored",
    "operator_cancelled",
    "operator_uncancelled",
    "operator_hastened",
]


class EventTrace(Struct, frozen=True):
    kind: EventKind
    at: float
    attempt: int | None
    detail: dict[str, Any]
    """held: until. sent: due_at. throttled: limit, label, digest. received: worker, due_at, release.
    retry_scheduled: due_at, cause, retries_used, max_retries. dead_lettered: reason, death, group.
    discarded: reason. operator_*: actor, reason, due_at, edited."""


class Trace(Struct, frozen=True, kw_only=True):
    """One message's whole story."""

    summary: Summary
    payload: Any
    """Decoded JSON; None when no event carried it."""
    payload_size: int
    """Bytes of the original body."""
    payload_truncated: bool
    stamps: tuple[EncodedStamp, ...]
    origin: str | None
    attempts: list[AttemptTrace]
    events: list[EventTrace]
    """In the order in which they happened."""
    on_error: str | None = None
    """The type of the message that its chain dispatches on a final failure."""
    failure: ChainFailure | None = None
    """What went wrong, when this message is a chain's `on_error`."""


class Group(Struct, frozen=True, kw_only=True):
    """The dead letters of one cause."""

    id: str
    count: int
    first_at: float
    last_at: float
    latest: Summary
    deaths: list[int]
    """In equal stretches from `first_at` to now."""


class Brood(Struct, frozen=True):
    """One message's children of one type."""

    type: str
    states: dict[State, int]
    first: list[str]
    """The ids of the oldest few."""

    @property
    def count(self) -> int:
        return sum(self.states.values())


class Sampled(Struct, frozen=True):
    """What a message is compared with others by."""

    error_type: str | None
    worker: str | None
    release: str | None
    queue: str | None
    values: list[tuple[str, str]]
    """Of its payload, each with its path, such as `.order.id`."""


class Completion(Struct, frozen=True):
    text: str
    """The whole query, with its last term completed."""
    label: str
    detail: str


class Release(Struct, frozen=True):
    name: str
    first_seen: float


class Forwarding(Struct, frozen=True, kw_only=True):
    """How the export of spans, or a spool of events, is getting on. Counts are of spans or events."""

    waiting: int = 0
    waiting_since: float | None = None
    delivered: int = 0
    delivered_at: float = 0.0
    lost: int = 0
    """Refused for good, or deleted for their age or for room."""
    lost_at: float | None = None
    error: str | None = None
    """The latest. It is over if there has been a delivery since."""
    error_at: float = 0.0

    @property
    def is_failing(self) -> bool:
        return self.waiting > 0 and self.error_at > self.delivered_at


class Health(Struct, frozen=True, kw_only=True):
    messages: int
    states: dict[State, int]
    size: int
    """Bytes on disk."""
    oldest_at: float | None
    dropped_events: int
    last_drop_at: float | None
    export: Forwarding | None = None


class Percentiles(Struct, frozen=True):
    """Seconds, each within 5% of the true value."""

    p50: float
    p95: float
    p99: float


class Tally(Struct, frozen=True, kw_only=True):
    """What happened in a stretch of time. Each event counts at its own time."""

    dispatched: int = 0
    succeeded: int = 0
    failed: int = 0
    """Attempts that failed, whether or not they were retried."""
    retried: int = 0
    """Times a message went back on its queue after an attempt."""
    dead: int = 0
    discarded: int = 0
    wait: Percentiles | None = None
    """From being due to the start of each attempt."""
    run: Percentiles | None = None


class Activity(Struct, frozen=True, kw_only=True):
    start: float
    width: float
    """Seconds in each bucket."""
    buckets: list[Tally]
    """From `start` on, with no gaps."""
    total: Tally


class TypeActivity(Struct, frozen=True, kw_only=True):
    type: str
    queue: str | None
    tally: Tally
