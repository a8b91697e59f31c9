"""Who is working: each worker's latest status, kept in the store."""

import msgspec

from ..errors import Conflict
from ..signals import WorkerStatus
from ..stores.contract import Put, Record, Store

SPACE = "workers"
STOPS_SPACE = "worker-stops"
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


def request_stop(store: Store, worker: str, *, actor: str) -> None:
    """The worker sees it at its next heartbeat, finishes what it is running, and is not replaced."""
    if not any(is_live(status, store.now()) for status in known_workers(store, [worker])):
        raise Conflict(f"There is no live worker {worker}.")
    store.commit([[Put(Record(STOPS_SPACE, worker, msgspec.json.encode(actor), 0, store.now() + KEPT_FOR))]])


def stop_requests(store: Store, workers: list[str]) -> dict[str, str]:
    """Who asked, for each of these workers that has been asked to stop."""
    records = store.records(STOPS_SPACE, keys=workers, limit=len(workers))
    return {record.key: msgspec.json.decode(record.value, type=str) for record in records}
