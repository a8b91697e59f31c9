"""From an outbox to the store, once, whoever gets there first.

The sender relays its messages right after the commit, and a worker's sweep relays what the sender did not.
Each commits a receipt with the message, so that the second to try changes nothing.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from .. import signals
from ..limits.uniqueness import Locks
from ..sending.parcels import Outgoing, released_together
from ..stores.contract import Change, Drop, Insert, Put, Record, Store
from ..transports.publishing import as_spare, goes_straight, publish_with_spares

if TYPE_CHECKING:
    from ..bus import Bus

RECEIPTS_SPACE = "receipts"
SENDER_AWAITED_FOR = 86400.0
_BY_SENDER, _BY_SWEEP = b"", b"sweep"
# Rewritten whenever receipts are dropped, so that a sweep which has been held up cannot act on their absence.
_FENCE = Record("outbox-fence", "", b"")


def relay(bus: "Bus", parcels: Sequence[Outgoing], receipts: bool) -> None:
    """For the sender: store the messages that no sweep has. Blocks."""
    for parcel in parcels:
        if parcel.enqueued_at is not None:
            parcel.waiting = False
            signals.announce(bus, parcel.release_events(parcel.enqueued_at))
    if parcels := [parcel for parcel in parcels if parcel.enqueued_at is None]:
        _store(bus, parcels, _BY_SENDER if receipts else None, None)


def read_fence(store: Store) -> Put:
    """For a sweep, before it reads any row."""
    found = store.records(_FENCE.space, keys=[_FENCE.key])
    return Put(_FENCE, found[0].version if found else 0)


def relay_abandoned(bus: "Bus", parcels: Sequence[Outgoing], fence: Put) -> bool:
    """For a sweep: store those with no receipt. False if it was overtaken, and must read its rows again."""
    ids = [parcel.envelope.id for parcel in parcels]
    known = {receipt.key for receipt in _receipts(bus.store, ids)}
    if unknown := [each for each in ids if each not in known]:
        known |= {row.id for row in bus.store.rows(ids=unknown, limit=len(unknown))}
    abandoned = [parcel for parcel in parcels if parcel.envelope.id not in known]
    return not abandoned or _store(bus, abandoned, _BY_SWEEP, fence)


def retire_receipts(store: Store, ids: Sequence[str]) -> None:
    """Once no sweep can read these rows any more. A sender that has not relayed may only be late."""
    expires = store.now() + SENDER_AWAITED_FOR
    changes: list[Change] = [
        Drop(receipt.space, receipt.key)
        if receipt.value == _BY_SENDER
        else Put(replace(receipt, expires=expires))
        for receipt in _receipts(store, ids)
    ]
    store.commit([[Put(_FENCE), *changes]], durable=False)


def _receipts(store: Store, ids: Sequence[str]) -> list[Record]:
    return store.records(RECEIPTS_SPACE, keys=ids, limit=len(ids))


def _store(bus: "Bus", parcels: Sequence[Outgoing], receipt: bytes | None, fence: Put | None) -> bool:
    """Behind a fence, all or none. Says whether all were stored."""
    now, locks = bus.store.now(), Locks(bus.store, guarded=False)
    settlements = [released_together([parcel], now, locks) for parcel in parcels]
    spares = {}
    for index, parcel in enumerate(parcels):
        changes = settlements[index].changes
        if goes_straight(bus, parcel):
            changes[0] = spare = as_spare(cast(Insert, changes[0]))
            spares[index] = parcel, spare.row
        if receipt is not None:
            changes.insert(0, Put(Record(RECEIPTS_SPACE, parcel.envelope.id, receipt), version=0))
    groups = [settlement.changes for settlement in settlements]
    repeats = bus.store.commit([[fence, *(each for group in groups for each in group)]] if fence else groups)
    if fence and repeats:
        return False
    if spared := [spares[index] for index in spares if index not in repeats]:
        publish_with_spares(bus, spared)
    for index, settlement in enumerate(settlements):
        parcels[index].waiting = False
        if index not in repeats:
            signals.announce(bus, settlement.events)
    return not repeats
