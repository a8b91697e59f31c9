"""Numbers, times and names as people read them. Templates use these as filters."""

import re
from datetime import UTC, datetime
from pathlib import PurePosixPath

from ...bus.quantities import format_duration
from ...operations.wording import short_name

_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def relative_time(at: float, now: float) -> str:
    """`just now`, `12 s ago`, `in 4 min`."""
    distance = abs(now - at)
    if distance < 1:
        return "just now" if at <= now else "now"
    unit, size = next((unit, size) for unit, size in _UNITS if distance >= size)
    return f"{int(distance // size)} {unit} ago" if at < now else f"in {round(distance / size)} {unit}"


def iso_time(at: float) -> str:
    """Empty for a time that no calendar holds, such as the end of an enormous delay."""
    try:
        return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")
    except (OverflowError, ValueError, OSError):
        return ""


def duration(length: float | None) -> str:
    return "" if length is None else format_duration(length)


def sentence(phrase: str) -> str:
    """Unlike `capitalize`, it leaves the names inside the phrase alone."""
    return phrase[:1].upper() + phrase[1:]


def split_at_ids(text: str) -> list[str]:
    """Every second part is a message id."""
    return re.split(r"\b([0-9a-f]{24})\b", text)


def module_of(name: str) -> str:
    """`podcasts.models` for `podcasts.models.Episode`."""
    return name.removesuffix(short_name(name)).removesuffix(".")


def short_path(path: str) -> str:
    """The file and its folder, which is enough to find it in a project."""
    return str(PurePosixPath(*PurePosixPath(path).parts[-2:]))
