"""What a worker process tells its supervisor."""

from typing import Literal

import msgspec
from msgspec import Struct

Sequel = Literal["replace", "end alone", "end all"]
"""What the supervisor does once a worker has stopped. A limit ends all, for a process manager to restart."""


class Ready(Struct, frozen=True, tag=True):
    worker: str
    queues: tuple[str, ...]
    store_url: str
    """With its password, so it goes only through the pipe."""
    traces: tuple[str, ...]


class Deadline(Struct, frozen=True, tag=True):
    at: float | None
    """The monotonic time from which a handler may be past its timeout."""


class Stopped(Struct, frozen=True, tag=True):
    reason: str
    sequel: Sequel


class Failed(Struct, frozen=True, tag=True):
    reason: str


Report = Ready | Deadline | Stopped | Failed
read_report = msgspec.json.Decoder(Report).decode
