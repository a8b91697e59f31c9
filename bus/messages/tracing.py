"""A message's place in a distributed trace. Its spans' ids follow from its own, so any process knows them."""

from hashlib import blake2b

from msgspec import Struct
from msgspec.structs import replace


class TraceLink(Struct, frozen=True, array_like=True, omit_defaults=True):
    """W3C trace context. Ids are hex."""

    trace_id: str
    parent_id: str
    """The span that dispatched the message; empty when the message begins the trace."""
    flags: int
    state: str = ""
    baggage: str = ""
    with_payload: bool = False

    @property
    def sampled(self) -> bool:
        return bool(self.flags & 1)

    def following(self, message_id: str) -> "TraceLink":
        """For the step after the message that has this link. They are siblings, so no chain nests deeply."""
        return self if self.parent_id else replace(self, parent_id=span_id(message_id).hex())


def span_id(message_id: str, attempt: int = 0, part: str = "") -> bytes:
    """Of the message's creation, of an attempt, or of a part of that attempt, such as a handler."""
    return blake2b(f"{message_id} {attempt} {part}".encode(), digest_size=8).digest()
