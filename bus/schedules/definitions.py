"""A schedule as the application declares it."""

import inspect
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from difflib import get_close_matches
from functools import cache
from itertools import takewhile
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from ..errors import ConfigurationError
from ..routing.names import checked_name

_FIELD_SIZES = (60, 60, 24, 31, 12, 7)
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@dataclass(frozen=True)
class Schedule:
    name: str
    make_message: Callable[[datetime], Any]
    cron: str
    zone: ZoneInfo
    catch_up: bool

    def after(self, moment: float) -> Iterator[float]:
        """Its later occurrences, in order."""
        found = (each.timestamp() for each in CronSim(self.cron, datetime.fromtimestamp(moment, self.zone)))
        # Asked from within a repeated hour, the library can give that hour's first pass.
        return (each for each in found if each > moment)

    def latest(self, first: float, now: float) -> float:
        """Of the occurrences from `first` until now. There may be millions, so it looks back in steps."""
        span = 60.0
        while True:
            since = max(first, now - span)
            found = max(takewhile(lambda each: each <= now, self.after(since)), default=first)
            if found > first or since == first:
                return found
            span *= 2

    def explain(self) -> str:
        return CronSim(self.cron, datetime.now(UTC)).explain()


def read_schedule(
    name: str, make_message: Callable[..., Any], cron: str, tz: str | ZoneInfo, catch_up: bool
) -> Schedule:
    checked_name(name, "A schedule's name")
    if not callable(make_message) or inspect.iscoroutinefunction(make_message):
        raise ConfigurationError(
            f"The schedule {name} needs a plain function that makes its message, such as lambda: Report()."
        )
    parameters = inspect.signature(make_message).parameters.values()
    required = [
        each for each in parameters if each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD
    ]
    if len(required) > 1 or (required and isinstance(make_message, type)):
        raise ConfigurationError(
            f"The schedule {name} takes a function of nothing, or of the occurrence's time: "
            "lambda at: Report(at.date())."
        )
    expression = " ".join(str(cron).split())
    schedule = Schedule(
        name,
        make_message if required else lambda _: make_message(),
        _SHORTHANDS.get(expression.lower(), expression),
        _zone(tz),
        catch_up,
    )
    try:
        next(schedule.after(datetime.now(UTC).timestamp()))
        _check_steps(schedule.cron)
    except (CronSimError, StopIteration) as error:
        raise ConfigurationError(
            f"The schedule {name} cannot use {expression!r}: {str(error).lower() or 'it never occurs'}. "
            "Write minute, hour, day, month and weekday, as in '30 6 * * mon-fri'."
        ) from None
    return schedule


def _check_steps(cron: str) -> None:
    """Cron reads `*/90` minutes as once an hour, which nobody who writes it means."""
    for field, size in zip(reversed(cron.split()), reversed(_FIELD_SIZES), strict=False):
        for step in re.findall(r"/(\d+)", field):
            if int(step) > size:
                raise CronSimError(f"a step of {step} is more than its field's {size} values")


def _zone(tz: str | ZoneInfo) -> ZoneInfo:
    typed = str(tz).strip().replace(" ", "_").lower()
    zones = _zones()
    if typed in zones:
        return ZoneInfo(zones[typed])
    # Only places: a near miss among abbreviations, such as EST for CEST, is hours off.
    places = [name for name in zones if "/" in name and not name.startswith("etc/")]
    close = [name for name in places if name.endswith(f"/{typed}")] or get_close_matches(
        typed, places, 1, 0.8
    )
    cure = f"Did you mean {zones[close[0]]}?" if close else "Name one such as Europe/Berlin."
    raise ConfigurationError(f"There is no time zone {str(tz)!r}. {cure}")


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}
