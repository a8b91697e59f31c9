"""How a worker runs."""

from msgspec import Struct

from ..errors import ConfigurationError
from ..quantities import seconds

MIN_LEASE = 1.0
MAX_CONCURRENCY = 10_000


class WorkerOptions(Struct, frozen=True, kw_only=True):
    queues: tuple[str, ...] = ()
    """Empty for every queue that the bus routes to."""
    concurrency: int = 1
    lease: float = 30.0
    grace: float = 30.0
    burst: bool = False
    ordered: bool = False
    """Empty each queue before serving the next, instead of taking turns."""
    max_messages: int | None = None
    max_runtime: float | None = None
    max_memory: int | None = None
    """Resident bytes."""
    heartbeat_file: str | None = None
    """Touched every second or so, for a liveness probe."""

    def __post_init__(self) -> None:
        if isinstance(self.queues, str):
            raise ConfigurationError(f"queues takes several names: write queues=({self.queues!r},).")
        if not 1 <= self.concurrency <= MAX_CONCURRENCY:
            raise ConfigurationError(
                f"concurrency must be from 1 to {MAX_CONCURRENCY:,}, not {self.concurrency}."
            )
        if seconds(self.lease, "lease") < MIN_LEASE:
            raise ConfigurationError(
                f"lease must be at least {MIN_LEASE:g} s, to leave time for renewing it."
            )
        seconds(self.grace, "grace")
        for name in ("max_messages", "max_runtime", "max_memory"):
            if (limit := getattr(self, name)) is not None and limit <= 0:
                raise ConfigurationError(f"{name} must be above zero, not {limit!r}.")
