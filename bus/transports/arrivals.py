"""Puts a broker's deliveries in the store, each with a receipt, so that a second copy changes nothing."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from .. import signals
from ..errors import UnknownType
from ..messages.envelope import Envelope
from ..messages.headers import Headers, encode_headers
from ..messages.ids import new_id
from ..stores.contract import Change, Insert, Put, Record, Row, Store, Update
from .amqp_format import Delivery
from .publishing import SPARE_TOKEN

if TYPE_CHECKING:
    from ..bus import Bus

RECEIPTS_SPACE = "arrivals"
RECEIPTS_KEPT_FOR = 3600.0


class _Arrival(Struct, gc=False):
    row: Row
    headers: Headers
    receipt: Put | None
    is_foreign: bool


def store_deliveries(bus: "Bus", queue: str, deliveries: Sequence[Delivery]) -> None:
    """Durably. Blocks."""
    store, now = bus.store, bus.store.now()
    arrivals = [_read(bus, queue, delivery, now) for delivery in deliveries]
    receipts: list[Change] = [each.receipt for each in arrivals if each.receipt]
    # One group for the whole batch is the fast path.
    if store.commit([receipts + [Insert(each.row) for each in arrivals]]):
        arrivals = _store_each(store, arrivals)
    if signals.dispatched.receivers or signals.sent.receivers:
        for each in arrivals:
            if each.is_foreign:
                _announce(bus, Envelope(each.row.id, None, each.headers, queue, each.row.body), now)


def _read(bus: "Bus", queue: str, delivery: Delivery, now: float) -> _Arrival:
    own = delivery.headers
    headers = replace(
        own or Headers(delivery.type, now, secrets=_secrets(bus, delivery.type)), from_broker=True
    )
    row = Row(delivery.id if own else new_id(), queue, encode_headers(headers), delivery.body, now)
    receipt = None
    if delivery.id:
        # Another program may use an id twice on purpose, so its repeat counts only if the broker made it.
        guard = 0 if own or delivery.redelivered else None
        receipt = Put(
            Record(RECEIPTS_SPACE, delivery.fingerprint(queue), b"", 0, now + RECEIPTS_KEPT_FOR), guard
        )
    return _Arrival(row, headers, receipt, own is None)


def _store_each(store: Store, arrivals: list[_Arrival]) -> list[_Arrival]:
    """Gives those that were no repeats."""
    stored: list[_Arrival] = []
    while arrivals:
        keys = [each.receipt.record.key for each in arrivals if each.receipt]
        seen = {record.key for record in store.records(RECEIPTS_SPACE, keys=keys, limit=len(keys))}
        arrivals = [
            each
            for each in arrivals
            if not (each.receipt and each.receipt.version == 0 and each.receipt.record.key in seen)
        ]
        rows = store.rows(ids=[each.row.id for each in arrivals], limit=len(arrivals))
        tokens = {row.id: row.token for row in rows}
        conflicts = store.commit([_changes(each, tokens.get(each.row.id)) for each in arrivals])
        stored += [each for index, each in enumerate(arrivals) if index not in conflicts]
        arrivals = [arrivals[index] for index in sorted(conflicts)]
    return stored


def _changes(arrival: _Arrival, token_in_store: str | None) -> list[Change]:
    receipt: list[Change] = [arrival.receipt] if arrival.receipt else []
    if token_in_store == SPARE_TOKEN:
        # Its sender is about to delete the spare, and the new token keeps it from doing so.
        return [*receipt, Update(arrival.row, SPARE_TOKEN)]
    if token_in_store is not None:
        # That row may be the one that a worker has just published, and is about to acknowledge.
        arrival.row, arrival.is_foreign = replace(arrival.row, id=new_id()), True
    return [*receipt, Insert(arrival.row)]


def _secrets(bus: "Bus", type_name: str) -> tuple[str, ...]:
    with suppress(UnknownType):
        return bus.catalog.plan_named(type_name).secrets
    return ()


def _announce(bus: "Bus", envelope: Envelope, now: float) -> None:
    # One that cannot be decoded says why when it is run.
    with suppress(Exception):
        envelope = replace(
            envelope, message=bus.catalog.plan_named(envelope.type).codec.decode(envelope.body or b"")
        )
    signals.dispatched.emit(bus, signals.Dispatched(envelope, now))
    signals.sent.emit(bus, signals.Sent(envelope, now, now))
