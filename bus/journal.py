"""The outcome journal: successes noted in the same commit that deletes their rows.

A worker can die between an acknowledgement and the recording of its event. Other outcomes leave a row
in the store to be read; a success leaves only this.
"""

import msgspec
from msgspec import Struct

from .messages.headers import ChainLink
from .messages.tracing import TraceLink
from .stores.contract import Put, Record

SPACE = "journal"
KEPT_FOR = 86400.0
# Each worker writes round a ring of keys, which caps the journal while nothing drains it.
RING_SIZE = 2048


class Success(Struct, frozen=True, array_like=True, omit_defaults=True):
    id: str
    type: str
    queue: str
    dispatched_at: float
    parent_id: str | None
    flow_id: str | None
    attempt: int
    started_at: float
    duration: float
    chain: ChainLink | None = None
    trace: TraceLink | None = None


class Entry(Struct, frozen=True, array_like=True):
    worker: str
    successes: list[Success]


def write_entry(entry: Entry, number: int, now: float) -> Put:
    """A worker's `number`th entry, ranked by time."""
    key = f"{entry.worker}/{number % RING_SIZE}"
    return Put(Record(SPACE, key, msgspec.json.encode(entry), now, now + KEPT_FOR))


def read_entry(record: Record) -> Entry:
    return msgspec.json.decode(record.value, type=Entry)
