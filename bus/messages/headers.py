"""What is stored beside a message's body, readable without it and without the application's code."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from ..diagnostics.failure import Failure
from .tracing import TraceLink

UNREADABLE_TYPE = "(unreadable headers)"


class EncodedStamp(Struct, frozen=True, array_like=True):
    """A stamp as plain JSON data. It becomes an object again only when someone asks for it by class."""

    type: str
    fields: Any
    secrets: tuple[str, ...] = ()
    """Paths in `fields` that are marked secret."""


class FailedAttempt(Struct, frozen=True, omit_defaults=True):
    number: int
    worker: str | None
    started_at: float
    duration: float
    failures: tuple[Failure, ...]


class ChainLink(Struct, frozen=True, omit_defaults=True):
    id: Annotated[str, Meta(pattern="^[0-9a-f]{24}$")]
    """The id of the chain's first step."""
    position: Annotated[int, Meta(ge=0, lt=2**31)]
    """Counts from 0."""
    length: Annotated[int, Meta(ge=1, le=2**31)]
    """Steps in all, as far as this step knows: a later one can add more."""
    on_error: str | None = None
    """The type of the message that a final failure dispatches."""


class ChainFailure(Struct, frozen=True, kw_only=True):
    """What an `on_error` message is told. Its text is redacted."""

    chain_id: str
    position: int
    step_id: str
    step_type: str
    attempts: int
    errors: tuple[Failure, ...]
    """One for each handler that failed in the last attempt."""

    @property
    def type(self) -> str:
        return self.errors[0].type

    @property
    def message(self) -> str:
        return self.errors[0].message

    def __str__(self) -> str:
        return f"{self.step_type} failed: {self.type}: {self.message}"


class LimitKey(Struct, frozen=True, array_like=True):
    limit: str
    digest: str
    """Keyed with a secret of the store's, and so safe to show."""
    label: str
    """The key, or a mask and the start of its digest."""


class UniqueKey(Struct, frozen=True, array_like=True):
    limit: str
    digest: str
    """Not keyed, since a dispatch cannot wait to read the store. It must stay there."""
    ttl: float
    whole_ttl: bool


class WebRequest(Struct, frozen=True, array_like=True):
    id: str
    profiled: str | None = None
    """The handler of which the developer has asked for a profile."""


class Headers(Struct, frozen=True, omit_defaults=True):
    type: str
    dispatched_at: float = 0.0
    origin: str | None = None
    """The line that dispatched it, as `path:line in function`."""
    parent_id: str | None = None
    """The message whose handler dispatched this one."""
    flow_id: str | None = None
    """The first message of the tree of causes; None on that message itself."""
    secrets: tuple[str, ...] = ()
    """Payload paths marked secret, such as `card.number`. Lists add no step; `*` stands for any key."""
    stamps: tuple[EncodedStamp, ...] = ()
    chain: ChainLink | None = None
    failure: ChainFailure | None = None
    """Set on a chain's `on_error` message."""
    request: WebRequest | None = None
    """The request behind it, when a toolbar saw one. What it dispatches inherits this."""
    trace: TraceLink | None = None
    only: str | None = None
    """The one handler that this copy of a message is for."""
    riding: bool = False
    """An inline message that follows a queued one. It rides that queue, so that a crash cannot lose it."""
    from_broker: bool = False
    """A worker took it from a broker, and so must not publish it there again."""
    keys: tuple[LimitKey, ...] = ()
    """Its key under each limit, from when a worker first sorts it."""
    unique: tuple[UniqueKey, ...] = ()
    """The deduplication keys that it has taken, or takes as it is stored."""
    cancelled_due: float | None = None
    """On a cancelled message: when it was due."""
    max_retries: int | None = None
    """The retry budget at the last failure."""
    handled: tuple[str, ...] = ()
    """Handlers whose success is committed."""
    given_up: tuple[Failure, ...] = ()
    """Failures that are never retried. Their handlers sit out the retries that other handlers still have."""
    history: tuple[FailedAttempt, ...] = ()
    """The latest failed attempts, oldest first, so a dead letter explains itself without the traces."""
    reason: str | None = None
    """Why it is dead, or why it was last put back, as a phrase."""
    deferred_since: float | None = None
    """When it was first put off, by `RetryAfter`."""
    unknown_since: float | None = None
    """Since when every worker that tried it has not known its type."""
    overran: FailedAttempt | None = None
    """Noted by a worker that must end to stop a handler: a timeout, or with no failures, a shutdown."""


encode_headers = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Headers).decode


def decode_headers(data: bytes) -> Headers:
    """Never raises: a row with damaged headers must still be listed and settled."""
    try:
        return _decode(data)
    except (ValueError, RecursionError):
        return Headers(UNREADABLE_TYPE)


def rewritten(data: bytes, **changes: Any) -> bytes:
    """Damaged headers keep their exact bytes."""
    headers = decode_headers(data)
    return data if headers.type == UNREADABLE_TYPE else encode_headers(replace(headers, **changes))
