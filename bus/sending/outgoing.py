"""Encoded messages on their way into the store."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from .. import signals
from ..errors import StoreError
from ..messages.envelope import Envelope
from ..messages.headers import encode_headers
from ..stores.contract import Insert, Row

if TYPE_CHECKING:
    from ..bus import Bus


class When(Struct, frozen=True):
    delay: float = 0.0
    at: float = 0.0

    def due(self, now: float) -> float:
        return max(now + self.delay, self.at)


NOW = When()


class Outgoing(Struct, frozen=True):
    envelope: Envelope
    """With its queue and body."""
    when: When = NOW

    def row(self, now: float) -> Row:
        envelope = self.envelope
        headers = encode_headers(envelope.headers)
        return Row(envelope.id, envelope.queue or "", headers, envelope.body, self.when.due(now))


def send(bus: "Bus", messages: Sequence[Outgoing]) -> None:
    """Store them all in one durable commit. Blocks."""
    now = bus.store.now()
    if bus.store.commit([[Insert(message.row(now)) for message in messages]]):
        raise StoreError("The store already has a message with this id. Does a middleware call `next` twice?")
    announce_sent(bus, messages, now)


def announce_sent(bus: "Bus", messages: Sequence[Outgoing], now: float) -> None:
    if signals.sent.receivers:
        for message in messages:
            signals.sent.emit(bus, signals.Sent(message.envelope, now, message.when.due(now)))


def announce_discarded(bus: "Bus", envelope: Envelope, reason: str) -> None:
    if signals.discarded.receivers:
        signals.discarded.emit(bus, signals.Discarded(envelope, bus.clock(), reason))
