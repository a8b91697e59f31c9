"""A parcel is a dispatched message that has not yet gone out: to the store, or to its handlers here."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from .. import signals
from ..chains.chain import Remainder
from ..diagnostics.held_marks import marks_of
from ..errors import ConfigurationError
from ..handling.settle import Settlement
from ..limits.uniqueness import Duplicate, Locks
from ..messages.envelope import Envelope
from ..messages.headers import encode_headers
from ..quantities import Duration, seconds
from ..stores.contract import Change, Insert, Put, Row

if TYPE_CHECKING:
    from ..bus import Bus
    from ..routing.plans import Plan

HANDLER_FAILED = "the handler that dispatched it failed"
NOT_PASSED_ON = "a middleware did not pass it on"


class When(Struct, frozen=True):
    delay: float = 0.0
    at: float = 0.0

    def due(self, now: float) -> float:
        return max(now + self.delay, self.at)


NOW = When()


def read_when(delay: Duration | None, at: datetime | None) -> When:
    if at is None:
        return NOW if delay is None else When(delay=seconds(delay, "delay"))
    if delay is not None:
        raise ConfigurationError("Give delay= or at=, not both.")
    if not isinstance(at, datetime) or at.utcoffset() is None:
        raise ConfigurationError(
            f"at= needs a datetime with a time zone, such as datetime.now(UTC), not {at!r}."
        )
    return When(at=at.timestamp())


class Outgoing(Struct):
    envelope: Envelope
    """With its queue and body."""
    when: When = NOW
    rest: Sequence[Put] = ()
    """The later steps of its chain."""
    after_commit: bool = True
    waiting: bool = True
    """False once it has gone out or been discarded."""
    duplicate: Duplicate | None = None
    enqueued_at: float | None = None
    """When the application's own transaction wrote it into the store."""
    in_outbox: bool = False
    """That transaction wrote it into the outbox instead, where a sweep would find it."""
    for_another_program: bool = False

    def changes(self, now: float, locks: Locks) -> list[Change]:
        """None at all when it turns out to be a duplicate."""
        envelope = self.envelope
        headers, due = encode_headers(envelope.headers), self.when.due(now)
        changes: list[Change] = [
            Insert(Row(envelope.id, envelope.queue or "", headers, envelope.body, due)),
            *self.rest,
        ]
        if unique := envelope.headers.unique:
            self.duplicate = locks.held_by_another(envelope.id, unique)
            return [] if self.duplicate else [*changes, *locks.take(envelope.id, unique, due)]
        return changes

    def fate(self, now: float) -> signals.Announcement:
        """What to announce once its changes are committed."""
        if self.duplicate:
            return signals.discarded, signals.Discarded(self.envelope, now, self.duplicate.reason)
        return signals.sent, signals.Sent(self.envelope, now, self.when.due(now), self.for_another_program)

    def release_events(self, now: float) -> list[signals.Announcement]:
        return [(signals.released, signals.Released(self.envelope, now)), self.fate(now)]

    def receipt(self) -> Envelope:
        """The envelope for its sender."""
        return replace(self.envelope, duplicate_of=self.duplicate.of) if self.duplicate else self.envelope


class Local(Struct):
    envelope: Envelope
    plan: "Plan"
    rest: Remainder | None = None
    after_commit: bool = False
    waiting: bool = True


Parcel = Outgoing | Local


def released_together(parcels: Iterable[Parcel], now: float, locks: Locks) -> Settlement:
    """Held messages, to be committed with whatever they waited for."""
    settlement = Settlement([], [])
    for parcel in parcels:
        if isinstance(parcel, Outgoing):
            settlement.changes.extend(parcel.changes(now, locks))
            settlement.events.extend(parcel.release_events(now))
    return settlement


def announce_held(bus: "Bus", parcels: Iterable[Parcel], until: str) -> None:
    if signals.held.receivers:
        for parcel in parcels:
            signals.held.emit(bus, signals.Held(parcel.envelope, bus.clock(), until))


def announce_released(bus: "Bus", parcels: Iterable[Parcel]) -> None:
    if signals.released.receivers:
        for parcel in parcels:
            signals.released.emit(bus, signals.Released(parcel.envelope, bus.clock()))


def discard(bus: "Bus", parcels: Iterable[Parcel], reason: str) -> None:
    for parcel in parcels:
        if parcel.waiting:
            parcel.waiting = False
            announce_discarded(bus, parcel.envelope, reason)


def announce_discarded(bus: "Bus", envelope: Envelope, reason: str) -> None:
    if signals.discarded.receivers:
        if envelope.body is None:
            # Never encoded, it may hold objects that its annotations do not name.
            envelope = envelope.with_headers(secrets=marks_of(envelope.message))
        signals.discarded.emit(bus, signals.Discarded(envelope, bus.clock(), reason))
