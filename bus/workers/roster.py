"""Who is working: each worker's latest status, kept in the store."""

import msgspec

from ..signals import WorkerStatus
from ..stores.contract import Put, Record, Store

SPACE = "workers"
HEARTBEAT_EVERY = 2.0
SILENT_AFTER = 15.0
KEPT_FOR = 3600.0
MAX_LISTED = 2000


def report(status: WorkerStatus) -> Put:
    return Put(Record(SPACE, status.id, msgspec.json.encode(status), status.at, status.at + KEPT_FOR))


def known_workers(store: Store, ids: list[str] | None = None) -> list[WorkerStatus]:
    """Workers heard from in the last hour, the latest first."""
    records = store.records(SPACE, keys=ids, descending=True, limit=MAX_LISTED)
    return [msgspec.json.decode(record.value, type=WorkerStatus) for record in records]


def is_live(status: WorkerStatus, now: float) -> bool:
    return status.stop_reason is None and now - status.at < SILENT_AFTER


def live_workers(store: Store) -> list[WorkerStatus]:
    now = store.now()
    return sorted(
        (status for status in known_workers(store) if is_live(status, now)), key=lambda each: each.id
    )
