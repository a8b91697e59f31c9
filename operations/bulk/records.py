"""Bulk operations in the store: a record for each, and its set in chunks."""

from collections.abc import Callable, Sequence

import msgspec

from ...bus.stores.contract import Change, Drop, Put, Record, Store
from ..inputs import NotFound, clean_id
from .model import Item, Operation, Run

CHUNK = 500
SET_KEPT_FOR = 7 * 86400.0
_KEPT_FOR = 90 * 86400.0
_SPACE, _ACTIVE = "bulk", "bulk-active"
_decode_run = msgspec.json.Decoder(Run).decode
_decode_items = msgspec.json.Decoder(list[Item]).decode


def create(store: Store, run: Run, items: Sequence[Item]) -> None:
    operation = run.operation
    chunks = [
        Put(
            Record(
                f"{_SPACE}/{operation.id}",
                str(number),
                msgspec.json.encode(items[start : start + CHUNK]),
                number,
                operation.started_at + SET_KEPT_FOR,
            )
        )
        for number, start in enumerate(range(0, len(items), CHUNK))
    ]
    store.commit([[*chunks, *_saved(run, 0)]])


def read(store: Store, operation_id: str) -> Run:
    return _decode_run(_record(store, operation_id).value)


def update(store: Store, operation_id: str, change: Callable[[Run], object]) -> Run:
    """Apply `change` to the latest version, again if another writer came between."""
    while True:
        record = _record(store, operation_id)
        change(run := _decode_run(record.value))
        run.operation.waiting = len(run.awaited)
        if msgspec.json.encode(run) == record.value or not store.commit([_saved(run, record.version)]):
            return run


def items_from(store: Store, operation_id: str, position: int) -> list[Item]:
    """The rest of the chunk that holds this position. Empty once the set has expired."""
    records = store.records(f"{_SPACE}/{operation_id}", keys=[str(position // CHUNK)])
    return _decode_items(records[0].value)[position % CHUNK :] if records else []


def active_ids(store: Store) -> list[str]:
    return [record.key for record in store.records(_ACTIVE)]


def latest(store: Store, limit: int) -> list[Operation]:
    """Newest first, after every one that is still under way."""
    active = store.records(_SPACE, keys=active_ids(store), descending=True)
    records = {
        record.key: record for record in [*active, *store.records(_SPACE, descending=True, limit=limit)]
    }
    return [_decode_run(record.value).operation for record in records.values()]


def _record(store: Store, operation_id: str) -> Record:
    for record in store.records(_SPACE, keys=[clean_id(operation_id)]):
        return record
    raise NotFound(operation_id, "bulk operation")


def _saved(run: Run, version: int) -> list[Change]:
    key, started_at = run.operation.id, run.operation.started_at
    record = Record(_SPACE, key, msgspec.json.encode(run), started_at, started_at + _KEPT_FOR)
    marker = Record(_ACTIVE, key, b"", started_at, record.expires)
    return [Put(record, version), Put(marker) if run.needs_steps else Drop(_ACTIVE, key)]
