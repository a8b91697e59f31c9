"""What users say about retries: a policy on the route, and two exceptions for handlers to raise."""

import contextlib
import math
import os
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from random import Random

from ..errors import ConfigurationError
from ..limits.definitions import Limit
from ..quantities import Duration, format_duration, seconds

ExceptionClasses = type[BaseException] | tuple[type[BaseException], ...]

# Not the shared generator: workers of an application that seeds it would all wait alike.
_random = Random()
os.register_at_fork(after_in_child=_random.seed)


class Unrecoverable(Exception):
    """Raise it from a handler when trying again cannot help."""


class RetryAfter(Exception):
    """Raise it from a handler to run again later, without using up a retry.

    `when` is seconds, a timedelta, an aware datetime or a Retry-After header's text. None, or text that
    cannot be read, backs off by the route's policy. With `pause`, one of the route's limits, every
    message with this one's key there waits as long.
    """

    def __init__(
        self, when: Duration | datetime | str | None = None, *, pause: Limit | str | None = None
    ) -> None:
        super().__init__(when)
        if not isinstance(pause, Limit | str | None):
            raise ConfigurationError(f"pause= takes one of the route's limits, or its name; not {pause!r}.")
        self.pause = pause.name if isinstance(pause, Limit) else pause
        if isinstance(when, datetime) and when.utcoffset() is None:
            raise ConfigurationError(
                "RetryAfter needs a datetime with a time zone, such as datetime.now(UTC)."
            )
        if isinstance(when, str):
            when = _read_header(when)
        if isinstance(when, timedelta):
            when = when.total_seconds()
        if not (when is None or isinstance(when, datetime)):
            when = seconds(max(when, 0) if isinstance(when, int | float) else when, "RetryAfter's wait")
        self.when = when

    def wait(self, now: float) -> float | None:
        return max(0.0, self.when.timestamp() - now) if isinstance(self.when, datetime) else self.when

    def __str__(self) -> str:
        if isinstance(self.when, datetime):
            return f"try again at {self.when.isoformat(timespec='seconds')}"
        return "try again later" if self.when is None else f"try again in {format_duration(self.when)}"


def _read_header(text: str) -> float | datetime | None:
    with contextlib.suppress(ValueError):
        return float(text) if math.isfinite(float(text)) else None
    for read_date in (parsedate_to_datetime, datetime.fromisoformat):
        with contextlib.suppress(ValueError, OverflowError):
            date = read_date(text.strip())
            return date if date.tzinfo else date.replace(tzinfo=UTC)
    return None


@dataclass(frozen=True)
class Retry:
    """How often, and how soon, a failed message runs again. `max_retries=3` means four runs."""

    max_retries: int = 3
    delay: Duration = 1.0
    multiplier: float = 2.0
    max_delay: Duration = 3600.0
    jitter: float = 0.1
    _: KW_ONLY
    on: ExceptionClasses = BaseException
    never: ExceptionClasses = ()
    deadline: Duration = timedelta(days=7)
    """How long `RetryAfter` may go on putting a message off."""

    def __post_init__(self) -> None:
        if type(self.max_retries) is not int or self.max_retries < 0:
            raise ConfigurationError(f"max_retries must be a whole number from 0, not {self.max_retries!r}.")
        for name in ("delay", "max_delay", "deadline"):
            seconds(getattr(self, name), name)
        if not (isinstance(self.multiplier, int | float) and self.multiplier >= 1):
            raise ConfigurationError(f"multiplier must be 1 or more, not {self.multiplier!r}.")
        if not (isinstance(self.jitter, int | float) and 0 <= self.jitter <= 1):
            raise ConfigurationError(f"jitter must be a fraction from 0 to 1, not {self.jitter!r}.")
        for name in ("on", "never"):
            given = getattr(self, name)
            kinds = tuple(given) if isinstance(given, tuple | list | set) else (given,)
            if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
                raise ConfigurationError(f"Retry({name}=...) takes exception classes, not {given!r}.")
            object.__setattr__(self, name, kinds)

    def backoff(self, retries_used: int) -> float:
        """Seconds to wait before the next retry."""
        cap = seconds(self.max_delay, "max_delay")
        # The exponent is capped, since the power would overflow after a thousand retries.
        growth = float(self.multiplier) ** min(retries_used, 500 / max(math.log(self.multiplier), 1e-9))
        wait = min(cap, seconds(self.delay, "delay") * growth)
        return _random.uniform(wait * (1 - self.jitter), min(cap, wait * (1 + self.jitter)))

    def allows(self, error: BaseException) -> bool:
        return isinstance(error, (RetryAfter, self.on)) and not isinstance(error, (Unrecoverable, self.never))
