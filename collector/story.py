"""A story: redacted news of one message, ready to be merged with what the traces already hold."""

from typing import Any

from msgspec import Struct

from ..bus.diagnostics.failure import Failure
from ..bus.messages.headers import UNREADABLE_TYPE, EncodedStamp
from .events import Event


class Facts(Struct, frozen=True, array_like=True, gc=False):
    """What never changes about a message. Every event brings them, so any event may come first."""

    type: str
    queue: str | None
    dispatched_at: float
    parent_id: str | None = None
    flow_id: str | None = None
    """None on the first message of a flow."""
    request_id: str | None = None
    trace_id: str | None = None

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
        )


class Payload(Struct, frozen=True, gc=False):
    json: str
    data: Any
    size: int
    """Bytes of the original body."""
    truncated: bool


class Story(Struct, gc=False):
    id: str
    facts: Facts
    events: list[Event]
    payload: Payload | None = None
    origin: str | None = None
    stamps: tuple[EncodedStamp, ...] = ()
    failures: tuple[tuple[int, tuple[Failure, ...]], ...] = ()
    """By attempt number."""


def _either(one: str | None, other: str | None) -> str | None:
    return max(one or "", other or "") or None
