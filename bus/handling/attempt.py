"""One run of a message through its middleware and handlers."""

from typing import Any

from msgspec import Struct

from ..diagnostics.failure import Failure


class HandlerRun(Struct, frozen=True):
    handler: str
    offset: float
    """Seconds from the start of the attempt."""
    duration: float
    result: Any = None
    failure: Failure | None = None


class Attempt(Struct, frozen=True):
    number: int
    """Counts from 1 through retries, deferrals, lost workers and manual retries, and never repeats."""
    worker: str | None
    """None when it ran in the dispatching process."""
    started_at: float
    duration: float
    """From a monotonic clock."""
    runs: tuple[HandlerRun, ...] = ()
    failures: tuple[Failure, ...] = ()
    """Empty on success. One for each failed handler, or one for what failed around them."""
    error: BaseException | None = None
    """The live exception behind `failures`: a group when there are several."""
