"""A story: redacted news of one message, ready to be merged with what the traces already hold."""

from typing import Any

from msgspec import Struct

from ..bus.diagnostics.failure import Failure
from ..bus.messages.headers import UNREADABLE_TYPE, ChainFailure, EncodedStamp
from ..bus.messages.tracing import TraceLink
from .events import Event


class Facts(Struct, frozen=True, array_like=True, gc=False):
    """What is only ever learnt about a message. Every event brings them, so any event may come first."""

    type: str
    queue: str | None
    dispatched_at: float
    parent_id: str | None = None
    flow_id: str | None = None
    """None on the first message of a flow."""
    request_id: str | None = None
    trace_id: str | None = None
    chain_id: str | None = None
    chain_position: int | None = None
    chain_length: int | None = None
    on_error: str | None = None
    keys: str | None = None
    """Its `LimitKey`s, as JSON."""

    def joined(self, other: "Facts") -> "Facts":
        """What the two know between them, whichever came first."""
        if self == other:
            return self
        return Facts(
            max(self.type, other.type, key=lambda name: (name != UNREADABLE_TYPE, name)),
            _either(self.queue, other.queue),
            min(self.dispatched_at, other.dispatched_at),
            _either(self.parent_id, other.parent_id),
            _either(self.flow_id, other.flow_id),
            _either(self.request_id, other.request_id),
            _either(self.trace_id, other.trace_id),
            _either(self.chain_id, other.chain_id),
            _greater(self.chain_position, other.chain_position),
            _greater(self.chain_length, other.chain_length),
            _either(self.on_error, other.on_error),
            _either(self.keys, other.keys),
        )


class Payload(Struct, frozen=True, gc=False):
    json: str
    data: Any
    size: int
    """Bytes of the original body."""
    truncated: bool


class Logged(Struct, frozen=True, array_like=True, gc=False):
    """Each field is a column of `logs`."""

    attempt: int
    position: int
    at: float
    level: str
    logger: str
    handler: str
    text: str
    duration: float | None = None
    """Set on one of the application's own spans, whose positions count down from -1."""


class Story(Struct, gc=False):
    id: str
    facts: Facts
    events: list[Event]
    payload: Payload | None = None
    origin: str | None = None
    stamps: tuple[EncodedStamp, ...] = ()
    failures: tuple[tuple[int, tuple[Failure, ...]], ...] = ()
    """By attempt number."""
    logs: tuple[Logged, ...] = ()
    told: ChainFailure | None = None
    """What a chain's `on_error` message was told."""
    edited: bool = False
    """An operator has replaced its payload with this one."""
    trace: TraceLink | None = None
    """Set when its spans are to be exported."""


def _either(one: str | None, other: str | None) -> str | None:
    return max(one or "", other or "") or None


def _greater(one: int | None, other: int | None) -> int | None:
    return other if one is None else one if other is None else max(one, other)
