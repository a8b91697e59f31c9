"""What is stored beside a message's body, readable without it and without the application's code."""

from typing import Any

import msgspec
from msgspec import Struct

from ..diagnostics.failure import Failure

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
    """When it was first put off, by `RetryAfter` or for an unknown type."""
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
