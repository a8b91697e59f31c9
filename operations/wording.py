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
