"""Phrases that pages and commands share."""

from ..bus.limits.definitions import WHOLE_LIMIT
from ..bus.messages.headers import LimitKey


def counted(count: int, noun: str) -> str:
    """`1 message`, `1,200 messages`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def short_name(name: str) -> str:
    """`Episode` for `podcasts.models.Episode`."""
    return name.rpartition(".")[2] or name


def key_name(key: LimitKey) -> str:
    """`podcast-api for acme`, or the limit alone when it has no keys."""
    return key.limit if key.label == WHOLE_LIMIT else f"{key.limit} for {key.label}"


def compact_count(count: int) -> str:
    """`812`, `14.3k`, `2M`."""
    amount = float(count)
    for unit in ("", "k", "M"):
        if amount < 999.5:
            return f"{amount:.3g}{unit}"
        amount /= 1000
    return f"{amount:.3g}B"


def rate(per_second: float | None) -> str:
    """`14/s`, `3.5/min`."""
    if not per_second:
        return "" if per_second is None else "0"
    amount, unit = (per_second, "s") if per_second >= 1 else (per_second * 60, "min")
    return f"{amount:.2g}/{unit}" if amount < 10 else f"{compact_count(round(amount))}/{unit}"
