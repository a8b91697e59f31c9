"""The last step of a dispatch: into the store, or to a broker."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .. import signals
from ..errors import StoreError
from ..limits.uniqueness import Locks
from ..transports.publishing import goes_straight, publish
from .parcels import Outgoing

if TYPE_CHECKING:
    from ..bus import Bus


def send(bus: "Bus", parcels: Sequence[Outgoing]) -> None:
    """Publish those that go straight to a broker, and store the others in one durable commit. Blocks."""
    if bus.brokers and (straight := [parcel for parcel in parcels if goes_straight(bus, parcel)]):
        try:
            publish(bus, straight)
        finally:
            if signals.sent.receivers:
                signals.announce(bus, [parcel.fate(bus.clock()) for parcel in straight if not parcel.waiting])
        if not (parcels := [parcel for parcel in parcels if parcel.waiting]):
            return
    store = bus.store
    while True:
        now, locks = store.now(), Locks(store)
        if not store.commit([[change for parcel in parcels for change in parcel.changes(now, locks)]]):
            break
        # Unless the id is taken, another sender has just taken a deduplication key: look again.
        if store.rows(ids=[parcel.envelope.id for parcel in parcels], limit=1):
            raise StoreError(
                "The store already has a message with this id. Does a middleware call `next` twice?"
            )
    for parcel in parcels:
        parcel.waiting = False
    if signals.sent.receivers or signals.discarded.receivers:
        signals.announce(bus, [parcel.fate(now) for parcel in parcels])
