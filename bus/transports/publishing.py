"""How a message reaches its broker: straight from `dispatch`, or after a wait in the store."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ..errors import BrokerError, StoreError, UnknownType
from ..stores.contract import Delete, Insert, Put, Record, Row, Store, moved

if TYPE_CHECKING:
    from ..bus import Bus
    from ..sending.parcels import Outgoing

logger = logging.getLogger("buslens.messages")

QUEUES_SPACE = "broker-queues"
SPARE_TOKEN = "spare"
"""Marks a row that only stands by while its sender publishes the message."""
SPARE_DUE_AFTER = 60.0


def goes_straight(bus: "Bus", parcel: "Outgoing") -> bool:
    """One that needs the store first stays there, for a worker to run or to publish."""
    envelope = parcel.envelope
    if envelope.queue not in bus.brokers or envelope.headers.chain or envelope.headers.unique:
        return False
    with suppress(UnknownType):
        plan = bus.catalog.plan_named(envelope.type).for_copy(envelope.headers.only)
        waits = parcel.when.delay or parcel.when.at or (plan.limits and plan.only_publishes)
        return plan.transport == envelope.queue and not waits
    return False


def publish(bus: "Bus", parcels: Sequence["Outgoing"]) -> None:
    """Blocks. Those that the broker has confirmed are no longer waiting, even if it then raises."""
    for queue, alike in groupby(parcels, lambda parcel: str(parcel.envelope.queue)):
        batch = list(alike)
        broker = bus.brokers[queue]
        broker.publish([parcel.envelope for parcel in batch])
        if broker.comes_back is None:
            broker.comes_back = _comes_back(bus, queue)
        for parcel in batch:
            parcel.waiting, parcel.for_another_program = False, not broker.comes_back


def as_spare(insert: Insert) -> Insert:
    """What is committed with a receipt before a held message is published, in case its sender dies."""
    return Insert(replace(insert.row, token=SPARE_TOKEN, due=insert.row.due + SPARE_DUE_AFTER))


def publish_with_spares(bus: "Bus", spared: Sequence[tuple["Outgoing", Row]]) -> None:
    """Never raises: whatever fails, the store has every message that the broker may lack."""
    try:
        publish(bus, [parcel for parcel, _ in spared])
    except BrokerError as error:
        logger.warning("%s What it did not take waits in the store for a worker.", error)
    changes = [
        moved(row, due=row.due - SPARE_DUE_AFTER) if parcel.waiting else Delete(row.id, SPARE_TOKEN)
        for parcel, row in spared
    ]
    with suppress(StoreError):
        bus.store.commit([[change] for change in changes], durable=False)


def consumed_queues(bus: "Bus") -> set[str]:
    """The brokers' queues for which this bus has a handler."""
    plans = bus.catalog.plans() if bus.brokers else []
    return {
        str(plan.transport) for plan in plans if plan.transport in bus.brokers and not plan.only_publishes
    }


def note_consumed(store: Store, queue: str) -> None:
    """Tells the dashboard that this queue's messages can be on their way without being in the store."""
    store.commit([[Put(Record(QUEUES_SPACE, queue, b""))]], durable=False)


def broker_queues(store: Store) -> set[str]:
    """Those whose messages come back to this store."""
    return {record.key for record in store.records(QUEUES_SPACE, limit=1000)}


def _comes_back(bus: "Bus", queue: str) -> bool:
    is_consumed = queue in consumed_queues(bus)
    with suppress(StoreError):
        if not is_consumed:
            # Another application on this store may have the handlers.
            return queue in broker_queues(bus.store)
        note_consumed(bus.store, queue)
    return is_consumed
