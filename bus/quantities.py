"""Durations and sizes, read as people type them and written as people read them."""

import math
import re
from datetime import timedelta

from .errors import ConfigurationError

Duration = float | timedelta

_AMOUNT = r"(?<![\d.])(\d{1,15}(?:\.\d*)?|\.\d+)(?!\d)\s*([a-zµ]*)"
_SECONDS_IN = {
    spelling: length
    for length, spellings in {
        1e-6: "us µs",
        1e-3: "ms msec millisecond milliseconds",
        1.0: "s sec secs second seconds",
        60.0: "m min mins minute minutes",
        3600.0: "h hr hrs hour hours",
        86400.0: "d day days",
        604800.0: "w week weeks",
    }.items()
    for spelling in spellings.split()
}
_BYTES_IN = dict.fromkeys(("b", "byte", "bytes"), 1) | {
    spelling: 1024**power
    for power, name in enumerate(("kilo", "mega", "giga", "tera"), 1)
    for spelling in (*(name[0] + end for end in ("", "b", "i", "ib")), f"{name}byte", f"{name}bytes")
}


def seconds(value: Duration, name: str, *, positive: bool = False) -> float:
    """Check a duration argument called `name`, and give it in seconds."""
    amount = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(amount, bool) or not isinstance(amount, int | float) or not math.isfinite(amount):
        raise ConfigurationError(f"{name} must be a number of seconds or a timedelta, not {value!r}.")
    if amount < 0 or (positive and amount == 0):
        raise ConfigurationError(
            f"{name} must be {'above zero' if positive else 'zero or more'}, not {value!r}."
        )
    return float(amount)


def parse_duration(text: str) -> float:
    """Seconds in `90`, `90s`, `1.5 min`, `1h 30m` or `1 hour and 30 minutes`."""
    cleaned = re.sub(r"(?<=[a-z])(?:,?\s+and\b|,)", " ", _unquoted(text).replace("μ", "µ"))
    parts = re.findall(_AMOUNT, cleaned)
    if len(parts) == 1 and not parts[0][1]:
        parts = [(parts[0][0], "s")]
    if not parts or re.sub(_AMOUNT, "", cleaned).strip() or any(unit not in _SECONDS_IN for _, unit in parts):
        raise ConfigurationError(f"{text!r} is not a duration. Write it like 90s, 1.5m, 2h or 7d.")
    return sum(float(amount) * _SECONDS_IN[unit] for amount, unit in parts)


def parse_size(text: str) -> int:
    """Bytes in `512M`, `512 MiB` or `1.5gb`. Every unit is a power of 1,024."""
    match = re.fullmatch(_AMOUNT, _unquoted(text))
    if not match or match[2] not in _BYTES_IN:
        raise ConfigurationError(f"{text!r} is not a size with a unit. Write it like 512M or 2 GiB.")
    return int(float(match[1]) * _BYTES_IN[match[2]])


def format_duration(length: float) -> str:
    """`340 µs`, `1.2 s`, `34 min`: two or three figures and one unit."""
    for unit, size, below in (
        ("µs", 1e-6, 1000),
        ("ms", 1e-3, 1000),
        ("s", 1, 90),
        ("min", 60, 90),
        ("h", 3600, 48),
    ):
        if round(length / size) < below:
            return f"{_few_figures(length / size)} {unit}" if length > 0 else "0 s"
    return f"{_few_figures(length / 86400)} d"


def format_size(size: float) -> str:
    """`512 B`, `1.5 MiB`."""
    power = min(4, int(math.log2(max(size, 1)) // 10))
    return f"{_few_figures(size / 1024**power)} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def _unquoted(text: str) -> str:
    """Some readers of environment files leave the quotes on."""
    return text.strip().strip("\"'").strip().lower()


def _few_figures(amount: float) -> str:
    return f"{amount:.1f}".removesuffix(".0") if amount < 10 else f"{amount:.0f}"
