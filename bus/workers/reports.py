"""What a worker process tells its supervisor."""

import msgspec
from msgspec import Struct


class Ready(Struct, frozen=True, tag=True):
    worker: str
    queues: tuple[str, ...]
    store: str
    traces: tuple[str, ...]


class Deadline(Struct, frozen=True, tag=True):
    at: float | None
    """The monotonic time from which a handler may be past its timeout."""


class Stopped(Struct, frozen=True, tag=True):
    reason: str
    needs_replacing: bool


class Failed(Struct, frozen=True, tag=True):
    reason: str


Report = Ready | Deadline | Stopped | Failed
read_report = msgspec.json.Decoder(Report).decode
