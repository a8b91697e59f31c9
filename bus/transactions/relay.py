"""From an outbox to the store, once, whoever gets there first.

The sender relays its messages right after the commit, and a worker's sweep relays what the sender did not.
Each commits a receipt with the message, so that the second to try changes nothing.
"""

from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from .. import signals
from ..limits.uniqueness import Locks
from ..sending.parcels import Outgoing
from ..stores.contract import Change, Drop, Insert, Put, Record, Store
from ..transports.publishing import as_spare, goes_straight, publish_with_spares

if TYPE_CHECKING:
    from ..bus import Bus

RECEIPTS_SPACE = "receipts"
SENDER_AWAITED_FOR = 86400.0
_BY_SENDER, _BY_SWEEP = b"", b"sweep"
# Rewritten whenever receipts are dropped, so that a sweep which has been held up cannot act on their absence.
_FENCE = Record("outbox-fence", "", b"")


def relay(bus: "Bus", parcels: Sequence[Outgoing]) -> None:
    """For the sender: store the messages that no sweep has. Blocks."""
    for parcel in parcels:
        if parcel.enqueued_at is not None:
            parcel.waiting = False
            signals.announce(bus, parcel.release_events(parcel.enqueued_at))
    if parcels := [parcel for parcel in parcels if parcel.enqueued_at is None]:
        _store(bus, parcels, _BY_SENDER)


def read_fence(store: Store) -> Put:
    """For a sweep, before it reads any row."""
    found = store.records(_FENCE.space, keys=[_FENCE.key])
    return Put(_FENCE, found[0].version if found else 0)


def relay_abandoned(bus: "Bus", parcels: Sequence[Outgoing], fence: Put) -> bool:
    """For a sweep: see that the store has them all for good. False if it must read its rows again."""
    receipts = _receipts(bus.store, [parcel.envelope.id for parcel in parcels])
    # Written again, since Redis shows a sender's commit before it has written that to disk.
    guards: list[Change] = [fence, *(Put(receipt, receipt.version) for receipt in receipts)]
    known = {receipt.key for receipt in receipts}
    if unknown := [parcel.envelope.id for parcel in parcels if parcel.envelope.id not in known]:
        # An outbox that was restored from a backup can hold messages whose receipts are gone.
        for row in bus.store.rows(ids=unknown, limit=len(unknown)):
            known.add(row.id)
            guards.append(Drop(RECEIPTS_SPACE, row.id, version=0))
    return _store(bus, [parcel for parcel in parcels if parcel.envelope.id not in known], _BY_SWEEP, guards)


def retire_receipts(store: Store, ids: Sequence[str]) -> None:
    """Once no sweep can read these rows any more. A sender that has not relayed may only be late."""
    expires = store.now() + SENDER_AWAITED_FOR
    changes: list[Change] = [
        Drop(receipt.space, receipt.key)
        if receipt.value == _BY_SENDER
        else Put(replace(receipt, expires=expires))
        for receipt in _receipts(store, ids)
    ]
    # Durably: once their rows are deleted, nothing would ever find these receipts again.
    store.commit([[Put(_FENCE), *changes]])


def _receipts(store: Store, ids: Sequence[str]) -> list[Record]:
    return store.records(RECEIPTS_SPACE, keys=ids, limit=len(ids))


def _store(bus: "Bus", parcels: Sequence[Outgoing], receipt: bytes, guards: Sequence[Change] = ()) -> bool:
    """With guards, all or none. Says whether all were stored."""
    now, locks = bus.store.now(), Locks(bus.store, guarded=False)
    groups = [parcel.changes(now, locks) for parcel in parcels]
    spares = {}
    for index, (parcel, changes) in enumerate(zip(parcels, groups, strict=True)):
        if goes_straight(bus, parcel):
            changes[0] = spare = as_spare(cast(Insert, changes[0]))
            spares[index] = parcel, spare.row
        if parcel.in_outbox:
            changes.insert(0, Put(Record(RECEIPTS_SPACE, parcel.envelope.id, receipt), version=0))
    repeats = bus.store.commit([list(chain(guards, *groups))] if guards else groups)
    if guards and repeats:
        return False
    if spared := [spares[index] for index in spares if index not in repeats]:
        publish_with_spares(bus, spared)
    for index, parcel in enumerate(parcels):
        parcel.waiting = False
        if index not in repeats:
            signals.announce(bus, parcel.release_events(now))
    return not repeats
